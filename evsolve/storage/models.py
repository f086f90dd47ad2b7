"""Saved models. A file holds the training data and the settings, and loading fits them again."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from tokenize import TokenError
from typing import Any

import pandas as pd

from evsolve._util.messages import listing
from evsolve._util.wording import message, option
from evsolve.errors import CollinearityError, InputError, LimitError, SeparationError, SolverError
from evsolve.inference.combination import fit_samples
from evsolve.inference.evidence import Evidence
from evsolve.inference.fitted_model import FittedModel, Settings
from evsolve.solvers.registry import MODES, SolverChoice
from evsolve.storage import contents
from evsolve.storage.archive import NewerFormatError, read_archive, write_archive
from evsolve.storage.far_values import narrowed
from evsolve.storage.mended import NO_APPROXIMATION, mended_faults
from evsolve.tables.matrices import dense
from evsolve.tables.rows import Rows

# What zipfile, json, NumPy and the checks of `contents` raise on a file that is not as `save` wrote it.
_DAMAGE = (
    zipfile.BadZipFile,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)
_LONGEST_CAUSE = 120  # characters of such an error that are shown


@dataclass(frozen=True)
class SavedModel:
    """A model, and the numbers and ids of its training rows.

    `mended` has a sentence for each mended fault that changes the answers of the file it was read from.
    """

    model: FittedModel
    rows: pd.Index
    ids: pd.Series | None = None
    mended: tuple[str, ...] = ()

    @classmethod
    def of(cls, model: FittedModel) -> "SavedModel":
        """Prepare a model for saving, with its training rows numbered from 1."""
        return cls(model, pd.Index(model.evidence.source + 1))

    def training_rows(self) -> Rows:
        """Return the rows of the training table. One that had both successes and failures is given once."""
        once = ~self.rows.duplicated()
        features = self.model.encoder.decode(dense(self.model.evidence.variables)[once], self.rows[once])
        ids = None
        if self.ids is not None:
            ids = self.ids[once]
        return Rows(features, ids, [])


def write_model(saved: SavedModel, path: str | os.PathLike[str]) -> None:
    """Write a model's settings and training data, in today's format."""
    document = contents.document_of(saved.model, saved.ids)
    arrays = contents.arrays_of(saved.model.evidence, saved.rows)
    write_archive(path, document, arrays)


def read_model(path: str | os.PathLike[str], **changes: Any) -> SavedModel:
    """Read a file of any format and fit its model, with `changes` in place of the saved `Settings`."""
    unchangeable = [name for name in changes if name not in Settings._fields]
    if unchangeable:
        raise InputError(
            f"A saved model cannot take {listing(unchangeable)}; only {listing(Settings._fields)} can change."
        )

    file_name = repr(os.fspath(path))
    with _explaining_damage(file_name):
        document, arrays = read_archive(path)
        document = contents.migrated(document)
        settings = contents.read_settings(document)._replace(**changes)
        evidence, mended = contents.read_evidence(document, arrays)
        sizes, rows, ids = contents.read_rows(document, arrays)

    solver = _usable_solver(settings, evidence, file_name, chosen_by_user="solver" in changes)
    try:
        model = _refitted(evidence, sizes, solver, settings)
    except SeparationError:
        if "mode" in changes or settings.mode == "exact":
            raise
        # The release that saved this model in normal mode overlooked the separation.
        solver = solver.in_mode("exact")
        model = _refitted(evidence, sizes, solver, settings._replace(mode="exact", solver=solver.name))
        mended.append(NO_APPROXIMATION)
    mended += mended_faults(document["version"], model)
    return SavedModel(model, rows, ids, tuple(mended))


@contextmanager
def _explaining_damage(file_name: str) -> Iterator[None]:
    """Turn whatever an unreadable or damaged file raises into an `InputError` that names it."""
    try:
        yield
    except NewerFormatError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {file_name}: {error.strerror or 'the file is damaged'}.") from None
    except _DAMAGE as error:
        if isinstance(error, KeyError):
            cause = f"{error} is missing"
        else:
            cause = str(error)[:_LONGEST_CAUSE].rstrip(".")
        raise InputError(f"{file_name} is damaged or is not a saved model ({cause}); fit it again.") from None


def _usable_solver(
    settings: Settings, evidence: Evidence, file_name: str, chosen_by_user: bool
) -> SolverChoice:
    """Return the solver of these settings. If a saved one cannot be used, say how to choose another."""
    try:
        return SolverChoice.of(settings.solver, settings.mode, evidence.training.family.conic)
    except InputError as error:
        if chosen_by_user or settings.mode not in MODES:
            raise
        advice = message(
            "{} was saved with the solver {}, which cannot be used here; choose another, as in {}.",
            file_name,
            repr(settings.solver),
            option("solver", "auto"),
        )
        raise InputError(advice) from error


def _refitted(evidence: Evidence, sizes: list[int], solver: SolverChoice, settings: Settings) -> FittedModel:
    """Fit the saved rows as new ones are fitted or, if that refuses them, as rows that a release accepted."""
    try:
        return _fitted(evidence, sizes, solver, settings)
    except (CollinearityError, LimitError, SolverError):
        evidence = evidence.dense()
        design = narrowed(evidence.design, evidence.variables)
        training = replace(evidence.training, features=design.matrix(evidence.variables), accepted=True)
        return _fitted(evidence._replace(training=training, design=design), sizes, solver, settings)


def _fitted(evidence: Evidence, sizes: list[int], solver: SolverChoice, settings: Settings) -> FittedModel:
    """Fit the rows together or, in normal mode, each of the combined samples by itself."""
    if len(sizes) == 1 or solver.mode == "exact":
        return FittedModel.fitted_to(evidence, settings)
    evidence = evidence.dense()
    return FittedModel.of(evidence, fit_samples(evidence, sizes, solver), settings)

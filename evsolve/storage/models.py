"""Saved models. A file holds the training data and the settings, and loading fits them again."""

import os
import zipfile
from dataclasses import dataclass, replace
from tokenize import TokenError
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evsolve import __version__
from evsolve._util.checks import checked_number
from evsolve._util.messages import listing, quote
from evsolve._util.wording import option
from evsolve.belief import GaussianFuzzyVector, GaussianRandomFuzzyVector
from evsolve.belief.labels import Labels
from evsolve.errors import CollinearityError, InputError, LimitError, SeparationError, SolverError
from evsolve.inference.combination import fit_samples, sample_sizes
from evsolve.inference.evidence import Evidence, checked_prior
from evsolve.inference.fitted_model import FittedModel, Settings
from evsolve.model.families import family_of
from evsolve.model.likelihood import TrainingSet
from evsolve.solvers.registry import MODES, SolverChoice
from evsolve.storage.archive import NewerFormatError, read_archive, write_archive
from evsolve.storage.designs import read_design
from evsolve.storage.far_values import narrowed
from evsolve.storage.mended import NO_APPROXIMATION, mended_faults
from evsolve.tables import inputs
from evsolve.tables.encoding import Encoder
from evsolve.tables.labels import encode_labels
from evsolve.tables.rows import Rows

# What zipfile, json, NumPy and the checks below raise on a file that is not as `save` wrote it.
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
_NOT_SETTINGS = ("n_jobs", "classes", "prior", "formula")  # the first is the machine's; the rest have keys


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
        return cls(model, pd.Index(model.evidence.source + 1))

    def training_rows(self) -> Rows:
        """Successes and failures at one row of the table give that row once."""
        once = ~self.rows.duplicated()
        features = self.model.encoder.decode(self.model.evidence.variables[once], self.rows[once])
        return Rows(features, None if self.ids is None else self.ids[once], [])


def write_model(saved: SavedModel, path: str | os.PathLike[str]) -> None:
    model = saved.model
    training, variables, design, classes, prior, declared, named, _, target = model.evidence
    arrays: dict[str, Any] = {
        "features": variables,
        "codes": training.codes,
        "weights": training.weights,
        "smoothing": training.smoothing,
        "rows": saved.rows.to_numpy(dtype=np.int64),
        "classes": None if classes.dtype == object else classes,
    }
    if prior.random:
        names = "prior_mode", "prior_covariance", "prior_precision"
        arrays |= zip(
            names,
            (prior.random.mean, prior.random.covariance, np.atleast_1d(prior.random.precision)),
            strict=True,
        )
    elif prior.gaussian is not None:
        arrays |= {"prior_mode": prior.gaussian.mode, "prior_precision": prior.gaussian.precision}
    options = model.settings._asdict() | model.evidence.options
    document = {
        "written_by": f"evsolve {__version__}",
        "settings": {name: value for name, value in options.items() if name not in _NOT_SETTINGS},
        "target": target,
        "model": training.family.name,
        "chosen_l2": prior.l2 if prior.tuned else None,
        "formula": design.to_dict(),
        "encoder": design.encoder.to_dict(),
        "named_features": named,
        "classes": [_plain_label(label) for label in classes] if classes.dtype == object else None,
        "declared_classes": declared,
        "sample_sizes": sample_sizes(model.fit),
        "ids": None if saved.ids is None else {"column": saved.ids.name, "values": saved.ids.tolist()},
    }
    write_archive(path, document, {name: array for name, array in arrays.items() if array is not None})


def _plain_label(label: Any) -> Any:
    value = label.item() if isinstance(label, np.generic) else label
    if type(value) not in (str, int, float, bool):
        raise InputError(
            f"The class {quote(label)} cannot be saved; use text, numbers or booleans as labels."
        )
    return value


def read_model(path: str | os.PathLike[str], **settings: Any) -> SavedModel:
    name = repr(os.fspath(path))
    if fixed := [setting for setting in settings if setting not in Settings._fields]:
        raise InputError(
            f"A saved model cannot take {listing(fixed)}; only {listing(Settings._fields)} can change."
        )
    try:
        document, arrays = read_archive(path)
        document = _migrated(document)
        saved, evidence, mended = _unfitted(document, arrays)
        sizes, rows, ids = _rows(document, arrays)
    except NewerFormatError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or 'the file is damaged'}.") from None
    except _DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:120].rstrip(".")
        raise InputError(f"{name} is damaged or is not a saved model ({cause}); fit it again.") from None

    chosen = saved._replace(**settings)
    try:
        solver = SolverChoice.of(chosen.solver, chosen.mode, evidence.training.family.conic)
    except InputError as error:
        if "solver" in settings or chosen.mode not in MODES:
            raise
        raise InputError(
            f"{name} was saved with the solver {chosen.solver!r}, which cannot be used here; "
            f"choose another, as in {option('solver', 'auto')}."
        ) from error
    try:
        model = _refitted(evidence, sizes, solver, chosen)
    except SeparationError:
        if "mode" in settings or chosen.mode == "exact":
            raise
        solver = solver.in_mode("exact")
        model = _refitted(evidence, sizes, solver, chosen._replace(mode="exact", solver=solver.name))
        mended.append(NO_APPROXIMATION)
    mended += mended_faults(document["version"], model)
    return SavedModel(model, rows, ids, tuple(mended))


def _refitted(evidence: Evidence, sizes: list[int], solver: SolverChoice, settings: Settings) -> FittedModel:
    """Fit the saved rows as new ones are fitted or, if that refuses them, as rows that a release accepted."""
    try:
        fit = fit_samples(evidence, sizes, solver)
    except (CollinearityError, LimitError, SolverError):
        design = narrowed(evidence.design, evidence.variables)
        training = replace(evidence.training, features=design.matrix(evidence.variables), accepted=True)
        evidence = evidence._replace(training=training, design=design)
        fit = fit_samples(evidence, sizes, solver)
    return FittedModel.of(evidence, fit, settings)


def _migrated(document: dict[str, Any]) -> dict[str, Any]:
    """The document in today's format."""
    if document["version"] == 1:
        document = document | {"model": "logit", "formula": None, "chosen_l2": None, "target": None}
        document["settings"] = {**document["settings"], "standardize": False}
    return document


def _unfitted(
    document: dict[str, Any], arrays: dict[str, NDArray[Any]]
) -> tuple[Settings, Evidence, list[str]]:
    """Return the saved settings, the evidence, and the mended faults of its design."""
    listed = document["classes"]
    classes: Labels = arrays["classes"] if listed is None else np.array(listed, dtype=object)
    encode_labels(classes, classes)
    options = dict(document["settings"])
    gaussian: Any = None
    if "prior_covariance" in arrays:
        precision = arrays["prior_precision"]
        gaussian = GaussianRandomFuzzyVector(
            arrays["prior_mode"],
            arrays["prior_covariance"],
            precision if precision.ndim == 2 else precision.item(),
        )
    elif "prior_mode" in arrays:
        gaussian = GaussianFuzzyVector(arrays["prior_mode"], arrays["prior_precision"])
    prior = checked_prior(options.pop("l2"), options.pop("l1"), gaussian, options.pop("standardize"))
    if prior.tuned:
        prior = replace(prior, l2=checked_number("l2", document["chosen_l2"], positive=True))
    soft_targets, settings = options.pop("soft_targets"), Settings(**options)
    _require(settings.mode in MODES and isinstance(settings.solver, str), "settings")

    encoder = Encoder.from_dict(document["encoder"])
    _require(len(encoder.spans) == len(set(encoder.columns)) == len(encoder.columns) > 0, "columns")
    codes = arrays["codes"].astype(np.int64, casting="safe", copy=False)
    _require(codes.ndim == 1 and 0 <= codes.min() <= codes.max() < len(classes), "labels")
    features = arrays["features"].astype(np.float64, casting="safe", copy=False)
    _require(features.shape == (len(codes), len(encoder.feature_names)), "features")
    _require(np.isfinite(features).all(), "features")
    weights = inputs.checked_weights(arrays["weights"], len(codes))
    _require(weights.all(), "weights")
    smoothing = arrays["smoothing"].astype(np.float64, casting="safe") if soft_targets else None
    if smoothing is not None:
        valid = (smoothing >= 0) & (smoothing <= 1 / len(classes))
        _require(smoothing.shape == codes.shape and valid.all(), "soft targets")
    design, mended = read_design(
        document["version"], document["formula"], encoder, features, weights, by_position=gaussian is not None
    )
    matrix, family = design.matrix(features), family_of(document["model"], len(classes))
    _require(matrix.shape[1] == len(design.feature_names), "terms")
    training = TrainingSet(matrix, codes, weights, smoothing, family)
    declared, named = bool(document["declared_classes"]), bool(document["named_features"])
    target = None if document["target"] is None else str(document["target"])
    source = np.unique(arrays["rows"], return_inverse=True)[1]
    evidence = Evidence(training, features, design, classes, prior, declared, named, source, target)
    return settings, evidence, mended


def _rows(
    document: dict[str, Any], arrays: dict[str, NDArray[Any]]
) -> tuple[list[int], pd.Index, pd.Series | None]:
    sizes, ids = document["sample_sizes"], document["ids"]
    rows = pd.Index(arrays["rows"].astype(np.int64, casting="safe"))
    _require(all(isinstance(size, int) and size > 0 for size in sizes), "samples")
    _require(sum(sizes) == len(rows) == len(arrays["codes"]), "rows")
    return sizes, rows, ids and pd.Series(list(map(str, ids["values"])), rows, name=str(ids["column"]))


def _require(condition: Any, part: str) -> None:
    if not condition:
        raise ValueError(f"its {part} are not valid")

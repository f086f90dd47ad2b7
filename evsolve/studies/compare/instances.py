"""The models to compare solvers on, and the problems that each poses."""

import os
from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve._util.wording import message
from evsolve.errors import InputError, MissingDataError
from evsolve.inference.fitted_model import FittedModel, fitted_model
from evsolve.solvers.external.checked import normal_problems
from evsolve.studies.compare.clock import Seconds
from evsolve.studies.compare.presolve import presolve_time
from evsolve.studies.compare.problems import Sample, certified_answers, row_labels, sample_problems
from evsolve.tables.dataset import load_dataset
from evsolve.tables.inputs import framed
from evsolve.tables.instances import read_instance
from evsolve.tables.matrices import dense

_DIGEST_LENGTH = 12
_DECIMALS = 4
_DESIGN_ROWS = 16  # enough to show other coordinates; each further number is one more that may round apart


def problem_files(sources: list[Any], notes: list[str]) -> dict[str, str]:
    """Return each source under a short name of its own.

    A folder gives its problem files. One whose data are not at hand is left out, with a line in `notes`.
    """
    found = []
    for source in map(os.fspath, sources):
        if not os.path.isdir(source):
            found.append(source)
            continue
        for path in sorted(Path(source).glob("*.toml")):
            try:
                read_instance(path)
                found.append(str(path))
            except MissingDataError as error:
                notes.append(message("Left out: {}", error))
    if not found:
        raise InputError("There is no problem file (.toml) whose data are at hand.")
    named: dict[str, str] = {}
    for source in dict.fromkeys(found):
        path = Path(source)
        shortest_first = (path.stem, f"{path.parent.name}/{path.stem}", source)
        name = next(name for name in shortest_first if name not in named)
        named[name] = source
    return named


def instances_of(model: Any, X: Any, notes: list[str]) -> dict[str, tuple[FittedModel, Any]]:
    """Return each fitted model and its rows by name, from any form of `compare`'s first two arguments."""
    if X is not None:
        return {"model": (fitted_model(model), X)}
    if isinstance(model, Mapping):
        return {str(name): (fitted_model(fitted), rows) for name, (fitted, rows) in model.items()}
    if not isinstance(model, str | os.PathLike | list | tuple):
        raise InputError("Give the rows X at which the model poses its problems.")
    sources = list(model) if isinstance(model, list | tuple) else [model]
    instances = {}
    for name, source in problem_files(sources, notes).items():
        data = load_dataset(source)
        fitted = FittedModel.train(
            data.features, data.target, data.weights, trials=data.trials, **data.options
        )
        rows = data.features if data.at is None else data.at
        instances[name] = (fitted, rows)
    return instances


class Posed:
    """A model's sample of problems, as other programs get them."""

    def __init__(self, model: FittedModel, sample: Sample, problems: pd.DataFrame, variables: Floats) -> None:
        self.model = model
        self.sample = sample
        self.problems = problems
        self.variables = variables  # of the rows at which the problems are posed

    @classmethod
    def of(cls, model: FittedModel, X: Any, count: int) -> Self:
        """Sample up to `count` of the problems that predicting `X` poses, and certify their answers."""
        features = model.encode(X)
        fit = model.fixed_fit("A comparison of solvers")
        sample = sample_problems(fit, features, count, model.predictor.seed)
        problems = certified_answers(sample, row_labels(X, len(features)), model.classes)
        return cls(model, sample, problems, model.evidence.variables_of(framed(X)))

    def constraints(self, kind: str, number: int) -> tuple[Floats, Floats]:
        """Return all the constraints of one problem, as `matrix @ point <= bounds`."""
        fit = self.sample.fit
        if kind != "normal":
            return fit.likelihood.within_domain(*self.row_constraints(kind, number))
        group, draw = self.sample.members[number]
        root, violation = normal_problems(fit, group.x, group.k, group.log_u[[draw]])
        return root, -violation[:, 0]

    def row_constraints(self, kind: str, number: int) -> tuple[Floats, Floats]:
        """Return the constraints that the row and the draw of an exact problem set. The fit has none."""
        likelihood = self.sample.fit.likelihood
        if kind == "fit":
            return np.empty((0, likelihood.size)), np.empty(0)
        group, draw = self.sample.members[number]
        return likelihood.constraints(group.x, group.k, group.log_u[draw])

    def presolve_of_cbf(self, kind: str, number: int) -> Seconds | None:
        """Return the time of the presolve that goes into a problem's CBF file, or None if none does."""
        if kind == "normal" or not self.sample.fit.family.conic:
            return None
        if kind == "fit":
            return presolve_time(self.sample, None)
        group, _ = self.sample.members[number]
        return presolve_time(self.sample, group)

    def each(self) -> Iterator[tuple[str, str, int]]:
        """Yield each problem's name, kind and number. A digest in the name ties an answer to the problem."""
        model_digest = _model_digest(self.model)
        members = self.sample.members
        for kind, number in self.problems[["problem", "number"]].to_numpy().tolist():
            constraints = np.column_stack(self.constraints(kind, number))
            parts: list[Any] = [model_digest, _rounded(constraints)]
            if kind != "fit":
                group, _ = members[number]
                parts.append(self.variables[group.row])
            yield f"{kind}-{number}-{_digest(parts)[:_DIGEST_LENGTH]}", kind, number


def _model_digest(model: FittedModel) -> str:
    """Return a digest of all that defines the likelihood, the penalties and the coordinates of a point.

    What the user gave enters exactly. What was computed is rounded, since its last digits vary by machine.
    """
    evidence = model.evidence
    training = evidence.training
    prior = evidence.prior
    parts = [
        f"{training.family.name} {training.n_classes} {evidence.formula}",
        f"{prior.l2:.12g} {prior.l1:.12g} {prior.standardize}",
        dense(evidence.variables),
        training.codes,
        training.weights,
        "plain labels" if training.smoothing is None else training.smoothing,
        _rounded(model.fit.likelihood.design[:_DESIGN_ROWS]),
    ]
    if not prior.is_linear:
        parts.append(f"{prior.kernel} {prior.gamma or 0:.12g}")
    if prior.gaussian is not None:
        parts += [prior.gaussian.mode, prior.gaussian.precision]
    return _digest(parts)


def _rounded(numbers: Floats) -> Floats:
    return numbers.round(_DECIMALS)


def _digest(parts: list[Any]) -> str:
    """Return the SHA-256 of some texts and arrays."""
    digest = sha256()
    for part in parts:
        if isinstance(part, str):
            digest.update(repr(part).encode())
        else:
            numbers = np.ascontiguousarray(part + 0.0, dtype="<f8")  # adding zero turns -0.0 into 0.0
            digest.update(repr(numbers.shape).encode())
            digest.update(numbers.tobytes())
    return digest.hexdigest()

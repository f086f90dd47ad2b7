"""The models to compare solvers on, and the problems that each poses."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve.errors import InputError, MissingDataError
from evsolve.inference.fitted_model import FittedModel, fitted_model
from evsolve.solvers.external.checked import normal_problems
from evsolve.studies.compare.problems import Sample, certified_answers, row_labels, sample_problems
from evsolve.tables.dataset import load_dataset
from evsolve.tables.instances import read_instance

if TYPE_CHECKING:
    from evsolve.programs.likelihood import LikelihoodProgram


def problem_files(sources: list[Any], notes: list[str]) -> dict[str, str]:
    """Each source by its name. A folder gives its problem files, less those whose data are not at hand."""
    found = []
    for source in map(os.fspath, sources):
        if not os.path.isdir(source):
            found.append(source)
        for path in sorted(Path(source).glob("*.toml")):
            try:
                read_instance(path)
                found.append(str(path))
            except MissingDataError as error:
                notes.append(f"Left out: {error}")
    if not found:
        raise InputError("There is no problem file (.toml) whose data are at hand.")
    named: dict[str, str] = {}
    for source in dict.fromkeys(found):
        path = Path(source)
        names = path.stem, f"{path.parent.name}/{path.stem}", source
        named[next(name for name in names if name not in named)] = source
    return named


def instances_of(model: Any, X: Any, notes: list[str]) -> dict[str, tuple[FittedModel, Any]]:
    if X is not None:
        return {"model": (fitted_model(model), X)}
    if isinstance(model, Mapping):
        return {str(name): (fitted_model(fitted), rows) for name, (fitted, rows) in model.items()}
    if not isinstance(model, str | os.PathLike | list | tuple):
        raise InputError("Give the rows X at which the model poses its problems.")
    instances = {}
    for name, source in problem_files(
        list(model) if isinstance(model, list | tuple) else [model], notes
    ).items():
        data = load_dataset(source)
        fitted = FittedModel.train(
            data.features, data.target, data.weights, trials=data.trials, **data.options
        )
        instances[name] = fitted, data.features if data.at is None else data.at
    return instances


class Posed:
    """A model's sample of problems, as other programs get them."""

    def __init__(self, model: FittedModel, sample: Sample, problems: pd.DataFrame) -> None:
        self.model, self.sample, self.problems = model, sample, problems

    @classmethod
    def of(cls, model: FittedModel, X: Any, count: int) -> Self:
        features = model.encode(X)
        sample = sample_problems(
            model.fixed_fit("A comparison of solvers"), features, count, model.predictor.seed
        )
        return cls(model, sample, certified_answers(sample, row_labels(X, len(features)), model.classes))

    def constraints(self, kind: str, number: int) -> tuple[Floats, Floats]:
        """matrix @ point <= bounds."""
        fit, likelihood = self.sample.fit, self.sample.fit.likelihood
        matrix, bounds = np.empty((0, likelihood.size)), np.empty(0)
        if kind != "fit":
            group, draw = self.sample.members[number]
            if kind == "normal":
                root, violation = normal_problems(fit, group.x, group.k, group.log_u[[draw]])
                return root, -violation[:, 0]
            matrix, bounds = likelihood.constraints(group.x, group.k, group.log_u[draw])
        return likelihood.within_domain(matrix, bounds)

    def each(self) -> Iterator[tuple[str, str, int]]:
        """The name, kind and number of each problem. A digest in the name ties an answer to these numbers."""
        design = self.sample.fit.likelihood.design[:16]
        for kind, number in self.problems[["problem", "number"]].to_numpy().tolist():
            numbers = np.concatenate([part.ravel() for part in (design, *self.constraints(kind, number))])
            yield f"{kind}-{number}-{sha256((numbers.round(4) + 0.0).data).hexdigest()[:6]}", kind, number

    def program(self, kind: str, number: int) -> "LikelihoodProgram":
        """For the fit or an exact problem. On separated data it is what is left when terms have vanished."""
        from evsolve.programs.likelihood import FitProgram
        from evsolve.programs.reduction import under_inequalities

        if kind == "exact":
            group, draw = self.sample.members[number]
            return self._programs.posed(group.x, group.k, group.log_u[draw])
        likelihood, separation = self.sample.fit.likelihood, self.sample.fit.separation
        if separation is None:
            return FitProgram(likelihood)
        return FitProgram(
            likelihood, under_inequalities(likelihood, separation, np.empty((0, likelihood.size)))
        )

    @cached_property
    def _programs(self) -> Any:
        from evsolve.programs.likelihood import PossibilityPrograms

        return PossibilityPrograms(self.sample.fit)

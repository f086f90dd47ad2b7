"""The coefficients as users name them: against a baseline class and, in a category, a baseline level."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evsolve.errors import InputError
from evsolve.inference.profiles import Profile
from evsolve.inference.profiles_solver import ProfileSolver
from evsolve.model.likelihood import TrainingSet
from evsolve.tables.encoding import Encoder
from evsolve.tables.messages import listing, quote

INTERCEPT = "(intercept)"


def position_of(value: Any, known: Sequence[Any], what: str) -> int:
    """Find a label by its value, or else by its text, which is all that a command line has."""
    for matches in (lambda each: each == value), (lambda each: str(each) == str(value)):
        found = [at for at, each in enumerate(known) if matches(each) is True]
        if len(found) > 1:
            raise InputError(f"More than one {what} is called {quote(value)}; rename a column.")
        if found:
            return found[0]
    raise InputError(f"There is no {what} {quote(value)}; choose from {listing(known, 30)}.")


class Terms:
    """Treatment coding. By default the baselines are the first class and levels that have training rows."""

    def __init__(
        self,
        encoder: Encoder,
        classes: list[Any],
        training: TrainingSet,
        baseline: Any = None,
        baseline_levels: Mapping[str, Any] | None = None,
    ) -> None:
        self.classes = classes
        self.baseline = (
            int(training.codes.min()) if baseline is None else position_of(baseline, classes, "class")
        )
        self.others = [k for k in range(len(classes)) if k != self.baseline]
        chosen = dict(baseline_levels or {})
        categorical = [column.name for column in encoder.columns if column.levels is not None]
        for name in chosen.keys() - categorical:
            raise InputError(f"{quote(name)} is not a categorical feature, so it has no baseline level.")

        identity = np.eye(len(encoder.feature_names) + 1)
        self.names, rows = [INTERCEPT], [identity[0].copy()]
        self.baseline_levels: dict[str, Any] = {}
        self.of_column: dict[str, range] = {}
        for column, span in zip(encoder.columns, encoder.spans.values(), strict=True):
            names, own = column.feature_names, identity[1:][span]
            if column.levels is not None:
                level = int(training.features[:, span].any(axis=0).argmax())
                if column.name in chosen:
                    level = position_of(chosen[column.name], column.levels, f"{quote(column.name)} level")
                self.baseline_levels[column.name] = column.levels[level]
                rows[0] += own[level]
                own = np.delete(own - own[level], level, axis=0)
                del names[level]
            self.of_column[column.name] = range(len(rows), len(rows) + len(own))
            self.names += names
            rows += list(own)
        self._features = np.array(rows)

    def find(self, coefficient: Any) -> tuple[int, int]:
        """The positions of the class and the term, from a pair (class, term) or, with two classes, a term."""
        if isinstance(coefficient, tuple) and len(coefficient) == 2:
            k, name = position_of(coefficient[0], self.classes, "class"), coefficient[1]
        elif len(self.others) == 1:
            k, name = self.others[0], coefficient
        else:
            labels = listing([self.classes[k] for k in self.others])
            raise InputError(f"Each of the classes {labels} has its own coefficients; name the class too.")
        if k == self.baseline:
            raise InputError(
                f"The class {quote(self.classes[k])} is the baseline and has no coefficients; "
                "choose another class or another baseline."
            )
        return k, position_of(name, self.names, "term")

    def profile(self, solver: ProfileSolver, pairs: Sequence[tuple[int, int]]) -> Profile:
        if not pairs or len(set(pairs)) < len(pairs):
            raise InputError("Name at least one coefficient, and each only once.")
        features = self._features[[term for _, term in pairs]]
        return Profile(solver, [k for k, _ in pairs], features, self.baseline)

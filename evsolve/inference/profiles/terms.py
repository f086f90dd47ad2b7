"""The coefficients as users name them: against a baseline class and, in a category, a baseline level."""

from collections.abc import Mapping, Sequence
from typing import Any

from evsolve._util.messages import listing, position_of, quote
from evsolve.errors import InputError
from evsolve.inference.evidence import Evidence
from evsolve.inference.profiles.profile import Profile
from evsolve.inference.profiles.solver import ProfileSolver

INTERCEPT = "(intercept)"


class Terms:
    """Treatment coding. By default the baselines are the first class and levels that have training rows."""

    def __init__(self, evidence: Evidence, baseline: Any, baseline_levels: Mapping[str, Any] | None) -> None:
        self.classes = classes = evidence.classes.tolist()
        first = int(evidence.training.codes.min())
        self.baseline = first if baseline is None else position_of(baseline, classes, "class")
        self.others = [k for k in range(len(classes)) if k != self.baseline]
        coding = evidence.design.coding(evidence.variables, baseline_levels or {})
        names, self._features, self.of_column, self.baseline_levels = coding
        self.names = [INTERCEPT, *names]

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

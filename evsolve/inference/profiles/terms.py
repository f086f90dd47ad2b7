"""The coefficients as users name them: against a baseline class and, in a category, a baseline level."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from evsolve._util.messages import listing, position_of, quote
from evsolve.errors import InputError
from evsolve.inference.evidence import Evidence
from evsolve.inference.profiles.profile import Profile
from evsolve.inference.profiles.solver import ProfileSolver

INTERCEPT = "(intercept)"


class Terms:
    """Treatment coding. By default the baselines are the first class and levels that have training rows.

    An ordinal model has thresholds in place of the intercept, and its coefficients belong to no one class.
    """

    def __init__(self, evidence: Evidence, baseline: Any, baseline_levels: Mapping[str, Any] | None) -> None:
        family, classes = evidence.training.family, evidence.classes.tolist()
        coding = evidence.design.coding(evidence.variables, baseline_levels or {})
        self.baseline_levels = coding.baseline_levels
        self.all_tested = coding.tested
        self.containing = coding.containing
        self.ordered = family.ordered
        self.groups = {name: [at + family.n_gaps for at in each] for name, each in coding.groups.items()}
        self.n_intercepts, self._features = family.n_queries, coding.functionals
        if family.ordered:
            if baseline is not None:
                raise InputError("An ordinal model has no baseline class: its coefficients serve them all.")
            self.classes, self.baseline = [None, None], 0
            self.names = [f"{below}|{above}" for below, above in pairwise(classes)] + coding.names
            slopes = np.pad(coding.functionals[1:], [(0, 0), (0, family.n_gaps)])
            self._features = np.vstack([-family.queries(coding.functionals[:1]), slopes])
        else:
            self.classes, self.names = classes, [INTERCEPT, *coding.names]
            first = int(evidence.training.codes.min())
            self.baseline = first if baseline is None else position_of(baseline, classes, "class")
        self.others = [k for k in range(len(self.classes)) if k != self.baseline]

    def find(self, coefficient: Any) -> tuple[int, int]:
        """The positions of the class and the term, from a pair (class, term) or just a term."""
        if isinstance(coefficient, tuple) and len(coefficient) == 2:
            if self.ordered and coefficient[0] is not None:
                raise InputError("An ordinal model's coefficients serve all classes; name the term alone.")
            k = 1 if self.ordered else position_of(coefficient[0], self.classes, "class")
            name = coefficient[1]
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

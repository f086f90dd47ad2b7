"""The coefficients as users name them: against a baseline class and, in a category, a baseline level."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evsolve._util.messages import listing, position_of, quote
from evsolve.errors import InputError
from evsolve.inference.evidence import Evidence
from evsolve.inference.profiles.profile import Profile
from evsolve.inference.profiles.solver import ProfileSolver


class Terms:
    """The names of a model's coefficients in treatment coding, and the profile of each.

    By default the baselines are the first class and levels that have training rows. An ordinal model has
    thresholds in place of the intercept, and its coefficients belong to no one class.

    Attributes
    ----------
    names : list of str
        The terms: `n_intercepts` intercepts or thresholds, then the slopes.
    classes : list
        The labels of the outcomes. They are None where all classes share their coefficients.
    baseline : int
        The position in `classes` of the one without coefficients. `others` holds the remaining positions.
    groups : dict
        For each column or term of a formula, the positions in `names` of its coefficients.
    containing : dict
        For each of those, the interactions that contain it.
    """

    def __init__(self, evidence: Evidence, baseline: Any, baseline_levels: Mapping[str, Any] | None) -> None:
        family = evidence.training.family
        classes = evidence.classes.tolist()
        coding = evidence.design.coding(evidence.variables, baseline_levels or {})
        self.baseline_levels = coding.baseline_levels
        self.all_tested = coding.tested
        self.containing = coding.containing

        self.n_intercepts = family.n_queries
        self.names = family.intercept_names(classes) + coding.names
        self._features = family.shown_functionals(coding.functionals)
        # The coding counts a single intercept.
        extra_intercepts = self.n_intercepts - 1
        self.groups: dict[str, list[int]] = {}
        for name, positions in coding.groups.items():
            self.groups[name] = [at + extra_intercepts for at in positions]

        self._shares_coefficients = family.shares_coefficients
        self.classes: list[Any] = classes
        if self._shares_coefficients:
            if baseline is not None:
                raise InputError("An ordinal model has no baseline class: its coefficients serve them all.")
            self.classes = [None, None]
            self.baseline = 0
        elif baseline is None:
            self.baseline = int(evidence.training.codes.min())
        else:
            self.baseline = position_of(baseline, classes, "class")
        self.others = [k for k in range(len(self.classes)) if k != self.baseline]

    def find(self, coefficient: Any) -> tuple[int, int]:
        """Return the positions of the class and the term, given a pair (class, term) or just a term."""
        if isinstance(coefficient, tuple) and len(coefficient) == 2:
            label, name = coefficient
            return self._find_class(label), position_of(name, self.names, "term")
        if len(self.others) != 1:
            labels = listing([self.classes[k] for k in self.others])
            raise InputError(f"Each of the classes {labels} has its own coefficients; name the class too.")
        return self.others[0], position_of(coefficient, self.names, "term")

    def _find_class(self, label: Any) -> int:
        """Return the position of a class that the user names, which must have coefficients of its own."""
        if self._shares_coefficients:
            if label is not None:
                raise InputError("An ordinal model's coefficients serve all classes; name the term alone.")
            return self.others[0]
        k = position_of(label, self.classes, "class")
        if k == self.baseline:
            raise InputError(
                f"The class {quote(self.classes[k])} is the baseline and has no coefficients; "
                "choose another class or another baseline."
            )
        return k

    def profile(self, solver: ProfileSolver, pairs: Sequence[tuple[int, int]]) -> Profile:
        """Return the joint profile of some coefficients, each given as its positions (class, term)."""
        if not pairs or len(set(pairs)) < len(pairs):
            raise InputError("Name at least one coefficient, and each only once.")
        classes = [k for k, _ in pairs]
        features = self._features[[term for _, term in pairs]]
        return Profile(solver, classes, features, self.baseline)

    def sum_profile(self, solver: ProfileSolver, weights: Mapping[tuple[int, int], float]) -> Profile:
        """Return the profile of a weighted sum of coefficients, each given as its positions (class, term)."""
        classes = [k for k, _ in weights]
        features = np.array([weight * self._features[term] for (_, term), weight in weights.items()])
        return Profile(solver, classes, features, self.baseline, summed=True)

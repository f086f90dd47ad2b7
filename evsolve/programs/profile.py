"""The program behind the exact possibility distributions (20), (24) and (29)."""

import cvxpy as cp

from evsolve._util.arrays import Floats
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import Likelihood
from evsolve.programs.likelihood import LikelihoodProgram, centre_for
from evsolve.programs.reduction import Reduction, under_equalities


class ProfileProgram(LikelihoodProgram):
    """Maximise ln L(β) subject to Uβ = z: U selects coefficients in (20), and logits at a row in (25), (30).

    It is compiled once for a model and a number of equalities, and re-solved for each U and z. A reduction
    holds for one U only.
    """

    def __init__(
        self, likelihood: Likelihood, centre: Floats, n_equalities: int, reduction: Reduction | None = None
    ) -> None:
        super().__init__(likelihood, centre, reduction)
        self.functionals = cp.Parameter((n_equalities, len(self.unknowns)))
        self.distance = cp.Parameter(n_equalities)
        self._build()

    def _constraints(self) -> list[cp.Constraint]:
        return [self.functionals @ self.shift == self.distance]

    def pose(self, functionals: Floats, values: Floats) -> "ProfileProgram":
        """Set the equalities to `functionals @ coef == values`, and return this program."""
        self.functionals.value = functionals[:, self.unknowns]
        self.distance.value = values - functionals @ self.centre
        return self


class ProfilePrograms:
    """The compiled programs of one model. On separated data only that of the latest U is kept."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._programs: dict[int | bytes, ProfileProgram] = {}

    def posed(self, functionals: Floats, values: Floats) -> ProfileProgram:
        """Return the program for `functionals @ coef == values`, ready to be solved."""
        likelihood = self._fit.likelihood
        separation = self._fit.separation
        key = len(values) if separation is None else functionals.tobytes()
        if key not in self._programs:
            reduction = None
            if separation is not None:
                self._programs.clear()
                reduction = under_equalities(likelihood, separation, functionals)
            self._programs[key] = ProfileProgram(likelihood, centre_for(self._fit), len(values), reduction)
        return self._programs[key].pose(functionals, values)

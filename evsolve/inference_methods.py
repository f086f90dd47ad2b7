"""The estimator's methods for inference on coefficients and probabilities."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from evsolve.arrays import Floats
from evsolve.belief import GaussianFuzzyVector
from evsolve.belief.labels import finite_floats
from evsolve.errors import InputError

if TYPE_CHECKING:
    from evsolve.inference.profiles import Profile
    from evsolve.inference.profiles_solver import ProfileSolver
    from evsolve.inference.summary import Summary
    from evsolve.inference.summary_terms import Terms


class InferenceMethods:
    """A base of `EvidentialLogisticRegression`. Each method imports what it needs when first called.

    `mode` overrides the model's own. `baseline` is the class that coefficients are measured against, and
    `baseline_levels` maps categorical columns to their baseline level; by default, the first with rows.
    """

    def summary(
        self,
        possibility: float | None = None,
        *,
        baseline: Any = None,
        baseline_levels: Mapping[str, Any] | None = None,
        mode: str | None = None,
        progress: Callable[[int], Any] | None = None,
    ) -> "Summary":
        """Each coefficient, its likelihood interval at `possibility` and the plausibility that it is zero.

        The default possibility, 0.1465, gives the 95% level. `progress` is called after each coefficient.
        """
        from evsolve.inference.summary import summarise

        solver = self._profile_solver(mode)
        return summarise(solver, self._terms(baseline, baseline_levels), possibility, progress)

    def coefficient_possibility(
        self,
        coefficients: Any,
        values: Any,
        *,
        baseline: Any = None,
        baseline_levels: Mapping[str, Any] | None = None,
        mode: str | None = None,
    ) -> Floats:
        """The marginal possibility (20), or (21) in normal mode, of one coefficient or a list of them.

        A coefficient is a term of `summary`, or with more than two classes a tuple (class, term). For a list,
        the last axis of `values` runs over it.
        """
        solver, terms = self._profile_solver(mode), self._terms(baseline, baseline_levels)
        points = finite_floats(values, "values")
        if not isinstance(coefficients, list):
            coefficients, points = [coefficients], points[..., None]
        profile = terms.profile(solver, [terms.find(each) for each in coefficients])
        if points.shape[-1:] != (len(coefficients),):
            raise InputError(f"values must have the shape (..., {len(coefficients)}), not {points.shape}.")
        return profile.possibility(points.reshape(-1, len(coefficients))).reshape(points.shape[:-1])

    def probability_possibility(self, x: Any, theta: Any, *, mode: str | None = None) -> Floats:
        """The possibility that the class probabilities at one row are `theta`: (24), (29), or (26), (32).

        With two classes each entry of `theta` is a probability of the second class. With more, its last
        axis holds a positive probability for each class.
        """
        profile, points = self._logit_profile(x, mode), finite_floats(theta, "theta")
        n_classes = profile.fit.likelihood.n_classes
        if n_classes == 2:
            if ((points < 0) | (points > 1)).any():
                raise InputError("theta must hold probabilities of the second class, from 0 to 1.")
            points = np.stack([1 - points, points], axis=-1)
        elif (
            points.shape[-1:] != (n_classes,) or (points <= 0).any() or (abs(points.sum(-1) - 1) > 0.01).any()
        ):
            raise InputError(f"Each theta must hold {n_classes} positive probabilities that sum to 1.")
        with np.errstate(divide="ignore"):
            logs = np.log(points.reshape(-1, n_classes))
        return profile.possibility(logs[:, 1:] - logs[:, :1]).reshape(points.shape[:-1])

    def normal_approximation(self) -> GaussianFuzzyVector:
        """(19) in the user's units, priors included, laid out as `prior=` expects: for each class after the
        first, its intercept and then a slope for each of `encoder_.feature_names`.
        """
        from evsolve.inference.summary import normal_in_user_units

        return normal_in_user_units(self._profile_solver("normal").fit)

    def _in_mode(self: Any, mode: str | None) -> Any:
        """This fitted model in another mode, with no refit."""
        from evsolve.solvers.registry import BATCHED, find_backends

        if mode is None or mode == self.mode:
            return self
        capable = self.solver in BATCHED or getattr(find_backends(self.solver), str(mode), None)
        return copy(self).set_params(mode=mode, solver=self.solver if capable else "auto")

    def _profile_solver(self, mode: str | None) -> "ProfileSolver":
        from evsolve.inference.profiles_solver import ProfileSolver

        predictor = self._in_mode(mode)._current()
        return ProfileSolver(predictor.fit, predictor.solver)

    def _logit_profile(self: Any, x: Any, mode: str | None) -> "Profile":
        from evsolve.inference.profiles import Profile

        return Profile.of_logits(self._profile_solver(mode), self._encode_one(x)[0])

    def _terms(self: Any, baseline: Any, baseline_levels: Mapping[str, Any] | None) -> "Terms":
        from evsolve.inference.summary_terms import Terms

        return Terms(self.encoder_, self.classes_.tolist(), self._training, baseline, baseline_levels)

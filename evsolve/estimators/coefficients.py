"""The estimators' methods for inference on coefficients."""

from collections.abc import Mapping
from typing import Any

from evsolve._util.arrays import Floats
from evsolve.belief import GaussianFuzzyVector
from evsolve.inference.fitted_model import FittedModel, Progress
from evsolve.inference.profiles.cut import Cut, cut_by_keyword
from evsolve.inference.profiles.normal import normal_in_user_units
from evsolve.inference.profiles.summary import Summary

_SUM_TOLERANCE = 0.01  # lets in probabilities that were typed with few digits


class CoefficientMethods:
    """The part of an estimator that reports on its coefficients."""

    @property
    def model_(self) -> FittedModel:
        raise NotImplementedError

    @cut_by_keyword(positional=0)
    def summary(
        self,
        *,
        level: float | None = None,
        possibility: float | None = None,
        dispersion: float | str = 1.0,
        baseline: Any = None,
        baseline_levels: Mapping[str, Any] | None = None,
        mode: str | None = None,
        progress: Progress = None,
        calibrated: bool = False,
        simulations: int = 2000,
    ) -> Summary:
        """Tabulate the coefficients with their likelihood intervals and tests, and check the model.

        In normal mode the intervals and tests are Wald's.

        Parameters
        ----------
        level : float, optional
            The confidence level of the intervals. By default it is 0.95.
        possibility : float, optional
            In place of `level`, the least likelihood that an interval admits, as a share of the maximum. The
            95% level corresponds to 0.1465.
        dispersion : float or "auto", default=1.0
            The factor by which the data vary more than the model allows. It widens the intervals and tests as
            quasi-likelihood does. "auto" needs grouped data, and takes Pearson's estimate if that is above 1.
        baseline : label, optional
            The class against which the others' log-odds are measured. By default it is the first with rows.
        baseline_levels : mapping, optional
            For each categorical column named, the level against which its others are measured. By default it
            is the first with rows.
        mode : {"exact", "normal"}, optional
            A mode for this call, in place of the model's.
        progress : callable, optional
            Called with the number of coefficients just finished, as the work goes on.
        calibrated : bool, default=False
            Add tests and intervals from simulated samples, which do not rely on a large sample.
        simulations : int, default=2000
            The number of samples simulated at each value tried.

        Returns
        -------
        Summary
            A table to print, with the DataFrames `coefficients`, `groups` and `checks`.
        """
        model = self.model_.in_mode(mode)
        terms = model.terms(baseline, baseline_levels)
        cut = Cut.of(level, possibility).dispersed(dispersion, model.fit, model.evidence)
        if calibrated:
            return model.summary(terms, cut, progress, simulations)
        return model.summary(terms, cut, progress)

    def coefficient_possibility(
        self,
        coefficients: Any,
        values: Any,
        *,
        baseline: Any = None,
        baseline_levels: Mapping[str, Any] | None = None,
        mode: str | None = None,
        calibrated: bool = False,
        simulations: int = 10_000,
    ) -> Floats:
        """Compute the relative profile likelihood of one coefficient, or of several jointly.

        The possibility of a value is the best likelihood that the other coefficients can then reach, as a
        share of the maximum.

        Parameters
        ----------
        coefficients : str, tuple or list
            A term as `summary` names it, or with three or more unordered classes a pair (class, term). A list
            of these asks for their joint possibility.
        values : float or array-like
            The values to judge. For a list of coefficients, the last axis runs over that list.
        baseline : label, optional
            The class against which the others' log-odds are measured. By default it is the first with rows.
        baseline_levels : mapping, optional
            For each categorical column named, the level against which its others are measured.
        mode : {"exact", "normal"}, optional
            A mode for this call, in place of the model's.
        calibrated : bool, default=False
            Give a simulated p-value instead: the chance, if the values are true, of data that make them no
            more possible than these data do. The result's `stderr` is its Monte Carlo error.
        simulations : int, default=10000
            The number of samples simulated at each value.

        Returns
        -------
        ndarray
            The possibilities, from 0 to 1. They are shaped like `values`, less the last axis for a list.
        """
        model = self.model_.in_mode(mode)
        terms = model.terms(baseline, baseline_levels)
        if calibrated:
            return model.coefficient_possibility(terms, coefficients, values, simulations)
        return model.coefficient_possibility(terms, coefficients, values)

    def normal_approximation(self) -> GaussianFuzzyVector:
        """Approximate the relative likelihood of the coefficients by a Gaussian curve.

        Returns
        -------
        GaussianFuzzyVector
            Its mode is the estimate and its precision the observed information, penalties and priors
            included. It is in the units of `X` and laid out as `prior` expects, so it can carry this
            sample's evidence to another fit.
        """
        what = "A Gaussian fuzzy approximation"
        fit = self.model_.in_columns(what).in_mode("normal").fixed_fit(what)
        return normal_in_user_units(fit)

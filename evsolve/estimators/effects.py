"""The estimators' methods for effects: quantities that are computed from several coefficients."""

import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd

from evsolve.inference.effects.combinations import linear_combination
from evsolve.inference.effects.effective_values import effective_values
from evsolve.inference.effects.results import cut_for
from evsolve.inference.effects.table import effects
from evsolve.inference.fitted_model import FittedModel, Progress
from evsolve.inference.profiles.cut import SAMPLING_WEIGHTS, Cut, cut_by_keyword


class EffectMethods:
    """The part of an estimator that reports adjusted probabilities, contrasts and effective values."""

    @property
    def model_(self) -> FittedModel:
        raise NotImplementedError

    def effects(
        self,
        column: Any,
        values: Any = None,
        *,
        contrast: str | None = None,
        by: Any = None,
        over: Any = None,
        level: float | None = None,
        possibility: float | None = None,
        dispersion: float | str = 1.0,
        mode: str | None = None,
        progress: Progress = None,
    ) -> pd.DataFrame:
        """Compute adjusted probabilities at the values of a column, or their contrasts, with intervals.

        An adjusted probability is the mean of a class's probability over the training rows, with their
        weights, when the column is set to one value in all of them. Its interval runs from the least to the
        greatest value that it takes among the coefficients whose possibility reaches the cut.

        Parameters
        ----------
        column : str
            One of the columns of `X`, also under a formula.
        values : list, optional
            The values to set it to. By default they are a category's levels, each value of a number that has
            at most six, or else the number's quartiles.
        contrast : {"difference", "ratio", "odds ratio"}, optional
            Set the probability at each later value against that at the first.
        by : str, optional
            A column whose groups of rows are averaged separately. It is a feature, or a column of `over`.
        over : array-like or DataFrame, optional
            The rows to average over, in place of the training rows. A mapping of names to values is one row.
        level : float, optional
            The confidence level of the intervals. By default it is 0.95.
        possibility : float, optional
            In place of `level`, the least likelihood that an interval admits, as a share of the maximum.
        dispersion : float or "auto", default=1.0
            The factor on all variances, as in `summary`.
        mode : {"exact", "normal"}, optional
            A mode for this call, in place of the model's.
        progress : callable, optional
            Called with 1 as each value of each group is finished.

        Returns
        -------
        pandas.DataFrame
            A row for each group, value and class; of two classes, only the second. The columns are `by`
            under its own name, `value`, `class`, `estimate`, `lower` and `upper`. The estimate is NaN where
            the data leave it open. A contrast adds `reference`, the first value, and `pl_zero`, the
            plausibility of no effect, with `p_value` where that is valid. `attrs` holds the cut.
            If some effect has so many local extremes that its interval may be wider, a column `settled`
            is False there.

        Examples
        --------
        >>> from evsolve import EvidentialLogisticRegression
        >>> X = {"arm": ["drug", "placebo"] * 2}
        >>> model = EvidentialLogisticRegression().fit(X, [1, 1, 0, 0], sample_weight=[8, 3, 2, 7])
        >>> effect = model.effects("arm", ["placebo", "drug"], contrast="difference")
        >>> effect[["value", "estimate", "lower", "upper"]].round(2)
          value  estimate  lower  upper
        0  drug       0.5   0.08    0.8
        """
        model = self.model_.in_mode(mode)
        cut = _cut(model, level, possibility, dispersion)
        return effects(model, cut, column, values, contrast, by, over, progress)

    @cut_by_keyword(positional=1)
    def linear_combination(
        self,
        weights: Mapping[Any, float],
        *,
        level: float | None = None,
        possibility: float | None = None,
        dispersion: float | str = 1.0,
        baseline: Any = None,
        baseline_levels: Mapping[str, Any] | None = None,
        mode: str | None = None,
    ) -> pd.DataFrame:
        """Estimate a weighted sum of coefficients, with its profile-likelihood interval and test of zero.

        Parameters
        ----------
        weights : mapping
            The weight of each term, named as in `summary`. With three or more unordered classes, each key is
            a pair (class, term).
        level : float, optional
            The confidence level of the interval. By default it is 0.95.
        possibility : float, optional
            In place of `level`, the least likelihood that the interval admits, as a share of the maximum.
        dispersion : float or "auto", default=1.0
            The factor on all variances, as in `summary`.
        baseline : label, optional
            The class against which the others' log-odds are measured. By default it is the first with rows.
        baseline_levels : mapping, optional
            For each categorical column named, the level against which its others are measured.
        mode : {"exact", "normal"}, optional
            A mode for this call, in place of the model's.

        Returns
        -------
        pandas.DataFrame
            One row, with `estimate`, `lower`, `upper`, `pl_zero` and, where it is valid, `p_value`. The
            estimate is ±inf where separation drives it there, and NaN where the data leave it open. Under a
            logit link a sum of slopes also has `odds_ratio`, `odds_ratio_lower` and `odds_ratio_upper`.

        Examples
        --------
        >>> from evsolve import EvidentialLogisticRegression
        >>> model = EvidentialLogisticRegression().fit({"age": [20, 30, 40, 50, 60, 70]}, [0, 0, 1, 0, 1, 1])
        >>> float(model.linear_combination({"age": 10})["odds_ratio"].round(2).item())
        3.37
        """
        model = self.model_.in_mode(mode)
        cut = _cut(model, level, possibility, dispersion)
        return linear_combination(model, cut, model.terms(baseline, baseline_levels), weights)

    @cut_by_keyword(positional=3)
    def effective_value(
        self,
        column: Any,
        probability: Any = 0.5,
        hold: Mapping[Any, Any] | None = None,
        *,
        level: float | None = None,
        possibility: float | None = None,
        dispersion: float | str = 1.0,
        mode: str | None = None,
    ) -> pd.DataFrame:
        """Find the value of a column at which the second class has a probability, such as the ED50.

        For an ordinal model it is the probability of each class or a higher one. The column must enter the
        model as itself or through one transform that keeps its order, such as a logarithm.

        Parameters
        ----------
        column : str
            A column of numbers in `X`.
        probability : float or list of float, default=0.5
            The probability to reach.
        hold : mapping, optional
            The values of other columns. The rest are at their mean or, for a category or a number with only
            two values, at the commonest value. The result's `attrs["hold"]` gives them all.
        level : float, optional
            The confidence level of the set. By default it is 0.95.
        possibility : float, optional
            In place of `level`, the least likelihood that the set admits, as a share of the maximum.
        dispersion : float or "auto", default=1.0
            The factor on all variances, as in `summary`.
        mode : {"exact", "normal"}, optional
            A mode for this call, in place of the model's.

        Returns
        -------
        pandas.DataFrame
            A row for each `probability` and `class`, with `estimate`, `lower` and `upper` in the column's own
            units. The estimate is NaN where the data leave it open. Where the slope may be zero the set is
            unbounded, and `shape` says how: besides "interval" it can be "half-line", "whole line", or "two
            half-lines", which leave out the values from `gap_lower` to `gap_upper`.

        Examples
        --------
        >>> from evsolve import EvidentialLogisticRegression
        >>> model = EvidentialLogisticRegression().fit({"dose": [1, 2, 3]}, [2, 10, 18], trials=[20, 20, 20])
        >>> model.effective_value("dose")[["estimate", "lower", "upper", "shape"]].round(2)
           estimate  lower  upper     shape
        0       2.0   1.68   2.32  interval
        """
        model = self.model_.in_mode(mode)
        cut = _cut(model, level, possibility, dispersion)
        return effective_values(model, cut, column, probability, hold)


def _cut(model: FittedModel, level: float | None, possibility: float | None, dispersion: Any) -> Cut:
    """Return the cut for the user's options, with a warning if a level was asked for and cannot be stated."""
    cut = cut_for(model, Cut.of(level, possibility), dispersion)
    if level is not None and cut.level is None:
        warnings.warn(SAMPLING_WEIGHTS, UserWarning, stacklevel=3)
    return cut

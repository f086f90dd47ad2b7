"""The table of adjusted probabilities, or of their contrasts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve._util.checks import checked_choice
from evsolve._util.messages import quote
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.inference.effects.columns import Feature, groups_of
from evsolve.inference.effects.extremes import Curve, Extremes
from evsolve.inference.effects.limits import Estimate, limiting_estimate
from evsolve.inference.effects.means import CONTRASTS, PROBABILITY, Effect, MeanLogOdds, Scale
from evsolve.inference.effects.results import ESTIMATES, labelled, zero_cells
from evsolve.inference.effects.spaces import fit_spanning, in_joint_span
from evsolve.inference.fitted_model import FittedModel, Progress
from evsolve.inference.profiles.cut import Cut
from evsolve.tables.matrices import Matrix, stacked

_OWN_COLUMNS = ("value", "reference", "class", *ESTIMATES, "pl_zero", "p_value", "settled")
_APPROACHED = 1e-10  # an end so near to an estimate of no effect is that estimate


def effects(
    model: FittedModel,
    cut: Cut,
    column: Any,
    values: Any = None,
    contrast: str | None = None,
    by: Any = None,
    over: Any = None,
    progress: Progress = None,
    classes: list[int] | None = None,
) -> pd.DataFrame:
    """Return the table that the estimators' `effects` describes, for the classes at some positions."""
    model.fixed_fit("An effect")
    feature = Feature.named(model.evidence, column)
    codes = checked_codes(feature, values)
    scale = PROBABILITY
    if contrast is not None:
        scale = CONTRASTS[checked_choice("contrast", contrast, CONTRASTS)]
        if len(codes) < 2:
            raise InputError(f"A contrast needs at least two values of {quote(feature.name)}.")
    analysis = _Analysis(model, cut, scale, classes or reported_classes(model))

    records: list[dict[Any, Any]] = []
    for group, everyone in groups_of(feature, by, over):
        variables, shares = everyone.merged(feature)
        curve = Curve(len(codes))
        for compared in _comparisons(codes, contrast):
            labels = {} if by is None else {group_heading(by): group}
            labels.update(zip(["value", "reference"], map(feature.value_of, compared), strict=False))
            tables = [feature.features_at(variables, code) for code in compared]
            records.extend(labels | line for line in analysis.lines(tables, shares, curve))
            if progress:
                progress(1)
    table = labelled(records, cut)
    if table["settled"].all():
        del table["settled"]
    return table


def reported_classes(model: FittedModel) -> list[int]:
    """Return the positions of the classes that have effects: all, but of two only the second."""
    if len(model.classes) == 2:
        return [1]
    return list(range(len(model.classes)))


def group_heading(by: Any) -> Any:
    """Return the name of the column of groups, which is the user's unless the table needs that itself."""
    if by in _OWN_COLUMNS:
        return f"by_{by}"
    return by


def checked_codes(feature: Feature, values: Any) -> list[float]:
    """Return the codes of the user's values, or of the default ones."""
    if values is None:
        return feature.default_codes().tolist()
    if isinstance(values, str) or not np.iterable(values):
        values = [values]
    codes = [feature.code_of(value) for value in values]
    if not codes:
        raise InputError(message("{} must hold at least one value.", option("values")))
    return codes


def _comparisons(codes: list[float], contrast: str | None) -> list[list[float]]:
    """Return the codes that each line of the table needs: its own, and for a contrast the reference."""
    if contrast is None:
        return [[code] for code in codes]
    return [[code, codes[0]] for code in codes[1:]]


@dataclass(frozen=True)
class _Analysis:
    """What all the lines of one table share."""

    model: FittedModel
    cut: Cut
    scale: Scale
    classes: list[int]

    def lines(self, tables: list[Matrix], shares: Floats, curve: Curve) -> Iterator[dict[str, Any]]:
        """Yield the cells of each class, for the design's rows at a value and perhaps at its reference."""
        is_unchanged = len(tables) == 2 and not (tables[0] != tables[1]).sum()
        model, all_features = in_joint_span(self.model, stacked(tables))
        tables = np.split(all_features, len(tables))
        fit = fit_spanning(model, all_features)
        queries = [fit.queries(features) for features in tables]
        if fit is not self.model.fit:  # other lines' coefficients then mean something else
            curve = Curve(n_values=1)
        limits = None
        if fit is not model.fit or fit.separation is not None:
            limits = [model.predictor.plug_in.limit(features) for features in tables]

        for k in self.classes:
            cells = {"class": model.classes.tolist()[k]}
            if is_unchanged:
                yield cells | self._no_effect() | {"settled": True}
                continue
            means = [MeanLogOdds(fit.likelihood, each, shares, k) for each in queries]
            reference = means[1] if len(means) == 2 else None
            effect = Effect(means[0], reference, self.scale)
            extremes = Extremes(fit, model.mode, effect, self.cut.excess, curve)
            estimate = Estimate(float(effect.shown(np.array(extremes.at_fit))), admits_zero=False)
            if limits is not None:
                estimate = limiting_estimate(fit, model.mode, effect, limits, k, curve)
            cells |= self._cells(extremes, estimate)
            yield cells | {"settled": extremes.is_settled}

    def _cells(self, extremes: Extremes, estimate: Estimate) -> dict[str, Any]:
        """Return the estimate, its interval and, for a contrast, the test of no effect."""
        found = extremes.effect.shown(extremes.ends())
        is_at_limit = estimate.admits_zero & np.isclose(found, estimate.value, rtol=0, atol=_APPROACHED)
        lower, upper = np.where(is_at_limit, estimate.value, found)
        # A limit belongs to the interval, although the search can only approach it.
        ends = np.fmin(lower, estimate.value), np.fmax(upper, estimate.value)
        cells = dict(zip(ESTIMATES, (estimate.value, *ends), strict=True))
        if extremes.effect.reference is None:
            return cells
        excess = 0.0 if estimate.admits_zero else extremes.excess_of_zero()
        return cells | zero_cells(self.model, self.cut, excess)

    def _no_effect(self) -> dict[str, Any]:
        """Return the cells of a contrast between values that the model does not tell apart."""
        nothing = float(self.scale.shown(np.array(0.0)))
        return dict.fromkeys(ESTIMATES, nothing) | zero_cells(self.model, self.cut, excess=0.0)

"""A forest plot: one line for each odds ratio or effect, with its interval drawn and written out."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.inference.effects.columns import Feature
from evsolve.inference.effects.report import UNSETTLED, value_text
from evsolve.inference.effects.results import cut_for
from evsolve.inference.effects.table import effects, group_heading
from evsolve.inference.fitted_model import FittedModel, fitted_model
from evsolve.inference.profiles.cut import Cut, percent
from evsolve.inference.profiles.profile import Profile
from evsolve.reports.plots.effects import chosen_classes, interval_name, outcome_label
from evsolve.reports.plots.forest_lines import MAX_LINES, Line, draw_forest
from evsolve.reports.plots.parts import add_caption, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_AXIS_NAMES = {"difference": "Difference in probability", "ratio": "Risk ratio", "odds ratio": "Odds ratio"}


class _Forest(NamedTuple):
    """What there is to draw."""

    lines: list[Line]
    quantity: str
    is_ratio: bool
    no_effect: float | None
    remark: str


def plot_forest(
    model: Any,
    along: Any = None,
    values: Any = None,
    *,
    contrast: str | None = None,
    by: Any = None,
    over: Any = None,
    terms: Any = None,
    classes: Any = None,
    baseline: Any = None,
    baseline_levels: Mapping[str, Any] | None = None,
    level: float | None = None,
    possibility: float | None = None,
    dispersion: float | str = 1.0,
    progress: Callable[[int], Any] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a forest plot of the odds ratios, or of effects. An arrow marks an end that is off the axis.

    By default each line is a term of the model's summary, without the intercepts: its odds ratio, or under a
    probit link its coefficient. With `along` or `contrast`, each is a line of the model's `effects` instead.

    Parameters
    ----------
    model : estimator
        A fitted evsolve estimator.
    along : str or list of str, optional
        The features whose effects are drawn. With a `contrast`, by default all.
    values : list, optional
        For a single feature, the values to set it to, as in `effects`.
    contrast : {"difference", "ratio", "odds ratio"}, optional
        The contrast with each feature's first value. Without it, effects are adjusted probabilities.
    by : str, optional
        A column whose groups get their own effects, as in an analysis of subgroups.
    over : array-like or DataFrame, optional
        The rows to average effects over, in place of the training rows.
    terms : list of str, optional
        The terms of the summary to draw. By default all but the intercepts.
    classes : list, optional
        The classes to draw. By default all that have coefficients, or that `effects` reports.
    baseline : class label, optional
        The class against which odds ratios are measured. By default the first.
    baseline_levels : mapping, optional
        The baseline level of each category, by column, for the terms. By default its first level.
    level : float, optional
        The confidence level of the intervals. By default 0.95.
    possibility : float, optional
        In place of `level`, the least possibility inside an interval.
    dispersion : float or "auto", default=1.0
        The factor on all variances, as in the model's `summary`.
    progress : callable, optional
        Called with 1 as each effect is finished.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure, which is as tall as its lines need.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from evsolve import EvidentialLogisticRegression
    >>> from evsolve.reports import plots
    >>> model = EvidentialLogisticRegression().fit({"dose": [1, 2, 3]}, [2, 10, 18], trials=[20, 20, 20])
    >>> plots.plot_forest(model, "dose", contrast="ratio").get_xlabel()
    'Risk ratio'
    """
    model = fitted_model(model)
    cut = cut_for(model, Cut.of(level, possibility), dispersion)
    if along is None and contrast is None:
        _refuse_unused("effects, which need {} or {}", values=values, by=by, over=over)
        forest = _of_terms(model, cut, terms, classes, baseline, baseline_levels)
    else:
        unused = {"term": terms, "baseline": baseline, "baseline_level": baseline_levels or None}
        _refuse_unused("the terms of the summary, which are drawn without {} and {}", **unused)
        options = {"values": values, "contrast": contrast, "by": by, "over": over, "progress": progress}
        forest = _of_effects(model, cut, along, chosen_classes(model, classes), options)

    ax = draw_forest(ax, forest.lines, forest.is_ratio, forest.no_effect, _numbers_heading(cut))
    ax.set_xlabel(forest.quantity)
    add_caption(
        [ax], f"Bars: {interval_name(model, cut)}. {forest.remark}{_marks_explained(ax, forest.lines)}"
    )
    return ax


def _numbers_heading(cut: Cut) -> str:
    if cut.level is None:
        return "Estimate (interval)"
    return f"Estimate ({percent(cut.level)} interval)"


def _refuse_unused(purpose: str, **given: Any) -> None:
    """Refuse the first of some options that was given, since this kind of forest would ignore it."""
    names = [name for name, value in given.items() if value is not None]
    if names:
        choices = option("along"), option("contrast")
        raise InputError(message(f"{{}} is for {purpose}.", option(names[0]), *choices))


def _of_terms(
    model: FittedModel, cut: Cut, names: Any, classes: Any, baseline: Any, baseline_levels: Any
) -> _Forest:
    """Return the odds ratios or coefficients of some terms, with a heading for each of several classes."""
    terms = model.terms(baseline, baseline_levels)
    names = _listed(names) or terms.names[terms.n_intercepts :]
    labels = _listed(classes) or [terms.classes[k] for k in terms.others]
    pairs = [terms.find((each, name)) for each in labels for name in names]
    if not 0 < len(pairs) <= MAX_LINES:
        raise InputError(
            f"A forest plot has from 1 to {MAX_LINES} lines, not {len(pairs):,}; choose the terms."
        )
    solver = model.profile_solver()
    profiles = [terms.profile(solver, [pair]) for pair in pairs]
    all_ends = Profile.ends_of_all(profiles, cut.excess)

    family = model.fit.family
    against = label(terms.classes[terms.baseline])
    lines = []
    for (k, term), profile, ends in zip(pairs, profiles, all_ends, strict=True):
        numbers = np.array([profile.estimate(), *ends])
        if family.has_odds_ratios:
            with np.errstate(over="ignore"):
                numbers = np.exp(numbers)
        heading = f"{outcome_label(model, k)} against {against}" if len(terms.others) > 1 else ""
        lines.append(Line(heading, label(terms.names[term]), *numbers))

    quantity = "Odds ratio" if family.has_odds_ratios else "Coefficient, in probits,"
    if family.shares_coefficients:
        quantity += " for a higher class"
    elif len(terms.others) == 1:
        quantity += f" for {outcome_label(model, terms.others[0])}"
    remark = ""
    if terms.baseline_levels:
        levels = (f"{column} = {value_text(value)}" for column, value in terms.baseline_levels.items())
        remark = f"Baseline levels: {', '.join(levels)}. "
    no_effect = 1.0 if family.has_odds_ratios else 0.0
    return _Forest(lines, quantity.rstrip(","), family.has_odds_ratios, no_effect, remark)


def _of_effects(
    model: FittedModel, cut: Cut, along: Any, classes: list[int], options: dict[str, Any]
) -> _Forest:
    """Return the effects of some features. A heading names the feature, or with groups the comparison."""
    by = options["by"]
    contrast = options["contrast"]
    columns = _listed(along) or [name for name in model.encoder.spans if name != by]
    if options["values"] is not None and len(columns) > 1:
        raise InputError(message("{} needs a single feature in {}.", option("values"), option("along")))
    if len(columns) * len(classes) > MAX_LINES:
        raise InputError(
            message(f"A forest plot has at most {MAX_LINES} lines; choose with {{}}.", option("along"))
        )

    lines = []
    is_settled = True
    for column in columns:
        name = label(Feature.named(model.evidence, column).name)
        table = effects(model, cut, column, classes=classes, **options)
        is_settled &= "settled" not in table
        for position, record in enumerate(table.to_dict("records")):
            compared = label(value_text(record["value"]))
            if contrast is not None:
                compared += f" against {label(value_text(record['reference']))}"
            heading = name
            text = compared
            if by is not None:
                heading = f"{name}: {compared}"
                text = f"{label(by)} = {label(value_text(record[group_heading(by)]))}"
            if len(classes) > 1:
                heading += f", for {outcome_label(model, classes[position % len(classes)])}"
            lines.append(Line(heading, text, record["estimate"], record["lower"], record["upper"]))

    quantity = _AXIS_NAMES.get(contrast, "Adjusted probability")
    remark = (
        f"Effects on the probability of {outcome_label(model, classes[0])}. " if len(classes) == 1 else ""
    )
    if not is_settled:
        remark += f"{UNSETTLED} "
    is_ratio = contrast in ("ratio", "odds ratio")
    no_effect = None if contrast is None else float(is_ratio)
    return _Forest(lines, quantity, is_ratio, no_effect, remark)


def _listed(given: Any) -> list[Any]:
    """Return the user's list, which may be a single item or None."""
    if given is None:
        return []
    if isinstance(given, str) or not np.iterable(given):
        return [given]
    return list(given)


def _marks_explained(ax: "Axes", lines: list[Line]) -> str:
    low, high = ax.get_xlim()
    sentences = []
    if any(line.lower < low or line.upper > high for line in lines):
        sentences.append("An arrow marks an end beyond the axis.")
    if any(np.isnan(line.estimate) for line in lines):
        sentences.append("Open: the data fit a range of values equally well.")
    return " ".join(sentences)

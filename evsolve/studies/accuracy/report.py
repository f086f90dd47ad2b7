"""The summary tables and the HTML report of an error-reject study."""

from typing import TYPE_CHECKING

import pandas as pd

from evsolve.reports.page import Page
from evsolve.studies.accuracy.curves import DEFINITIONS, PLUG_IN
from evsolve.studies.accuracy.plots import curves_figure, differences_figure
from evsolve.studies.accuracy.repetition import IMPRECISION, LATENT
from evsolve.studies.accuracy.rivals import BUILT_IN

if TYPE_CHECKING:
    from evsolve.studies.accuracy.results import Study
_CURVES_CAPTION = (
    "Mean error-reject curves, with pointwise confidence bands. The right end rests on few rows; a curve "
    "that rises there means that the rule's most confident predictions are often wrong."
)
SETS_CAPTION = (
    f"Sets have the best expected utility at imprecision {IMPRECISION}, except those of interval dominance "
    "and conformal prediction. u65 and u80 are accuracies that count a right pair as 0.65 and 0.80."
)
_RULES = (
    "plug-in: the class of highest estimated probability, as in ordinary logistic regression.",
    "pessimistic: the class of highest belief.",
    "optimistic: the class of highest plausibility.",
    "pignistic: the class of highest pignistic probability.",
    "plausibility: the class of highest plausibility, after the plausibilities are scaled to sum to 1.",
)


def with_interval(frame: pd.DataFrame, name: str, spec: str) -> list[str]:
    """A column with its bounds, as "0.120 [0.110, 0.130]"."""
    rows = frame[[name, f"{name}_lower", f"{name}_upper"]].to_numpy()
    return [f"{mean:{spec}} [{lower:{spec}}, {upper:{spec}}]" for mean, lower, upper in rows]


def area_table(study: "Study", training_size: int) -> pd.DataFrame:
    """For reading. The plug-in rule is the same in both modes, so it appears once."""
    areas = study.areas[study.areas["training_size"] == training_size]
    areas = areas[~(areas["rule"].duplicated() & (areas["rule"] == PLUG_IN))]
    compared = areas["rule"] != PLUG_IN
    differences = pd.Series(with_interval(areas, "difference", "+z.4f"), areas.index)
    return pd.DataFrame(
        {
            "mode": areas["mode"].where(compared, ""),
            "rule": areas["rule"],
            "error, none rejected": areas["error_without_rejection"].map("{:.4f}".format),
            "area": with_interval(areas, "area", ".4f"),
            "area minus plug-in's": differences.where(compared, ""),
            "verdict": areas["verdict"].where(compared, ""),
        }
    )


def mode_table(study: "Study", training_size: int) -> pd.DataFrame:
    rows = study.mode_differences[study.mode_differences["training_size"] == training_size]
    differences = with_interval(rows, "difference", "+z.4f")
    return pd.DataFrame(
        {"rule": rows["rule"], "exact area minus normal": differences, "better mode": rows["better"]}
    )


def set_table(study: "Study", training_size: int) -> pd.DataFrame:
    rows = study.sets[study.sets["training_size"] == training_size]
    rows = rows[~(rows["rule"].duplicated() & (rows["rule"] == PLUG_IN))]
    shown = {"mode": rows["mode"].where(rows["rule"] != PLUG_IN, ""), "sets by": rows["rule"]}
    plain = {name: rows[name].map("{:.3f}".format) for name in ("coverage", "size", "u65")}
    return pd.DataFrame(shown | plain | {"u80": with_interval(rows, "u80", ".3f")})


def study_page(study: "Study", title: str) -> Page:
    page = Page(title).paragraph(study.description)
    for size in study.outcomes:
        page.callout(study.conclusion(size))
    page.paragraph(" ".join(DEFINITIONS))
    if study.notes:
        page.bullets(study.notes)
    for size in study.outcomes:
        page.heading(f"Training size {size:,}")
        page.figure(curves_figure(study, size), _CURVES_CAPTION)
        page.figure(
            differences_figure(study, size),
            "Paired differences in area. They can be clear where the bands above overlap, "
            "because all rules share the luck of each draw.",
        )
        page.table(area_table(study, size))
        page.heading("Sets of classes", 3).table(set_table(study, size), SETS_CAPTION)
        if len(study.mode_differences):
            page.heading("Exact against normal mode", 3).table(mode_table(study, size))
    page.heading("The rules").bullets(
        [*_RULES, *(f"{name}: {BUILT_IN[name]}." for name in study.settings["rivals"] if name in BUILT_IN)]
    )
    page.paragraph(
        "Each rule's highest value is its confidence. Ties, and values within Monte Carlo error of each "
        f"other, count as broken at random. The {LATENT} belief function (Denœux, 2019) is a comparator "
        "that uses only the fitted coefficients."
    )
    settings = study.settings
    page.heading("Settings").paragraph(
        f"Classes: {', '.join(map(str, settings['classes']))}. Solver: {settings['solver']}. "
        f"Tolerance: {settings['tol']:g}. Seed: {settings['random_state']}."
    )
    return page.paragraph(study.advice)

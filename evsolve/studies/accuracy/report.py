"""The summary tables and the HTML report of an error-reject study."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from evsolve.reports.page import Page, write_tables
from evsolve.studies.accuracy.curves import DEFINITIONS, PLUG_IN
from evsolve.studies.accuracy.plots import curves_figure, differences_figure
from evsolve.studies.accuracy.repetition import IMPRECISION, LATENT
from evsolve.studies.accuracy.reportable import Reportable
from evsolve.studies.accuracy.rivals import BUILT_IN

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
    """Format a column with its bounds, as in `0.120 [0.110, 0.130]`."""
    rows = frame[[name, f"{name}_lower", f"{name}_upper"]].to_numpy()
    return [f"{mean:{spec}} [{lower:{spec}}, {upper:{spec}}]" for mean, lower, upper in rows]


def _rows_to_show(table: pd.DataFrame, training_size: int) -> pd.DataFrame:
    """Return the rows of one training size. The plug-in rule is the same in both modes, so it comes once."""
    rows = table[table["training_size"] == training_size]
    repeats_plug_in = rows["rule"].duplicated() & (rows["rule"] == PLUG_IN)
    return rows[~repeats_plug_in]


def area_table(study: Reportable, training_size: int) -> pd.DataFrame:
    """Format each method's area, and its difference from the plug-in rule's, for reading."""
    areas = _rows_to_show(study.areas, training_size)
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


def mode_table(study: Reportable, training_size: int) -> pd.DataFrame:
    """Format the differences between exact and normal mode for reading."""
    rows = study.mode_differences[study.mode_differences["training_size"] == training_size]
    differences = with_interval(rows, "difference", "+z.4f")
    return pd.DataFrame(
        {"rule": rows["rule"], "exact area minus normal": differences, "better mode": rows["better"]}
    )


def set_table(study: Reportable, training_size: int) -> pd.DataFrame:
    """Format the scores of each way to choose sets of classes for reading."""
    rows = _rows_to_show(study.sets, training_size)
    return pd.DataFrame(
        {
            "mode": rows["mode"].where(rows["rule"] != PLUG_IN, ""),
            "sets by": rows["rule"],
            "coverage": rows["coverage"].map("{:.3f}".format),
            "size": rows["size"].map("{:.3f}".format),
            "u65": rows["u65"].map("{:.3f}".format),
            "u80": with_interval(rows, "u80", ".3f"),
        }
    )


def write_report(
    study: Reportable, folder: str | Path, title: str, wording: Callable[[str], str] = str
) -> Path:
    """Write the tables as CSV files and the HTML page, and return the page's path.

    The command line passes `for_command_line` as the `wording`, so that the advice names its options.
    """
    write_tables(folder, study.tables)
    page = Page(title).paragraph(study.description)
    for size in study.outcomes:
        page.callout(study.conclusion(size))
    page.paragraph(" ".join(DEFINITIONS))
    if study.notes:
        page.bullets(study.notes)
    for size in study.outcomes:
        _add_training_size(page, study, size)
    _add_rules(page, study)
    _add_settings(page, study)
    page.paragraph(wording(study.advice))
    return page.write(Path(folder) / "study.html")


def _add_training_size(page: Page, study: Reportable, size: int) -> None:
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


def _add_rules(page: Page, study: Reportable) -> None:
    rivals = [f"{name}: {BUILT_IN[name]}." for name in study.settings["rivals"] if name in BUILT_IN]
    page.heading("The rules").bullets([*_RULES, *rivals])
    page.paragraph(
        "Each rule's highest value is its confidence. Ties, and values within Monte Carlo error of each "
        f"other, count as broken at random. The {LATENT} belief function (Denœux, 2019) is a comparator "
        "that uses only the fitted coefficients."
    )


def _add_settings(page: Page, study: Reportable) -> None:
    settings = study.settings
    page.heading("Settings").paragraph(
        f"Classes: {', '.join(map(str, settings['classes']))}. Solver: {settings['solver']}. "
        f"Tolerance: {settings['tol']:g}. Seed: {settings['random_state']}."
    )

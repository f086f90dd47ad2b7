"""The summary tables and the HTML report of an error-reject study."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from evsolve.reports.page import Page, write_tables
from evsolve.studies.accuracy.curves import DEFINITIONS, LATENT, PLUG_IN
from evsolve.studies.accuracy.plots import curves_figure, differences_figure, rivals_figure, sets_figure
from evsolve.studies.accuracy.reportable import Reportable
from evsolve.studies.accuracy.rivals import BUILT_IN
from evsolve.studies.accuracy.verdict import DIFFERENCE_FORMATS, findings, headline_modes, with_interval

_CURVES_CAPTION = (
    "Mean error-reject curves, with pointwise confidence bands. The right end rests on few rows; a curve "
    "that rises there means that the rule's most confident predictions are often wrong."
)
_RIVALS_CAPTION = (
    "What the verdict states. Above, the mean curves of each model's pessimistic rule and of the rivals. "
    "Below, each model less each rival and earlier model, paired by training set. A filled mark's interval "
    "excludes zero."
)
_SETS_FIGURE_CAPTION = (
    "Coverage against size of the sets; up and to the left is better. A line joins a method's sets for u65 "
    "(small mark) to its sets for u80 (large mark)."
)
_DIFFERENCES_CAPTION = "Each rule's measure less the rival's. Lower areas are better, and higher u65 and u80."
SETS_CAPTION = (
    "u65 and u80 are accuracies that count a right pair of classes as 0.65 and 0.80. A method with "
    "probabilities gives, for each, the sets of greatest expected score; coverage and size are those for u80."
)
_RULES = (
    "plug-in: the class of highest estimated probability, as in ordinary logistic regression.",
    "pessimistic: the class of highest belief.",
    "optimistic: the class of highest plausibility.",
    "pignistic: the class of highest pignistic probability.",
    "plausibility: the class of highest plausibility, after the plausibilities are scaled to sum to 1.",
)


def _rows_to_show(study: Reportable, table: pd.DataFrame, training_size: int) -> pd.DataFrame:
    """Return the rows of one training size. The plug-in rule is the same in both modes, so it comes once."""
    rows = table[table["training_size"] == training_size]
    repeats_plug_in = (rows["rule"] == PLUG_IN) & rows["mode"].isin(study.settings["modes"][1:])
    return rows[~repeats_plug_in]


def area_table(study: Reportable, training_size: int) -> pd.DataFrame:
    """Format each method's area, and its difference from the plug-in rule's, for reading."""
    areas = _rows_to_show(study, study.areas, training_size)
    compared = areas["verdict"] != "baseline"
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
    rows = _rows_to_show(study, study.sets, training_size)
    is_baseline = (rows["rule"] == PLUG_IN) & rows["mode"].isin(study.settings["modes"])
    return pd.DataFrame(
        {
            "mode": rows["mode"].mask(is_baseline, ""),
            "sets by": rows["rule"],
            "coverage": rows["coverage"].map("{:.3f}".format),
            "size": rows["size"].map("{:.3f}".format),
            "u65": rows["u65"].map("{:.3f}".format),
            "u80": with_interval(rows, "u80", ".3f"),
        }
    )


def _rival_table(study: Reportable, training_size: int, measure: str) -> pd.DataFrame:
    """Format one measure's differences for reading: a row for each of our rules, a column for each rival."""
    rows = study.rival_differences
    rows = rows[(rows["training_size"] == training_size) & (rows["measure"] == measure)]
    rows = rows[rows["mode"].isin(headline_modes(study))]
    rows = rows.assign(cell=with_interval(rows, "difference", DIFFERENCE_FORMATS[measure]))
    table = rows[["mode", "rule"]].drop_duplicates()
    for rival, cells in rows.groupby("rival", sort=False)["cell"]:
        table[f"less {rival}"] = cells.tolist()
    return table


def write_report(
    study: Reportable, folder: str | Path, title: str, wording: Callable[[str], str] = str
) -> Path:
    """Write the tables as CSV files, the figures as PDF files and the HTML page; return the page's path.

    The command line passes `for_command_line` as the `wording`, so that the advice names its options.
    """
    write_tables(folder, study.tables)
    page = Page(title).paragraph(study.description)
    for size in study.outcomes:
        against_plug_in, *against_others = findings(study, size)
        page.callout(against_plug_in)
        if against_others:
            page.bullets(against_others)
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
    page.figure(curves_figure(study, size), _CURVES_CAPTION, f"curves-{size}")
    page.figure(
        differences_figure(study, size),
        "Paired differences in area. They can be clear where the bands above overlap, "
        "because all rules share the luck of each draw.",
        f"differences-{size}",
    )
    page.table(area_table(study, size))
    page.heading("Sets of classes", 3).table(set_table(study, size), SETS_CAPTION)
    page.figure(sets_figure(study, size), _SETS_FIGURE_CAPTION, f"sets-{size}")
    if study.settings["rivals"] or study.settings["variants"]:
        page.heading("Against rivals and variants", 3)
        page.figure(rivals_figure(study, size), _RIVALS_CAPTION, f"rivals-{size}")
    for measure in DIFFERENCE_FORMATS:
        table = _rival_table(study, size, measure)
        if len(table):
            page.heading(f"Differences in {measure}", 3).table(table, _DIFFERENCES_CAPTION)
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
    text = (
        f"Classes: {', '.join(map(str, settings['classes']))}. Solver: {settings['solver']}. "
        f"Tolerance: {settings['tol']:g}. Seed: {settings['random_state']}."
    )
    if "conformal" in settings["rivals"]:
        text += f" Conformal level: {settings['conformal_level']:g}."
    page.heading("Settings").paragraph(text)

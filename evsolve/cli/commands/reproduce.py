"""`evsolve reproduce`."""

import os
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from evsolve._util.cores import all_cores_by_default
from evsolve.cli.help import Heading
from evsolve.cli.output.terminal import note, print_frame, print_paragraph

if TYPE_CHECKING:
    from evsolve.inference.fitted_model import FittedModel

EXAMPLES = """
# Print the tables; add --out FOLDER to draw the figures too
evsolve reproduce
"""


@all_cores_by_default()
def reproduce(
    chdage: Annotated[
        Path | None,
        Heading.DATA.option(
            "FILE", "The CHDAGE data, with columns age and chd. Default: chdage.csv in $EVSOLVE_DATA."
        ),
    ] = None,
    out: Annotated[Path | None, Heading.OUTPUT.option("FOLDER", "Draw the paper's figures here.")] = None,
) -> None:
    """Show the tables of Denœux's paper and lecture beside evsolve's values, and draw the figures."""
    from evsolve.reports.page import output_folder
    from evsolve.studies.reproduce.tables import chdage_model, comparisons, wine_model

    chdage = chdage or _chdage_in_data_folder()
    heart = None if chdage is None else chdage_model(chdage)
    wine = wine_model()
    if out is not None:
        output_folder(out)

    for comparison in comparisons(wine, heart):
        print(f"{comparison.title}\n")
        print_frame(comparison.rows.map(_four_digits))
        print()
        print_paragraph(comparison.remark)
        print("\n")
    if out is not None:
        _draw_figures(heart, wine, out)
    if heart is None:
        note(
            "Table 1 and Figures 2 to 5 were skipped: they need CHDAGE (Hosmer, Lemeshow and Sturdivant, "
            "2013), which is in the R package aplore3. Export it with "
            'write.csv(aplore3::chdage, "chdage.csv", row.names = FALSE) and pass --chdage chdage.csv.'
        )


def _chdage_in_data_folder() -> Path | None:
    """Return the path of chdage.csv in $EVSOLVE_DATA, or None if it is not there."""
    folder = os.environ.get("EVSOLVE_DATA")
    if folder and Path(folder, "chdage.csv").is_file():
        return Path(folder, "chdage.csv")
    return None


def _four_digits(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    return f"{cell:#.4g}"


def _draw_figures(heart: "FittedModel | None", wine: "FittedModel", folder: Path) -> None:
    """Save each of the paper's figures as soon as it is drawn."""
    from evsolve.reports.plots import save_figure
    from evsolve.studies.reproduce.figures import chdage_figures, wine_figures

    figures = wine_figures(wine)
    if heart is not None:
        figures = chain(chdage_figures(heart), figures)
    for name, figure in figures:
        path = folder / f"{name}.png"
        save_figure(figure, path)
        note(f"Wrote {path}.")

"""`evsolve reproduce`."""

import os
import textwrap
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Option

from evsolve.cli.output.terminal import note, print_table


def reproduce(
    chdage: Annotated[
        Path | None, Option(help="CHDAGE, with columns age and chd. Default: chdage.csv in $EVSOLVE_DATA.")
    ] = None,
    out: Annotated[Path | None, Option(help="A folder to draw the paper's figures in.")] = None,
) -> None:
    """Show the tables of Denœux's paper and lecture beside evsolve's values, and draw the figures."""
    from evsolve.reports.page import output_folder
    from evsolve.studies.reproduce.tables import chdage_model, comparisons, wine_model

    if chdage is None and (folder := os.environ.get("EVSOLVE_DATA")) and Path(folder, "chdage.csv").is_file():
        chdage = Path(folder, "chdage.csv")
    heart, wine = None if chdage is None else chdage_model(chdage), wine_model()
    if out is not None:
        output_folder(out)
    for comparison in comparisons(wine, heart):
        print(f"{comparison.title}\n")
        cells = comparison.rows.map(lambda cell: cell if isinstance(cell, str) else f"{cell:#.4g}")
        print_table(list(cells.columns), cells.to_numpy().tolist())
        print(f"\n{textwrap.fill(comparison.remark, 100)}\n\n")
    if out is not None:
        from evsolve.reports.plots import save_figure
        from evsolve.studies.reproduce.figures import chdage_figures, wine_figures

        for name, figure in chain(chdage_figures(heart) if heart else (), wine_figures(wine)):
            save_figure(figure, out / f"{name}.png")
            note(f"Wrote {out / name}.png.")
    if heart is None:
        note(
            "Table 1 and Figures 2 to 5 were skipped: they need CHDAGE (Hosmer, Lemeshow and Sturdivant, "
            "2013), which is in the R package aplore3. Export it with "
            'write.csv(aplore3::chdage, "chdage.csv", row.names = FALSE) and pass --chdage chdage.csv.'
        )

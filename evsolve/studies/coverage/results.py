"""The result of a coverage study, as tables and as a report."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from evsolve.inference.profiles.cut import Cut
from evsolve.reports.page import Page, write_tables
from evsolve.reports.style import GREY, MARKERS, colour, new_figure
from evsolve.studies.accuracy.curves import Interval
from evsolve.studies.accuracy.verdict import with_interval
from evsolve.studies.coverage.simulation import INTERVAL

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TABLES = ("summary", "repetitions")
DEFINITION = (
    "Coverage is the share of test rows and classes whose true probability lies in the interval, with its "
    "95% interval. Normal mode is measured only on the training sets for which it exists."
)


@dataclass(frozen=True, eq=False, repr=False)
class Coverage:
    """How often a model's intervals held the true probabilities, as `evsolve.coverage` returns it.

    Attributes
    ----------
    repetitions : pandas.DataFrame
        The coverage and the mean width for each simulated training set, mode and kind of interval.
    description : str
        What was simulated, and from which model.
    resumed : int
        The number of draws of rows that were read from checkpoints. Each makes five training sets.
    level : float or None
        The confidence level of the probability intervals. None where the weights are not counts.
    possibility : float
        The possibility at which the probability intervals are cut.
    """

    repetitions: pd.DataFrame
    description: str
    resumed: int
    level: float | None
    possibility: float

    def __repr__(self) -> str:
        table = self.readable().to_string(index=False)
        return f"{table}\nProbability intervals are at {self._cut}."

    @property
    def _cut(self) -> Cut:
        return Cut(self.possibility, self.level)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The means of `repetitions` for each training size, mode and kind of interval.

        `available` is the share of training sets for which the mode exists, and `separated` the share
        that are separated.
        """
        groups = self.repetitions.groupby(["training_size", "mode", "interval"], sort=False)
        records = []
        for (size, mode, kind), rows in groups:
            coverage = _mean_coverage(rows)
            records.append(
                {
                    "training_size": size,
                    "mode": mode,
                    "interval": kind,
                    "coverage": coverage.mean,
                    "coverage_lower": coverage.lower,
                    "coverage_upper": coverage.upper,
                    "width": rows["width"].mean(),
                    "available": rows["coverage"].notna().mean(),
                    "separated": rows["separated"].mean(),
                }
            )
        return with_cut(pd.DataFrame(records), self._cut)

    def readable(self) -> pd.DataFrame:
        """Format the summary for reading.

        Returns
        -------
        pandas.DataFrame
            The rows of `summary`, with the results as rounded text.
        """
        rows = self.summary
        return pd.DataFrame(
            {
                "interval": rows["interval"],
                "mode": rows["mode"],
                "rows": rows["training_size"],
                "coverage": with_interval(rows, "coverage", ".3f"),
                "mean width": rows["width"].map("{:.3f}".format),
                "available": rows["available"].map("{:.0%}".format),
                "separated": rows["separated"].map("{:.0%}".format),
            }
        )

    def write(self, folder: str | Path, title: str = "Coverage") -> Path:
        """Write the tables as CSV files, an HTML report, and its figure as a PDF file.

        Parameters
        ----------
        folder : str or pathlib.Path
            Where to write. It is created if need be.
        title : str, default "Coverage"
            The report's title.

        Returns
        -------
        pathlib.Path
            The path of the report, `coverage.html`.
        """
        write_tables(folder, {name: getattr(self, name) for name in TABLES})
        page = Page(title).paragraph(self.description)
        page.table(self.readable(), DEFINITION)
        page.figure(_figure(self.summary, self._cut), name="coverage")
        return page.write(Path(folder) / "coverage.html")


def with_cut(table: pd.DataFrame, cut: Cut) -> pd.DataFrame:
    """Add `level` and `possibility`, which are empty for [belief, plausibility]: it has neither."""
    has_cut = table["interval"] == INTERVAL
    level = np.nan if cut.level is None else cut.level
    return table.assign(
        level=np.where(has_cut, level, np.nan), possibility=np.where(has_cut, cut.possibility, np.nan)
    )


def _mean_coverage(rows: pd.DataFrame) -> Interval:
    """Return the mean coverage with its interval.

    Training sets that share their rows are not independent, so the unit is the draw of rows. The draws may
    differ in how many of their sets have a value, which makes the mean a ratio: its linearised residuals
    give the interval.
    """
    mean = rows["coverage"].mean()
    by_draw = rows.groupby("draw")["coverage"].agg(["sum", "count"])
    sets_per_draw = max(by_draw["count"].mean(), 1e-9)  # zero if the mode never exists
    residuals = (by_draw["sum"] - mean * by_draw["count"]) / sets_per_draw
    return Interval.of(mean + residuals.to_numpy(), limits=(0.0, 1.0))


def _figure(summary: pd.DataFrame, cut: Cut) -> "Figure":
    """Plot the coverage and the width against the training size."""
    figure, axes = new_figure(1, 2, (10, 4))
    for position, (key, rows) in enumerate(summary.groupby(["interval", "mode"], sort=False)):
        look = {"color": colour(position), "marker": MARKERS[position], "label": ", ".join(key)}
        for ax, name in zip(axes, ("coverage", "width"), strict=True):
            ax.plot(rows["training_size"], rows[name], **look)
            ax.set(xlabel="training rows", ylabel=name, xscale="log")
    if cut.level is not None:
        axes[0].axhline(cut.level, color=GREY, linestyle=":", label=cut.label)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure

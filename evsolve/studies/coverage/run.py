"""Take a fitted model as the truth, and measure how often and how narrowly its intervals are right."""

import os
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve._util.checks import checked_choice, checked_count
from evsolve.errors import InputError, SeparationError
from evsolve.inference.fitted_model import fitted_model
from evsolve.inference.profiles.cut import Cut, weights_are_counts
from evsolve.reports.page import Page, write_tables
from evsolve.reports.style import GREY, MARKERS, colour, new_figure
from evsolve.solvers.registry import MODES
from evsolve.studies.accuracy import plan
from evsolve.studies.accuracy.curves import Interval
from evsolve.studies.accuracy.report import with_interval
from evsolve.studies.coverage.simulation import BELIEF, INTERVAL, LABELLINGS, Coverages, Simulation
from evsolve.studies.jobs.checkpoints import Checkpoints
from evsolve.studies.jobs.repetitions import Job, Progress

TABLES = ("summary", "repetitions")
_LARGEST_DEFAULT, _MOST_TESTED = 10_000, 100_000
DEFINITION = (
    "Coverage is the share of test rows and classes whose true probability lies in the interval, with its "
    "95% interval. Normal mode is measured only on the training sets for which it exists."
)
_SAMPLING_WEIGHTS = (
    "The weights are not whole numbers, so they do not count observations, and no level is given. Each "
    "simulated set is a simple random sample of the population that they describe, so its coverage is not "
    "that of the weighted fit's own intervals."
)


@dataclass(frozen=True, eq=False, repr=False)
class Coverage:
    """`repetitions` has a row for each training set, mode and kind of interval; `summary` has their means."""

    repetitions: pd.DataFrame
    description: str
    resumed: int  # draws of rows read from checkpoints
    level: float | None  # of the probability intervals; None where the weights are not counts
    possibility: float

    def __repr__(self) -> str:
        table = self.readable().to_string(index=False)
        return f"{table}\nProbability intervals are at {Cut(self.possibility, self.level)}."

    @cached_property
    def summary(self) -> pd.DataFrame:
        records = []
        for key, rows in self.repetitions.groupby(["training_size", "mode", "interval"], sort=False):
            shares = {"available": rows["coverage"].notna().mean(), "separated": rows["separated"].mean()}
            records.append((*key, *_ratio(rows, "coverage"), rows["width"].mean(), *shares.values()))
        names = "training_size mode interval coverage coverage_lower coverage_upper width available separated"
        return _with_cut(pd.DataFrame(records, columns=names.split()), Cut(self.possibility, self.level))

    def readable(self) -> pd.DataFrame:
        rows = self.summary
        shares = {name: rows[name].map("{:.0%}".format) for name in ("available", "separated")}
        shown = {
            "coverage": with_interval(rows, "coverage", ".3f"),
            "mean width": rows["width"].map("{:.3f}".format),
        }
        return (
            rows[["interval", "mode", "training_size"]]
            .rename(columns={"training_size": "rows"})
            .assign(**shown, **shares)
        )

    def write(self, folder: str | Path, title: str = "Coverage") -> Path:
        """Write the tables as CSV files and an HTML report, whose path is returned."""
        write_tables(folder, {name: getattr(self, name) for name in TABLES})
        figure, axes = new_figure(1, 2, (10, 4))
        for at, (key, rows) in enumerate(self.summary.groupby(["interval", "mode"], sort=False)):
            for ax, name in zip(axes, ("coverage", "width"), strict=True):
                ax.plot(
                    rows["training_size"],
                    rows[name],
                    color=colour(at),
                    marker=MARKERS[at],
                    label=", ".join(key),
                )
                ax.set(xlabel="training rows", ylabel=name, xscale="log")
        if self.level is not None:
            label = Cut(self.possibility, self.level).label
            axes[0].axhline(self.level, color=GREY, linestyle=":", label=label)
        figure.legend(
            *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
        )
        page = Page(title).paragraph(self.description).table(self.readable(), DEFINITION).figure(figure)
        return page.write(Path(folder) / "coverage.html")


def _with_cut(table: pd.DataFrame, cut: Cut) -> pd.DataFrame:
    """Add `level` and `possibility`, which are empty for [belief, plausibility]: it has neither."""
    has_cut = table["interval"] == INTERVAL
    level = np.nan if cut.level is None else cut.level
    return table.assign(
        level=np.where(has_cut, level, np.nan), possibility=np.where(has_cut, cut.possibility, np.nan)
    )


def _ratio(rows: pd.DataFrame, name: str) -> tuple[Floats, ...]:
    """The mean and its interval. Training sets that share their rows are not independent, so draws count."""
    mean, by_draw = rows[name].mean(), rows.groupby("draw")[name].agg(["sum", "count"])
    scatter = (by_draw["sum"] - mean * by_draw["count"]) / max(by_draw["count"].mean(), 1e-9)
    return Interval.of(mean + scatter.to_numpy(), (0.0, 1.0))


def coverage(
    model: Any,
    X: Any = None,
    *,
    training_sizes: Any = None,
    repetitions: int = 100,
    test_rows: int = 10,
    mode: str = "both",
    level: float | None = None,
    possibility: float | None = None,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Coverage:
    """Simulate training sets from a fitted model, fit each with its options, and check the intervals.

    Parameters
    ----------
    model : the truth. Training rows are drawn from its own, with replacement.
    X, test_rows : the rows to test at, by default the model's, and how many to draw for each training set.
    training_sizes : by default the model's own number of observations, up to 10,000. Under weights that
        are not counts, that is its number of rows.
    repetitions : training sets of each size, rounded up to a multiple of 5.
    mode : "exact", "normal" or "both".
    level, possibility : the cut of the probability intervals, as for `probability_interval`.
    n_jobs, scheduler, checkpoints, progress : as for `study`.
    """
    truth = fitted_model(model)
    modes = [each for each in MODES if checked_choice("mode", mode, (*MODES, "both")) in (each, "both")]
    if truth.fixed_fit("Coverage").separation is not None:
        raise SeparationError(
            f"{truth.separation}, so no one model is the truth; use soft targets or an l2 penalty."
        )
    if mode == "normal" and not truth.fit.likelihood.smooth:
        raise InputError("An l1 penalty has no Hessian, so normal mode cannot take it; use exact mode.")
    table, prior = truth.evidence.training, truth.evidence.prior
    features, weights = table.features, table.weights
    if X is not None:
        weights = np.ones(len(features := truth.encode(X)))
    counted = weights_are_counts(truth.evidence)
    observations = round(table.weights.sum()) if counted else len(np.unique(truth.evidence.source))
    own_size = min(observations, _LARGEST_DEFAULT)
    sizes = plan.checked_sizes(own_size if training_sizes is None else training_sizes, plan.MAX_DRAWN + 1)
    count = max(-(-checked_count("repetitions", repetitions, 2, plan.MAX_FITS) // LABELLINGS), 2)
    tested = checked_count("test_rows", test_rows, most=_MOST_TESTED)
    cut = Cut.of(level, possibility).given(truth.evidence)
    simulation = Simulation(truth.predictor, tuple(modes), features, weights, tested, cut)

    model_parts = (
        table.features,
        table.codes,
        table.weights,
        table.smoothing,
        table.family.name,
        table.n_classes,
        prior,
    )
    settings = truth.settings._replace(n_jobs=None)
    parts = "coverage", model_parts, settings, features, modes, tested, cut.possibility
    job = Job(
        Checkpoints.of(None if checkpoints is None else Path(checkpoints), *parts),
        n_jobs,
        scheduler,
        progress,
    )
    outcomes, resumed = job.complete(simulation.run, Coverages, sizes, count)
    records = [
        (
            size,
            draw,
            labelling + 1,
            name,
            kind,
            found.held[at],
            found.width[at],
            bool(found.separated[labelling]),
        )
        for size in sizes
        for draw, found in enumerate(outcomes[size], 1)
        for labelling, (place, name), (which, kind) in product(
            range(LABELLINGS), enumerate(modes), enumerate([BELIEF, INTERVAL])
        )
        for at in [(labelling, place, which)]
    ]
    names = ["training_size", "draw", "labelling", "mode", "interval", "coverage", "width", "separated"]
    description = (
        f"{count * LABELLINGS:,} simulated training sets of each size, each tested at {tested:,} rows, "
        f"with probability intervals at {cut}. The truth: {truth.description}"
    )
    if not counted:
        description += f" {_SAMPLING_WEIGHTS}"
    found_table = _with_cut(pd.DataFrame(records, columns=names), cut)
    return Coverage(found_table, description, resumed, cut.level, cut.possibility)

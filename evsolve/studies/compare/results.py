"""The result of a comparison of solvers."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from evsolve.reports.compare_plots import middle_tolerance
from evsolve.studies.compare.cautions import about_clocks
from evsolve.studies.compare.report import write_report
from evsolve.studies.compare.scores import summarise


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each solver's times and errors on the same problems, as `evsolve.compare` returns them.

    An instance is one model with its rows. It poses three kinds of problem: "fit", "exact" and "normal".

    Attributes
    ----------
    trials : pandas.DataFrame
        One row for each problem, solver and setting, with the solve's wall and CPU time, status and error.
    problems : pandas.DataFrame
        One row for each problem, with certified bounds on its answer.
    environment : dict of str to str
        The machine, and the versions of the packages.
    notes : list of str
        What was left out or skipped, what went wrong, and which solvers had a presolve.
    time_limit : float
        The seconds after which a solve was stopped. Each failure is charged this time.
    instances : dict of str to str
        A description of each instance's data, model and settings, by name.
    """

    trials: pd.DataFrame
    problems: pd.DataFrame
    environment: dict[str, str]
    notes: list[str]
    time_limit: float
    instances: dict[str, str]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Successes, mean times and worst errors for each instance, kind of problem, solver and setting."""
        return summarise(self.trials, self.time_limit, ["instance"])

    @cached_property
    def overall(self) -> pd.DataFrame:
        """Successes, mean times and worst errors as in `summary`, with the instances taken together."""
        return summarise(self.trials, self.time_limit)

    @property
    def clocks(self) -> str:
        """Whether wall and CPU times agree at the middle tolerance, or put the ranking in doubt."""
        return about_clocks(self.overall, middle_tolerance(self))

    def write(self, folder: str | Path) -> Path:
        """Write the tables as CSV files, an HTML report, and its figures as PDF files.

        Parameters
        ----------
        folder : str or pathlib.Path
            Where to write. It is created if need be.

        Returns
        -------
        pathlib.Path
            The path of the report, `report.html`.
        """
        return write_report(self, folder)

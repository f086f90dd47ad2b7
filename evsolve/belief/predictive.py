"""The mass functions that a model predicts, with the record of how they were computed."""

import textwrap
from typing import TYPE_CHECKING

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.belief.batch import Batch
from evsolve.belief.labels import Labels
from evsolve.belief.masses import MassFunctions
from evsolve.belief.storage import ClassSummary, TableSource

if TYPE_CHECKING:
    import pandas as pd


class PredictiveBelief(MassFunctions):
    """Predicted mass functions. The parts are taken as they are, with no check and no copy.

    `tables` is the dense tables, a function from row positions to their tables (which must be picklable
    for the result to be), or None above `MAX_FULL_CLASSES`. `solver_counts` says how many problems each
    solver solved in the call that made the batch; a selection of rows keeps that call's counts.
    """

    def __init__(
        self,
        *,
        classes: Labels,
        summary: ClassSummary,
        summary_stderr: ClassSummary,
        tables: TableSource,
        plug_in: Floats,
        plug_in_unique: Bools,
        draws: Ints,
        solver_counts: dict[str, int],
        separated: bool = False,
        index: "pd.Index | None" = None,
    ) -> None:
        Batch.__init__(self, classes, summary, summary_stderr, tables, index)
        self._plug_in = plug_in
        self._plug_in_unique = plug_in_unique
        self._draws = draws
        self.solver_counts = solver_counts
        self.separated = separated

    @property
    def plug_in(self) -> Floats:
        """(rows, K) class probabilities at the most plausible parameters."""
        return self._shaped(self._plug_in)

    @property
    def plug_in_unique(self) -> Bools:
        """(rows,) False where the data leave `plug_in` open, so that it is that of the soft-target fit."""
        return self._shaped(self._plug_in_unique)

    @property
    def draws(self) -> Ints:
        """(rows,) the number of points behind each row's masses."""
        return self._shaped(self._draws)

    def __repr__(self) -> str:
        remark = undecided_remark(self.separated, int((~self._plug_in_unique).sum()), len(self))
        return "\n".join([super().__repr__(), *textwrap.wrap(remark, 100)])

    def _permute(self, positions: Ints) -> None:
        super()._permute(positions)
        self._plug_in = self._plug_in[:, positions]

    def _preference(self) -> Floats:
        return self._plug_in

    def _keep(self, positions: Ints) -> None:
        super()._keep(positions)
        self._plug_in = self._plug_in[positions]
        self._plug_in_unique = self._plug_in_unique[positions]
        self._draws = self._draws[positions]

    def _probabilities(self, rule: str) -> Floats:
        return self._plug_in if rule == "plug-in" else super()._probabilities(rule)


def undecided_remark(separated: bool, undecided: int, n_rows: int) -> str:
    """What a reader must know of rows without a unique plug-in probability; empty if there is nothing."""
    share = f"{undecided:,} of {n_rows:,} row{'s' * (n_rows != 1)} undecided"
    stand_in = ", with the soft-target fit's plug-in probabilities" if undecided else ""
    if separated:
        return (
            f"The training data are separated, which leaves {share}{stand_in}. "
            "Soft targets or an l2 penalty sharpen the masses."
        )
    return (
        f"Rows outside the span of the training rows leave {share}{stand_in}. An l2 penalty sharpens them."
        if undecided
        else ""
    )

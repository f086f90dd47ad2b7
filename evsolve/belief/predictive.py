"""The mass functions that a model predicts, with the record of how they were computed."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.belief.masses import MassFunctions


class PredictiveBelief(MassFunctions):
    """Predicted mass functions.

    `solver_counts` says how many problems each solver solved in the call that made the batch; a selection of
    rows keeps that call's counts. `separated` says whether the training data are.
    """

    solver_counts: dict[str, int]
    separated = False
    _plug_in: Floats
    _plug_in_unique: Bools
    _draws: Ints

    @classmethod
    def of(cls, masses: MassFunctions, plug_in: Floats, unique: Bools, draws: Ints) -> Self:
        belief = cls.like(masses)
        belief._plug_in, belief._plug_in_unique, belief._draws = plug_in, unique, draws
        belief.solver_counts = {}
        return belief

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

    def _remark(self) -> str:
        return undecided_remark(self.separated, int((~self._plug_in_unique).sum()), len(self))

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

    def _join(self, parts: Sequence[Any]) -> None:
        super()._join(parts)
        for name in "_plug_in", "_plug_in_unique", "_draws":
            setattr(self, name, np.concatenate([getattr(part, name) for part in parts]))
        self.solver_counts = dict(sum((Counter(part.solver_counts) for part in parts), Counter[str]()))
        self.separated = any(part.separated for part in parts)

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
    outside = f"Rows outside the span of the training rows leave {share}{stand_in}."
    return f"{outside} An l2 penalty sharpens them." if undecided else ""

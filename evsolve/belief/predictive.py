"""The mass functions that a model predicts, with the record of how they were computed."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.belief.display import counted_rows
from evsolve.belief.masses import MassFunctions


class PredictiveBelief(MassFunctions):
    """The mass functions that a model predicts: the result of `predict_belief`.

    It has all the methods of `MassFunctions`. The gap between a class's belief and its plausibility shows
    how little the training data say about that row.

    Attributes
    ----------
    solver_counts : dict
        How many problems each solver solved in the call that made the batch. A selection of rows keeps
        the counts of that call.
    separated : bool
        Whether the training data are separated, so that no finite coefficients maximise the likelihood.
    """

    solver_counts: dict[str, int]
    separated = False
    _plug_in: Floats
    _plug_in_unique: Bools
    _draws: Ints

    @classmethod
    def of(cls, masses: MassFunctions, plug_in: Floats, unique: Bools, draws: Ints) -> Self:
        """Add to mass functions what a model knows of each row. Nothing is checked.

        Parameters
        ----------
        masses : MassFunctions
            The predicted masses.
        plug_in : ndarray of shape (n_rows, n_classes)
            The class probabilities at the fitted coefficients.
        unique : ndarray of bool, of shape (n_rows,)
            Whether the data determine those probabilities.
        draws : ndarray of shape (n_rows,)
            The number of points over which each row's masses were averaged.

        Returns
        -------
        PredictiveBelief
            A batch that shares these arrays.
        """
        belief = cls.like(masses)
        belief._plug_in = plug_in
        belief._plug_in_unique = unique
        belief._draws = draws
        belief.solver_counts = {}
        return belief

    @property
    def plug_in(self) -> Floats:
        """The class probabilities at the fitted coefficients: shape (n_rows, n_classes)."""
        return self._shaped(self._plug_in)

    @property
    def plug_in_unique(self) -> Bools:
        """Whether the data determine each row's `plug_in`. If not, it comes from a fit to soft targets."""
        return self._shaped(self._plug_in_unique)

    @property
    def draws(self) -> Ints:
        """The number of points over which each row's masses were averaged: shape (n_rows,)."""
        return self._shaped(self._draws)

    def _remark(self) -> str:
        undecided = int(np.count_nonzero(~self._plug_in_unique))
        return undecided_remark(self.separated, undecided, len(self))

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
        self._plug_in = np.concatenate([part._plug_in for part in parts])
        self._plug_in_unique = np.concatenate([part._plug_in_unique for part in parts])
        self._draws = np.concatenate([part._draws for part in parts])
        self.separated = any(part.separated for part in parts)

        solver_counts = Counter[str]()
        for part in parts:
            solver_counts += Counter(part.solver_counts)
        self.solver_counts = dict(solver_counts)

    def _probabilities(self, rule: str) -> Floats:
        if rule == "plug-in":
            return self._plug_in
        return super()._probabilities(rule)


def undecided_remark(separated: bool, undecided: int, n_rows: int) -> str:
    """Return a note on separation and on rows without unique plug-in probabilities, or "" for neither."""
    outcome = f"{undecided:,} of {counted_rows(n_rows)} undecided"
    if undecided:
        outcome += ", with the soft-target fit's plug-in probabilities"
    if separated:
        return (
            f"The training data are separated, which leaves {outcome}. "
            "Soft targets or an l2 penalty sharpen the masses."
        )
    if undecided:
        return f"Rows outside the span of the training rows leave {outcome}. An l2 penalty sharpens them."
    return ""

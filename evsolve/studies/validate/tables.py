"""Gaps as labelled tables: by set, by row, by quantity, and the decisions that they change."""

from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats, Ints
from evsolve.belief import MassFunctions
from evsolve.belief.labels import Labels, set_name
from evsolve.belief.subsets import members, singletons
from evsolve.studies.validate.gaps import Gaps

MARGIN = 4  # standard errors: more than usual, because the largest of many noisy gaps is looked at
RULES = ("pessimistic", "optimistic", "pignistic", "interval dominance")
QUANTITIES = (
    "mass of a set",
    "belief of a class",
    "plausibility of a class",
    "belief or plausibility of a set",
)


class Findings:
    """Gathers batches of gaps: a few numbers for every row, and every set for the `most` worst rows only."""

    def __init__(self, labels: pd.Index, classes: Labels, most: int, by_class: bool) -> None:
        """`by_class` says that the other side knows only single classes."""
        self._labels, self._classes, self._most, self._by_class = labels, classes, most, by_class
        self._rows: list[pd.DataFrame] = []
        self._decisions: list[pd.DataFrame] = []
        self._largest: list[Floats] = []
        self._worst: tuple[Ints, Gaps] | None = None
        self.bounds = 0.0, 0.0  # on the largest gap

    def add(self, positions: Ints, gaps: Gaps) -> None:
        labels, (lower, upper) = self._labels[positions], gap_bounds(gaps)
        self.bounds = max(self.bounds[0], float(lower.max())), max(self.bounds[1], float(upper.max()))
        self._rows.append(by_row(gaps, labels, self._classes))
        self._decisions.append(changed_decisions(gaps, labels, self._classes, self._by_class))
        self._largest.append(largest_by_quantity(gaps, len(self._classes)))
        if self._worst is not None:
            positions, gaps = np.concatenate([self._worst[0], positions]), joined([self._worst[1], gaps])
        kept = np.sort(np.argsort(-np.abs(gaps.gap).max(axis=(1, 2)), kind="stable")[: self._most])
        self._worst = positions[kept], Gaps(*(table[kept] for table in gaps))

    def tables(self) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """By quantity; by row, the worst first; by set; and the decisions that change."""
        assert self._worst is not None
        positions, gaps = self._worst
        quantities = by_quantity(np.concatenate(self._largest), self._labels)
        sets = by_set(gaps, self._labels[positions], self._classes)
        if self._by_class:
            quantities = quantities[1:3].reset_index(drop=True)
            sets = sets[sets["size"] == 1].reset_index(drop=True)
        return (
            quantities,
            pd.concat(self._rows).sort_values("gap", ascending=False, kind="stable", ignore_index=True),
            sets,
            pd.concat([part for part in self._decisions if len(part)] or self._decisions, ignore_index=True),
        )


def joined(parts: list[Gaps]) -> Gaps:
    return Gaps(*map(np.concatenate, zip(*parts, strict=True)))


def gap_bounds(gaps: Gaps) -> tuple[Floats, Floats]:
    """(rows,): between these lies each row's largest gap in any mass, belief or plausibility."""
    size, margin = np.abs(gaps.gap), MARGIN * gaps.gap_stderr
    return (size - margin).max(axis=(1, 2), initial=0.0), (size + margin).max(axis=(1, 2))


def _set_names(classes: Labels) -> np.ndarray:
    return np.array([set_name(classes[held]) for held in members(len(classes))], dtype=object)


def by_set(gaps: Gaps, labels: pd.Index, classes: Labels) -> pd.DataFrame:
    """One row for each row and non-empty set. A gap is the other value less the exact one."""
    names = _set_names(classes)[1:]
    columns: dict[str, Any] = {"row": labels.repeat(len(names)), "set": np.tile(names, len(labels))}
    columns["size"] = np.tile(members(len(classes)).sum(axis=1)[1:], len(labels))

    def three(table: Floats, complement: bool) -> list[Floats]:
        opposite = table[:, 1, ::-1]  # Pl(A) = 1 - Bel(not A)
        return [table[:, 0], table[:, 1], 1 - opposite if complement else opposite]

    parts = zip(three(gaps.exact, True), three(gaps.other, True), three(gaps.gap_stderr, False), strict=True)
    for quantity, (exact, other, stderr) in zip(("mass", "belief", "plausibility"), parts, strict=True):
        for name, values in ("exact", exact), ("other", other), ("gap", other - exact), ("stderr", stderr):
            columns[f"{quantity}_{name}"] = values[:, 1:].ravel()
    return pd.DataFrame(columns)


def by_row(gaps: Gaps, labels: pd.Index, classes: Labels) -> pd.DataFrame:
    """Each row's largest gap and where it lies."""
    # Belief of a set and plausibility of its complement have the same gap: the smaller set is named.
    rows, names = np.arange(len(labels)), _set_names(classes)
    size = np.abs(gaps.gap).reshape(len(rows), -1)
    level, subset = np.divmod((size >= size.max(axis=1, keepdims=True) - 1e-12).argmax(axis=1), len(names))
    subset = np.where((subset == 0) & (level == 0), len(names) - 1, subset)
    at = rows, level, subset
    flip = (level == 1) & (2 * members(len(classes)).sum(axis=1)[subset] > len(classes))
    return pd.DataFrame(
        {
            "row": labels,
            "gap": np.abs(gaps.gap[at]),
            "stderr": gaps.gap_stderr[at],
            "quantity": np.select([flip, level == 1], ["plausibility", "belief"], "mass"),
            "set": np.where(flip, names[::-1][subset], names[subset]),
            "exact": np.where(flip, 1 - gaps.exact[at], gaps.exact[at]),
            "other": np.where(flip, 1 - gaps.other[at], gaps.other[at]),
            "draws": gaps.draws,
        }
    )


def largest_by_quantity(gaps: Gaps, n_classes: int) -> Floats:
    """(rows, quantities, 2): each row's largest gap of each kind, and its standard error."""
    alone, everything, found = singletons(n_classes), slice(None), []
    places: tuple[Any, ...] = (0, everything), (1, alone), (1, -1 - alone), (1, everything)
    for level, sets in places:
        size, stderr = np.abs(gaps.gap[:, level, sets]), gaps.gap_stderr[:, level, sets]
        at = np.arange(len(size)), size.argmax(axis=1)
        found.append(np.column_stack([size[at], stderr[at]]))
    return np.stack(found, axis=1)


def by_quantity(largest: Floats, labels: pd.Index) -> pd.DataFrame:
    """The largest gap of each kind with its standard error, and the median over rows of their largest."""
    records = []
    for quantity, (size, stderr) in zip(QUANTITIES, largest.transpose(1, 2, 0), strict=True):
        row = size.argmax()
        records.append((quantity, size[row], stderr[row], labels[row], np.median(size)))
    return pd.DataFrame(records, columns=["quantity", "largest_gap", "stderr", "row", "median_gap"])


def changed_decisions(gaps: Gaps, labels: pd.Index, classes: Labels, by_class: bool) -> pd.DataFrame:
    """Decisions under the 0-1 loss that differ. A `near_tie` lies within the error of the exact values."""
    exact = MassFunctions(classes, gaps.exact[:, 0], gaps.exact_stderr[:, 0], gaps.exact_stderr[:, 1])
    records, alone = [], singletons(len(classes))
    if by_class:
        summary = exact.summary._replace(
            belief=gaps.other[:, 1, alone], plausibility=1 - gaps.other[:, 1, -1 - alone]
        )
        other = MassFunctions.from_summary(classes, summary, summary.zeros(), None)
    else:  # a gap's noise can leave a mass a little below zero
        mass = np.maximum(gaps.other[:, 0], 0.0)
        other = MassFunctions(classes, mass / mass.sum(axis=1, keepdims=True))
    scores = dict(zip(RULES, zip(exact.summary, exact.summary_stderr, strict=True), strict=False))
    for rule in RULES[:-1]:
        ours, theirs = exact.decide(rule).position, other.decide(rule).position
        score, stderr = scores[rule]
        for row in np.flatnonzero(ours != theirs):
            pair = [ours[row], theirs[row]]
            close = np.ptp(score[row, pair]) <= MARGIN * np.hypot(*stderr[row, pair]) + 1e-9
            records.append((labels[row], rule, *map(str, classes[pair]), close))

    kept, kept_by_other = exact.interval_dominance().kept, other.interval_dominance().kept
    (belief, plausibility, *_), errors = exact.summary, exact.summary_stderr
    for row in np.flatnonzero((kept != kept_by_other).any(axis=1)):
        moved, best = kept[row] != kept_by_other[row], belief[row].argmax()
        margin = MARGIN * np.hypot(errors.plausibility[row, moved], errors.belief[row, best]) + 1e-9
        close = (np.abs(plausibility[row, moved] - belief[row, best]) <= margin).all()
        sets = set_name(classes[kept[row]]), set_name(classes[kept_by_other[row]])
        records.append((labels[row], RULES[-1], *sets, close))
    return pd.DataFrame(records, columns=["row", "rule", "exact", "other", "near_tie"]).astype(
        {"near_tie": bool}
    )

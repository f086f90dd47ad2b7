"""Gaps as labelled tables: by set, by row, by quantity, and the decisions that they change."""

from typing import Any, NamedTuple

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
# The positions along the second axis of each table of `Gaps`.
_MASS = 0
_BELIEF = 1
_EQUAL_GAPS = 1e-12
_EQUAL_SCORES = 1e-9


class GapTables(NamedTuple):
    summary: pd.DataFrame  # by quantity
    rows: pd.DataFrame  # the worst first
    sets: pd.DataFrame
    decisions: pd.DataFrame  # those that change


class Findings:
    """Gathers batches of gaps: a few numbers for every row, and every set for the `most` worst rows only.

    `by_class` says that the other side knows only each class's belief and plausibility.
    """

    def __init__(self, labels: pd.Index, classes: Labels, most: int, by_class: bool) -> None:
        self._labels = labels
        self._classes = classes
        self._most = most
        self._by_class = by_class
        self._rows: list[pd.DataFrame] = []
        self._decisions: list[pd.DataFrame] = []
        self._largest: list[Floats] = []
        self._worst: tuple[Ints, Gaps] | None = None
        self.bounds = (0.0, 0.0)  # on the largest gap so far

    def add(self, positions: Ints, gaps: Gaps) -> None:
        """Record the gaps at the rows with these positions."""
        lower, upper = gap_bounds(gaps)
        self.bounds = (max(self.bounds[0], float(lower.max())), max(self.bounds[1], float(upper.max())))
        labels = self._labels[positions]
        self._rows.append(by_row(gaps, labels, self._classes))
        self._decisions.append(changed_decisions(gaps, labels, self._classes, self._by_class))
        self._largest.append(largest_by_quantity(gaps, len(self._classes)))
        self._keep_worst(positions, gaps)

    def _keep_worst(self, positions: Ints, gaps: Gaps) -> None:
        if self._worst is not None:
            earlier_positions, earlier_gaps = self._worst
            positions = np.concatenate([earlier_positions, positions])
            gaps = concatenated([earlier_gaps, gaps])
        largest = np.abs(gaps.gap).max(axis=(1, 2))
        worst_first = np.argsort(-largest, kind="stable")
        kept = np.sort(worst_first[: self._most])
        self._worst = (positions[kept], Gaps(*(table[kept] for table in gaps)))

    def tables(self) -> GapTables:
        """Return the tables of all that was recorded."""
        assert self._worst is not None
        positions, gaps = self._worst
        summary = by_quantity(np.concatenate(self._largest), self._labels)
        sets = by_set(gaps, self._labels[positions], self._classes)
        if self._by_class:
            summary = summary[summary["quantity"].str.endswith("of a class")].reset_index(drop=True)
            sets = sets[sets["size"] == 1].reset_index(drop=True)
        rows = pd.concat(self._rows).sort_values("gap", ascending=False, kind="stable", ignore_index=True)
        # An empty part would change the types of the columns.
        filled = [part for part in self._decisions if len(part)]
        decisions = pd.concat(filled or self._decisions, ignore_index=True)
        return GapTables(summary, rows, sets, decisions)


def concatenated(parts: list[Gaps]) -> Gaps:
    """Return the rows of all the parts, in order."""
    return Gaps(*(np.concatenate(tables) for tables in zip(*parts, strict=True)))


def gap_bounds(gaps: Gaps) -> tuple[Floats, Floats]:
    """Return bounds, each (rows,), on each row's largest gap in any mass, belief or plausibility."""
    size = np.abs(gaps.gap)
    margin = MARGIN * gaps.gap_stderr
    lower = (size - margin).max(axis=(1, 2), initial=0.0)
    upper = (size + margin).max(axis=(1, 2))
    return lower, upper


def _set_names(classes: Labels) -> np.ndarray:
    return np.array([set_name(classes[held]) for held in members(len(classes))], dtype=object)


def _complements(sets: Ints) -> Ints:
    """Return the columns of the complements. In binary order they mirror the sets, counted from the end."""
    return -1 - sets


def by_set(gaps: Gaps, labels: pd.Index, classes: Labels) -> pd.DataFrame:
    """Return a table with a line for each row and non-empty set. A gap is the other less the exact value."""
    names = _set_names(classes)[1:]
    sizes = members(len(classes)).sum(axis=1)[1:]
    columns: dict[str, Any] = {
        "row": labels.repeat(len(names)),
        "set": np.tile(names, len(labels)),
        "size": np.tile(sizes, len(labels)),
    }

    def add_columns(quantity: str, exact: Floats, other: Floats, stderr: Floats) -> None:
        for name, values in {"exact": exact, "other": other, "gap": other - exact, "stderr": stderr}.items():
            columns[f"{quantity}_{name}"] = values[:, 1:].ravel()

    add_columns("mass", gaps.exact[:, _MASS], gaps.other[:, _MASS], gaps.gap_stderr[:, _MASS])
    add_columns("belief", gaps.exact[:, _BELIEF], gaps.other[:, _BELIEF], gaps.gap_stderr[:, _BELIEF])
    # Pl(A) = 1 - Bel(not A), and the complements are the sets in reverse order.
    add_columns(
        "plausibility",
        1 - gaps.exact[:, _BELIEF, ::-1],
        1 - gaps.other[:, _BELIEF, ::-1],
        gaps.gap_stderr[:, _BELIEF, ::-1],
    )
    return pd.DataFrame(columns)


def by_row(gaps: Gaps, labels: pd.Index, classes: Labels) -> pd.DataFrame:
    """Return a table of each row's largest gap and where it lies."""
    names = _set_names(classes)
    n_sets = len(names)
    size = np.abs(gaps.gap).reshape(len(labels), -1)
    is_largest = size >= size.max(axis=1, keepdims=True) - _EQUAL_GAPS
    quantity, subset = np.divmod(is_largest.argmax(axis=1), n_sets)
    # Where there is no gap, the first place is the mass of the empty set. Name the set of all classes.
    subset = np.where((subset == 0) & (quantity == _MASS), n_sets - 1, subset)
    place = (np.arange(len(labels)), quantity, subset)

    # Belief of a set and plausibility of its complement have the same gap: the smaller set is named.
    set_size = members(len(classes)).sum(axis=1)[subset]
    is_belief = quantity == _BELIEF
    as_plausibility = is_belief & (2 * set_size > len(classes))
    return pd.DataFrame(
        {
            "row": labels,
            "gap": np.abs(gaps.gap[place]),
            "stderr": gaps.gap_stderr[place],
            "quantity": np.select([as_plausibility, is_belief], ["plausibility", "belief"], "mass"),
            "set": np.where(as_plausibility, names[_complements(subset)], names[subset]),
            "exact": np.where(as_plausibility, 1 - gaps.exact[place], gaps.exact[place]),
            "other": np.where(as_plausibility, 1 - gaps.other[place], gaps.other[place]),
            "draws": gaps.draws,
        }
    )


def largest_by_quantity(gaps: Gaps, n_classes: int) -> Floats:
    """Return (rows, quantities, 2): each row's largest gap in each quantity, and its standard error."""
    single_classes = singletons(n_classes)
    all_sets = slice(None)
    places: list[tuple[int, Any]] = [
        (_MASS, all_sets),
        (_BELIEF, single_classes),
        (_BELIEF, _complements(single_classes)),
        (_BELIEF, all_sets),
    ]
    found = []
    for quantity, sets in places:
        size = np.abs(gaps.gap[:, quantity, sets])
        stderr = gaps.gap_stderr[:, quantity, sets]
        largest = (np.arange(len(size)), size.argmax(axis=1))
        found.append(np.column_stack([size[largest], stderr[largest]]))
    return np.stack(found, axis=1)


def by_quantity(largest: Floats, labels: pd.Index) -> pd.DataFrame:
    """Return the largest gap in each quantity, with its standard error, and the median row's largest."""
    records = []
    for position, quantity in enumerate(QUANTITIES):
        size, stderr = largest[:, position].T
        row = size.argmax()
        records.append((quantity, size[row], stderr[row], labels[row], np.median(size)))
    return pd.DataFrame(records, columns=["quantity", "largest_gap", "stderr", "row", "median_gap"])


def changed_decisions(gaps: Gaps, labels: pd.Index, classes: Labels, by_class: bool) -> pd.DataFrame:
    """Return the decisions under the 0-1 loss that differ. A `near_tie` is within the exact values' error."""
    exact = MassFunctions(
        classes, gaps.exact[:, _MASS], gaps.exact_stderr[:, _MASS], gaps.exact_stderr[:, _BELIEF]
    )
    other = _other_side(gaps, exact, classes, by_class)
    records = _changed_classes(exact, other, labels, classes) + _changed_sets(exact, other, labels, classes)
    table = pd.DataFrame(records, columns=["row", "rule", "exact", "other", "near_tie"])
    return table.astype({"near_tie": bool})


def _other_side(gaps: Gaps, exact: MassFunctions, classes: Labels, by_class: bool) -> MassFunctions:
    """Return the values being checked as mass functions, which can make decisions."""
    if by_class:
        single_classes = singletons(len(classes))
        summary = exact.summary._replace(
            belief=gaps.other[:, _BELIEF, single_classes],
            plausibility=1 - gaps.other[:, _BELIEF, _complements(single_classes)],
        )
        return MassFunctions.from_summary(classes, summary, summary.zeros(), None)
    mass = np.maximum(gaps.other[:, _MASS], 0.0)  # a gap's noise can leave a mass a little below zero
    return MassFunctions(classes, mass / mass.sum(axis=1, keepdims=True))


def _changed_classes(
    exact: MassFunctions, other: MassFunctions, labels: pd.Index, classes: Labels
) -> list[tuple[Any, ...]]:
    """Return a record for each row and rule at which the two sides choose different classes."""
    scores_by_rule = {
        "pessimistic": (exact.summary.belief, exact.summary_stderr.belief),
        "optimistic": (exact.summary.plausibility, exact.summary_stderr.plausibility),
        "pignistic": (exact.summary.pignistic, exact.summary_stderr.pignistic),
    }
    records = []
    for rule, (score, stderr) in scores_by_rule.items():
        exact_choice = exact.decide(rule).position
        other_choice = other.decide(rule).position
        for row in np.flatnonzero(exact_choice != other_choice):
            pair = [exact_choice[row], other_choice[row]]
            margin = MARGIN * np.hypot(*stderr[row, pair]) + _EQUAL_SCORES
            near_tie = np.ptp(score[row, pair]) <= margin
            records.append((labels[row], rule, *map(str, classes[pair]), near_tie))
    return records


def _changed_sets(
    exact: MassFunctions, other: MassFunctions, labels: pd.Index, classes: Labels
) -> list[tuple[Any, ...]]:
    """Return a record for each row at which interval dominance keeps different classes on the two sides."""
    exact_kept = exact.interval_dominance().kept
    other_kept = other.interval_dominance().kept
    values = exact.summary
    errors = exact.summary_stderr
    records = []
    for row in np.flatnonzero((exact_kept != other_kept).any(axis=1)):
        # A class is kept if its plausibility reaches the highest belief.
        disputed = exact_kept[row] != other_kept[row]
        best = values.belief[row].argmax()
        distance = np.abs(values.plausibility[row, disputed] - values.belief[row, best])
        stderr = np.hypot(errors.plausibility[row, disputed], errors.belief[row, best])
        near_tie = (distance <= MARGIN * stderr + _EQUAL_SCORES).all()
        exact_set = set_name(classes[exact_kept[row]])
        other_set = set_name(classes[other_kept[row]])
        records.append((labels[row], "interval dominance", exact_set, other_set, near_tie))
    return records

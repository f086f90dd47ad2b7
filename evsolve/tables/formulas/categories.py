"""R's functions that make, reorder and compare categories."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from evsolve._util.arrays import Floats
from evsolve._util.messages import listing, quote
from evsolve.tables.formulas.values import (
    Category,
    Learnt,
    Logical,
    as_text,
    column,
    count,
    listed,
    numbers,
    truth,
)
from evsolve.tables.kinds import EXACT_INTEGERS, MAX_LEVELS

_CUT_MARGIN = 1e-3  # the share of the range by which R widens the outer intervals
_MOST_DIGITS = 17


def factor(learnt: Learnt, /, x: Any, levels: Any = None, labels: Any = None) -> Category:
    """R's factor, except that a category keeps its levels without rows."""
    category = Category(x.codes, x.levels) if isinstance(x, Category) else _distinct(learnt, x)
    if levels is not None:
        category = _with_levels(category, listed(levels))
    if labels is not None:
        if len(listed(labels)) != len(category.levels):
            raise ValueError(f"it needs one label for each of the levels {listing(category.levels)}")
        category = renamed(category, listed(labels), listed(labels))
    return category


def as_character(learnt: Learnt, /, x: Any) -> Category:
    """R's as.character. Used as a category, its values are in the order of their text: 10 before 5."""
    category = factor(learnt, x)
    in_text_order = renamed(category, list(category.levels), sorted(category.levels, key=as_text))
    return in_text_order._replace(is_character=True)


def _with_levels(category: Category, levels: list[Any]) -> Category:
    """Give a category these levels in this order. A row with another value then has no level."""
    new_names: list[Any] = [None] * len(category.levels)
    order = []
    for level, position in zip(levels, find_levels(category, levels), strict=True):
        if position is None:
            order.append(level)
        else:  # the category's own spelling is kept: 5 and not "5"
            order.append(category.levels[position])
            new_names[position] = category.levels[position]
    return renamed(category, new_names, order)


def _distinct(learnt: Learnt, x: Any) -> Category:
    """Turn numbers into a category, whose levels are the values in the training rows."""
    if isinstance(x, Logical):
        return Category(np.nan_to_num(x.values, nan=-1).astype(np.int64), (False, True))
    distinct, positions = np.unique(column(x), return_inverse=True)
    if "levels" not in learnt and len(distinct) > MAX_LEVELS:
        raise ValueError(f"it has {len(distinct):,} levels and the limit is {MAX_LEVELS:,}")
    values = [_level(value) for value in distinct.tolist()]
    if "levels" not in learnt:
        learnt["levels"] = list(dict.fromkeys(value for value in values if np.isfinite(value)))
    return renamed(Category(positions, tuple(values)), values, learnt["levels"])


def _level(value: float) -> float:
    """Return the level of a number. As in R, numbers that agree in 15 digits are one level."""
    if value % 1 == 0 and abs(value) < EXACT_INTEGERS:
        return int(value)
    return float(as_text(value))


def renamed(category: Category, names: list[Any], levels: list[Any]) -> Category:
    """Return a category with these `levels`. `names` gives the new level for each of the old ones."""
    positions = {level: at for at, level in enumerate(dict.fromkeys(levels))}
    recode = [positions.get(name, -1) for name in names]
    recode.append(-1)  # a row without a level, whose code is -1, still has none
    return Category(np.array(recode)[category.codes], tuple(positions))


def find_levels(category: Category, values: Sequence[Any]) -> list[int | None]:
    """Return the position of each value among the levels, or None. As in R, 5 finds "5"."""
    positions: dict[str, int] = {}
    for position, level in enumerate(category.levels):
        positions.setdefault(as_text(level), position)
    return [positions.get(as_text(value)) for value in values]


def find_level(category: Category, value: Any) -> int | None:
    """Return the position of one value among the levels, or None."""
    return find_levels(category, [value])[0]


def _no_level(category: Category, values: list[Any]) -> ValueError:
    return ValueError(f"there is no level {listing(values)}, only {listing(category.levels)}")


def relevel(x: Any, ref: Any) -> Category:
    """Put a level first. As in R, a number is a position, and text is a level."""
    if not isinstance(x, Category):
        raise ValueError("relevel needs a category, so write relevel(factor(...), ...)")
    if isinstance(ref, str):
        first = find_level(x, ref)
    elif ref in range(1, len(x.levels) + 1):
        first = int(ref) - 1
    else:
        raise ValueError(f"a number as ref is a position, from 1 to {len(x.levels)}; put a level in quotes")
    if first is None:
        raise _no_level(x, [ref])
    return renamed(x, list(x.levels), [x.levels[first], *x.levels])


class Treatment:
    """patsy's Treatment(reference), as the second argument of C."""

    def __init__(self, reference: Any = 0) -> None:
        self.reference = reference


def patsy_category(learnt: Learnt, /, data: Any, contrast: Any = None, levels: Any = None) -> Category:
    """C(...), whose reference is a level or, failing that, a position from 0."""
    category = factor(learnt, data, levels)
    if contrast is None:
        return category
    if not isinstance(contrast, Treatment):
        raise ValueError("the only contrast is Treatment(...)")
    reference = contrast.reference
    if isinstance(reference, int) and find_level(category, reference) is None:
        if not -len(category.levels) <= reference < len(category.levels):
            raise _no_level(category, [reference])
        reference = category.levels[reference]
    return relevel(category, as_text(reference))


def cut(
    learnt: Learnt,
    /,
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
    dig_lab: Any = 3,
) -> Category | Floats:
    """R's cut: the interval of each value, or with labels=FALSE its number."""
    values = column(x)
    closed_right = truth(right, "right")
    closed_end = truth(include_lowest, "include.lowest")
    if len(listed(breaks)) > 1:
        edges = np.sort(numbers(breaks))
    else:
        if "breaks" not in learnt:
            learnt["breaks"] = _even_breaks(values, count(listed(breaks)[0], "breaks", least=2))
        edges = np.array(learnt["breaks"])
    if not (np.diff(edges) > 0).all():
        raise ValueError("its breaks must all differ")

    n_intervals = len(edges) - 1
    codes = np.searchsorted(edges, values, side="left" if closed_right else "right") - 1
    if closed_end:
        codes[values == edges[0]] = 0
        codes[values == edges[-1]] = n_intervals - 1
    codes[codes == n_intervals] = -1
    names = _interval_names(edges, closed_right, closed_end, count(dig_lab, "dig.lab"))
    intervals = Category(codes, tuple(names))
    if labels is False:
        return intervals.mapped(np.arange(1, n_intervals + 1))
    return factor({}, intervals, labels=labels)


def _even_breaks(values: Floats, n_intervals: int) -> list[float]:
    """Return the breaks of equally long intervals that cover the values."""
    finite = values[np.isfinite(values)]
    edges = np.linspace(finite.min(), finite.max(), n_intervals + 1)
    margin = _CUT_MARGIN * (edges[-1] - edges[0])
    edges[0] -= margin
    edges[-1] += margin
    return [float(edge) for edge in edges]


def _interval_names(edges: Floats, closed_right: bool, closed_end: bool, digits: int) -> list[str]:
    """Name the intervals as R does, with enough digits to tell the breaks apart."""
    while digits < _MOST_DIGITS and len({f"{edge:.{digits}g}" for edge in edges}) < len(edges):
        digits += 1
    ends = [f"{edge:.{digits}g}".replace("inf", "Inf") for edge in edges]
    pattern = "({},{}]" if closed_right else "[{},{})"
    names = [pattern.format(low, high) for low, high in pairwise(ends)]
    if closed_end:
        names[0] = "[" + names[0][1:]
        names[-1] = names[-1][:-1] + "]"
    return names


def is_in(x: Any, table: Any) -> Logical:
    """R's %in%."""
    wanted = listed(table)
    if not isinstance(x, Category) and not any(isinstance(value, str) for value in wanted):
        return Logical(np.isin(column(x), numbers(wanted)).astype(float))
    if not isinstance(x, Category):
        distinct, positions = np.unique(column(x), return_inverse=True)
        levels = distinct.astype(bool) if isinstance(x, Logical) else distinct
        matches = np.isin([as_text(level) for level in levels.tolist()], [as_text(each) for each in wanted])
        return Logical(matches[positions].astype(float))
    found = [position for position in find_levels(x, wanted) if position is not None]
    if not found:
        raise _no_level(x, wanted)
    return Logical(np.isin(x.codes, found).astype(float))


def same_level(left: Any, right: Any) -> Floats:
    """Return 1 where the two are equal and 0 where not. One of them is text or a category."""
    if isinstance(left, Category) and isinstance(right, Category):
        positions = find_levels(left, right.levels)
        in_left = right.mapped([-1 if at is None else at for at in positions])
        return np.where((left.codes < 0) | (right.codes < 0), np.nan, left.codes == in_left)
    if isinstance(left, str | int | float):
        left, right = right, left
    if not isinstance(right, str | int | float):
        if isinstance(left, list) or isinstance(right, list):
            raise ValueError("to compare with several values, write %in%")
        return np.equal(column(left), column(right)).astype(float)
    equal = is_in(left, right).values
    missing = left.codes < 0 if isinstance(left, Category) else np.isnan(column(left))
    return np.where(missing, np.nan, equal)


def choose_level(test: Floats, yes: Any, no: Any) -> Category:
    """Compute ifelse where a branch is text."""
    branches = []
    for branch in yes, no:
        if isinstance(branch, str):
            branch = Category(np.zeros(len(test), np.int64), (branch,))
        if not isinstance(branch, Category) or not branch.is_text:
            raise ValueError("both branches of ifelse must be numbers, or both text")
        branches.append(branch)
    levels = sorted({level for branch in branches for level in branch.levels}, key=str)
    first, second = (renamed(branch, list(branch.levels), levels).codes for branch in branches)
    codes = np.where(test != 0, first, second)
    return Category(np.where(np.isnan(test), -1, codes), tuple(levels), is_character=True)


def level_numbers(category: Category) -> Floats:
    """Read each row's level as a number, as as.numeric(as.character(x)) does."""
    try:
        return category.mapped([float(level) for level in category.levels])
    except ValueError:
        raise ValueError(f"levels such as {quote(category.levels[0])} are not numbers") from None

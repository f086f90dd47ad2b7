"""R's functions that make, reorder and compare categories."""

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
from evsolve.tables.kinds import MAX_LEVELS

_CUT_MARGIN = 1e-3  # the share of the range by which R widens the outer intervals
_MOST_DIGITS = 17


def factor(learnt: Learnt, /, x: Any, levels: Any = None, labels: Any = None) -> Category:
    category = x if isinstance(x, Category) else _distinct(learnt, x)
    if levels is not None:
        found = [find_level(category, level) for level in listed(levels)]
        names: list[Any] = [None] * len(category.levels)
        order = []
        for at, level in zip(found, listed(levels), strict=True):
            order.append(level if at is None else category.levels[at])
            if at is not None:
                names[at] = order[-1]
        category = renamed(category, names, order)
    if labels is not None:
        if len(listed(labels)) != len(category.levels):
            raise ValueError(f"it needs one label for each of the levels {listing(category.levels)}")
        category = renamed(category, listed(labels), listed(labels))
    return category


def _distinct(learnt: Learnt, x: Any) -> Category:
    """Numbers as a category, whose levels are the values in the training rows."""
    if isinstance(x, Logical):
        return Category(np.nan_to_num(x.values, nan=-1).astype(np.int64), (False, True))
    distinct, positions = np.unique(column(x), return_inverse=True)
    if "levels" not in learnt and len(distinct) > MAX_LEVELS:
        raise ValueError(f"it has {len(distinct):,} levels and the limit is {MAX_LEVELS:,}")
    values = [_level(value) for value in distinct.tolist()]
    levels = learnt.setdefault("levels", list(dict.fromkeys(each for each in values if np.isfinite(each))))
    return renamed(Category(positions, tuple(values)), values, levels)


def _level(value: float) -> float:
    """As in R, numbers that agree in 15 digits are one level."""
    return int(value) if value % 1 == 0 and abs(value) < 2**53 else float(as_text(value))


def renamed(category: Category, names: list[Any], levels: list[Any]) -> Category:
    """The category with these levels, among which `names` places each of its own."""
    positions = {level: at for at, level in enumerate(dict.fromkeys(levels))}
    recode = np.array([*(positions.get(name, -1) for name in names), -1])
    return Category(recode[category.codes], tuple(positions))


def find_level(category: Category, value: Any) -> int | None:
    """The position of a level. As in R, 5 finds "5"."""
    texts = [as_text(level) for level in category.levels]
    return texts.index(as_text(value)) if as_text(value) in texts else None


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
    finite = values[np.isfinite(values)]
    edges = np.linspace(finite.min(), finite.max(), n_intervals + 1)
    margin = _CUT_MARGIN * (edges[-1] - edges[0])
    edges[0] -= margin
    edges[-1] += margin
    return [float(edge) for edge in edges]


def _interval_names(edges: Floats, closed_right: bool, closed_end: bool, digits: int) -> list[str]:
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
    found = [find_level(x, value) for value in wanted]
    if all(at is None for at in found):
        raise _no_level(x, wanted)
    return Logical(np.isin(x.codes, [at for at in found if at is not None]).astype(float))


def same_level(left: Any, right: Any) -> Floats:
    """1 where the two are equal and 0 where not. One of them is text or a category."""
    if isinstance(left, Category) and isinstance(right, Category):
        positions = [find_level(left, level) for level in right.levels]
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
    """ifelse, where a branch is text."""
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
    return Category(np.where(np.isnan(test), -1, codes), tuple(levels))


def level_numbers(category: Category) -> Floats:
    """as.numeric(as.character(x)): the levels read as numbers."""
    try:
        return category.mapped([float(level) for level in category.levels])
    except ValueError:
        raise ValueError(f"levels such as {quote(category.levels[0])} are not numbers") from None

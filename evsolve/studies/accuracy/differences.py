"""Differences between two methods, paired by training set."""

from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from evsolve._util.arrays import Floats
from evsolve.studies.accuracy.curves import Interval
from evsolve.studies.accuracy.repetition import Method

# The verdict on a measure, by the sign of the difference. Coverage is bought with size, so neither is better.
_NEUTRAL = {-1: "lower", 0: "undecided", 1: "higher"}
_MORE_IS_BETTER = {-1: "worse", 0: "undecided", 1: "better"}
VERDICTS = {
    "area": {-1: "better", 0: "undecided", 1: "worse"},
    "u65": _MORE_IS_BETTER,
    "u80": _MORE_IS_BETTER,
    "coverage": _NEUTRAL,
    "size": _NEUTRAL,
}
_RESULTS = ["measure", "difference", "difference_lower", "difference_upper", "verdict"]

Measures = Callable[[int, Method], dict[str, Floats]]  # by name, those that a method has in each repetition
Pair = tuple[Method, Method, str]  # one method, the one that is taken from it, and what to call that one


def paired_differences(
    measures: Measures, sizes: Iterable[int], pairs: list[Pair], other: str
) -> pd.DataFrame:
    """Return a row for each size, pair and measure that both methods have. `other` names a column."""
    methods = {first for first, _, _ in pairs}
    methods |= {second for _, second, _ in pairs}
    records: list[tuple[Any, ...]] = []
    for size in sizes:
        samples = {method: measures(size, method) for method in methods}
        for first, second, name in pairs:
            for measure, verdicts in VERDICTS.items():
                if measure in samples[first] and measure in samples[second]:
                    difference = Interval.of(samples[first][measure] - samples[second][measure])
                    numbers = map(float, difference)
                    records.append((size, *first, name, measure, *numbers, verdicts[difference.sign]))
    return pd.DataFrame(records, columns=["training_size", "mode", "rule", other, *_RESULTS])

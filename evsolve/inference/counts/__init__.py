"""Predictive belief functions for the next draw of a categorical variable, from its counts so far."""

from evsolve.inference.counts.intervals import MAX_ORDERED_CLASSES, MAX_UNORDERED_CLASSES, Intervals
from evsolve.inference.counts.methods import METHODS, count_intervals, from_counts
from evsolve.inference.counts.tally import MAX_CLASSES, MAX_TOTAL

__all__ = [
    "MAX_CLASSES",
    "MAX_ORDERED_CLASSES",
    "MAX_TOTAL",
    "MAX_UNORDERED_CLASSES",
    "METHODS",
    "Intervals",
    "count_intervals",
    "from_counts",
]

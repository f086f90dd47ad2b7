"""Timing and formatting shared by the benchmarks."""

import time

import numpy as np


def seconds(call, budget=0.5):
    """The median of repeated calls after a warm-up."""
    call()
    times = []
    while sum(times) < budget or (len(times) < 3 and sum(times) < 10 * budget):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def duration(value):
    unit, scale = next(
        (pair for pair in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if value * pair[1] >= 1), ("ns", 1e9)
    )
    return f"{figure(value * scale)} {unit}"


def figure(value):
    """Three significant digits at most, without an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def against(value, at_least=0.0, at_most=np.inf):
    """A ratio, marked where it misses its target."""
    return figure(value) + ("" if at_least <= value <= at_most else " **missed**")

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


def with_error(seconds, error):
    return f"{duration(seconds)} ({'fails' if np.isnan(error) else f'{error:.0e}'})"


def once(call):
    """The time of a single call, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result

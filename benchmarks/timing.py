"""Timing and formatting shared by the benchmarks."""

import time

import numpy as np


def seconds(call, budget=0.5):
    """Return the median time of repeated calls, after a warm-up."""
    call()
    times = []
    while sum(times) < budget or (len(times) < 3 and sum(times) < 10 * budget):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def duration(value):
    """Format seconds in the largest unit that they reach."""
    for unit, scale in ("s", 1), ("ms", 1e3), ("µs", 1e6):
        if value * scale >= 1:
            return f"{figure(value * scale)} {unit}"
    return f"{figure(value * 1e9)} ns"


def figure(value):
    """Format a number to three significant digits at most, without an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def with_error(seconds, error):
    """Format a time, with the error that came with it in brackets."""
    shown = "fails" if np.isnan(error) else f"{error:.0e}"
    return f"{duration(seconds)} ({shown})"


def once(call):
    """Return the time of a single call, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result

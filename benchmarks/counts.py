"""Belief from counts: the time against the plain dense programs, and the exact coverage.

python benchmarks/counts.py time
python benchmarks/counts.py coverage
"""

import argparse
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import combinations
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.stats import multinomial
from threadpoolctl import threadpool_limits

from evsolve._util.arrays import Floats
from evsolve.belief.subsets import members
from evsolve.inference.counts import count_intervals, from_counts

# Distinct counts are the hard case, because equal ones shrink the programs.
TEN_CLASSES = (
    (32, 34, 35, 38, 39, 40, 45, 55, 56, 58),
    (2, 24, 1, 36, 9, 37, 15, 55, 10, 111),
    (2025, 4987, 4189, 515, 2667, 5215, 3548, 684, 4706, 4513),
    (5, 3, 3, 1, 1, 0, 0, 0, 1, 4),
)
PROBABILITIES = (
    (0.3, 0.7),
    (0.02, 0.98),
    (0.5, 0.3, 0.2),
    (0.9, 0.08, 0.02),
    (0.25, 0.25, 0.25, 0.25),
    (0.94, 0.02, 0.02, 0.02),
)
SAMPLE_SIZES = (5, 10, 20, 30)
AGREEMENT = 1e-4  # the plain QP can only keep J within a tolerance, which moves its masses


def plain_masses(counts: Sequence[int], method: str = "goodman") -> Floats:
    """The LP and its tie-break as they are printed: dense, on all 2**K masses, by HiGHS and Clarabel."""
    lower = count_intervals(counts, method=method).lower_probability()
    sets = np.arange(len(lower))
    contains = (sets[:, None] & sets == sets).astype(float)
    mass = cp.Variable(len(sets), nonneg=True)
    belief = contains @ mass
    constraints = [belief <= lower, cp.sum(mass) == 1, mass[0] == 0]
    best = cp.Problem(cp.Maximize(cp.sum(belief)), constraints).solve(solver=cp.HIGHS)
    optimal = cp.sum(belief) >= best - 1e-9
    tie_break = cp.Problem(cp.Minimize(cp.sum_squares(lower - belief)), [*constraints, optimal])
    tie_break.solve(solver=cp.CLARABEL, max_threads=1, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return np.asarray(mass.value)


def time_against_plain(cases: Sequence[Sequence[int]] = TEN_CLASSES, repeats: int = 3) -> pd.DataFrame:
    """Median seconds of both on one thread, after a warm-up. Raises if their masses disagree."""
    from_counts([91, 49, 37, 43])
    plain_masses([91, 49, 37, 43])
    rows = []
    with threadpool_limits(1):
        for counts in cases:
            ours, belief = _timed(partial(from_counts, counts, method="goodman"), repeats)
            plain, expected = _timed(partial(plain_masses, counts), repeats)
            gap = np.abs(belief.mass - expected).max()
            if not gap <= AGREEMENT:
                raise AssertionError(f"The masses for {counts} differ by {gap:.1e}.")
            rows.append((len(counts), sum(counts), ours, plain, plain / ours, gap))
    return pd.DataFrame(rows, columns=["classes", "n", "evsolve_s", "plain_s", "speed_up", "mass_gap"])


def _timed(job: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    seconds = []
    for _ in range(repeats):
        start = perf_counter()
        answer = job()
        seconds.append(perf_counter() - start)
    return float(np.median(seconds)), answer


def exact_coverage(probabilities: Sequence[float], n: int, method: str) -> float:
    """P(Bel(A) ≤ P(A) for every A) at α = 0.05, summed over all possible samples of size n."""
    truth = np.array(probabilities)
    size = len(probabilities)
    # Every sample is one way to set size - 1 bars among n stars.
    bars = np.array(list(combinations(range(n + size - 1), size - 1)))
    samples = np.diff(bars, axis=1, prepend=-1, append=n + size - 1) - 1
    held = members(size)
    covered = [
        (_beliefs(tuple(sample[order]), method) <= held @ truth[order] + 1e-9).all()
        for sample, order in zip(samples, samples.argsort(axis=1), strict=True)
    ]
    return float(multinomial.pmf(samples, n, truth) @ covered)


@cache
def _beliefs(counts: tuple[int, ...], method: str) -> Floats:
    return from_counts(counts, method=method).belief_table()


def coverage_table() -> str:
    """The Markdown table of docs/counts.md."""
    lines = ["| probabilities | method | " + " | ".join(f"n = {n}" for n in SAMPLE_SIZES) + " |"]
    lines.append("|---" * (2 + len(SAMPLE_SIZES)) + "|")
    for truth in PROBABILITIES:
        for method in ("auto", "goodman", "clopper-pearson"):
            cells = [f"{exact_coverage(truth, n, method):.3f}" for n in SAMPLE_SIZES]
            lines.append("| " + " | ".join([", ".join(map(str, truth)), method, *cells]) + " |")
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure from_counts.")
    parser.add_argument("what", choices=["time", "coverage"])
    timing = parser.parse_args().what == "time"
    print(time_against_plain().to_string(index=False) if timing else coverage_table())

"""How large a study is: checks of the sizes asked for, and defaults that follow from the work a row takes."""

from collections.abc import Iterable
from typing import Any

from evsolve._util.checks import checked_count
from evsolve.errors import InputError
from evsolve.model.families.base import Family
from evsolve.solvers.registry import SolverChoice

PAPER_REPETITIONS = 50
MAX_FITS = 10_000
MAX_DRAWN = 10_000_000

# Work is counted in units that took about a millisecond where the formula was fitted. No clock is read,
# so that the same command gives the same study on every machine.
_BUDGET = 25_000
_WANTED_REPETITIONS, _FEWEST_REPETITIONS = 20, 5
_WANTED_ROWS, _FEWEST_ROWS = 30, 5


def checked_sizes(sizes: Any, observations: int) -> list[int]:
    listed = sizes if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
    distinct = sorted({checked_count("training_sizes", size, most=MAX_DRAWN) for size in listed})
    if not distinct:
        raise InputError("Give at least one training size.")
    if distinct[-1] >= observations:
        raise InputError(
            f"A training size of {distinct[-1]:,} leaves none of the {observations:,} observations "
            "to test on; choose a smaller one."
        )
    return distinct


def default_size(observations: int, n_classes: int, n_features: int) -> int:
    """Small, since the rules agree on large samples, but with enough rows to identify the coefficients."""
    return max(min(max(25 * n_classes, 3 * n_features), observations // 2), 1)


def row_work(
    rows: int, n_features: int, family: Family, solver: SolverChoice, soft_targets: bool, tol: float
) -> float:
    """The work of predicting one row from `rows` distinct training rows."""
    n_classes = family.n_outcomes
    work = 0.035 * n_classes**2
    if solver.mode == "exact":
        work = 0.14 * n_classes**2 * (0.5 + rows * (n_features + 10) / 6000)
        if not soft_targets:  # the draw may be separated, and then every step needs a Hessian
            work *= n_classes**3 / 4 + (n_classes * min(n_features, rows) / 100) ** 2
    if n_classes > 2:
        work = (work + 0.02 * 2 ** min(n_classes, 16)) * max(1e-3 / tol, 0.25)
    return family.n_queries * (work if solver.batched else 1000 * work)


def default_effort(work: float, available: int) -> tuple[int, int]:
    """Repetitions, and test rows in each, where a test row costs `work` and `available` are left to test."""
    predictions = int(_BUDGET / work)
    repetitions = max(predictions // available, min(predictions // _WANTED_ROWS, _WANTED_REPETITIONS))
    repetitions = min(max(repetitions, _FEWEST_REPETITIONS), PAPER_REPETITIONS)
    return repetitions, max(predictions // repetitions, _FEWEST_ROWS)


def with_rivals(repetitions: int, sizes: list[int], n_parameters: int, n_rivals: int) -> int:
    """Fewer repetitions, where a rival's few hundred fits are costly."""
    work = sum(n_rivals * (5 + (size + n_parameters) * n_parameters**2 / 20_000) for size in sizes)
    return min(repetitions, max(int(_BUDGET / max(work, 1)), _FEWEST_REPETITIONS))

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
_WANTED_REPETITIONS = 20
_FEWEST_REPETITIONS = 5
_WANTED_ROWS = 30
_FEWEST_ROWS = 5
_UNBATCHED_SLOWDOWN = 1000  # of a solver that takes one problem at a time

_OBSERVATIONS_PER_CLASS = 25
_OBSERVATIONS_PER_FEATURE = 3


def checked_sizes(sizes: Any, observations: int) -> list[int]:
    """Return the distinct training sizes in rising order. Each must leave an observation to test on."""
    if isinstance(sizes, str) or not isinstance(sizes, Iterable):
        sizes = [sizes]
    distinct = sorted({checked_count("training_sizes", size, most=MAX_DRAWN) for size in sizes})
    if not distinct:
        raise InputError("Give at least one training size.")
    if distinct[-1] >= observations:
        raise InputError(
            f"A training size of {distinct[-1]:,} leaves none of the {observations:,} observations "
            "to test on; choose a smaller one."
        )
    return distinct


def default_size(observations: int, n_classes: int, n_features: int) -> int:
    """Return a small training size, since the rules agree on large samples, that still identifies the fit."""
    wanted = max(_OBSERVATIONS_PER_CLASS * n_classes, _OBSERVATIONS_PER_FEATURE * n_features)
    return max(min(wanted, observations // 2), 1)


def row_work(
    rows: int, n_features: int, family: Family, solver: SolverChoice, has_maximum: bool, tol: float
) -> float:
    """Estimate the work of predicting one row from `rows` distinct training rows.

    The numbers are the coefficients of a formula that was fitted to timings.
    """
    n_classes = family.n_outcomes
    work = 0.035 * n_classes**2
    if solver.mode == "exact":
        work = 0.14 * n_classes**2 * (0.5 + rows * (n_features + 10) / 6000)
        if not has_maximum:  # the draw may be separated, and then every step needs a Hessian
            work *= n_classes**3 / 4 + (n_classes * min(n_features, rows) / 100) ** 2
    if n_classes > 2:
        work_on_sets = 0.02 * 2 ** min(n_classes, 16)
        relative_draws = max(1e-3 / tol, 0.25)
        work = (work + work_on_sets) * relative_draws
    if not solver.batched:
        work *= _UNBATCHED_SLOWDOWN
    return family.n_queries * work


def column_work(n_features: int, family: Family) -> float:
    """Estimate the work that a row's columns cause even in a span, which counts if they are very many."""
    return n_features * family.n_classes / 40_000


def default_effort(work: float, available: int) -> tuple[int, int]:
    """Return the repetitions, and the test rows in each, that the budget affords.

    A test row costs `work`, and `available` rows are left to test.
    """
    predictions = int(_BUDGET / work)
    testing_all_rows = predictions // available
    testing_a_sample = min(predictions // _WANTED_ROWS, _WANTED_REPETITIONS)
    repetitions = max(testing_all_rows, testing_a_sample, _FEWEST_REPETITIONS)
    repetitions = min(repetitions, PAPER_REPETITIONS)
    return repetitions, max(predictions // repetitions, _FEWEST_ROWS)


def with_rivals(repetitions: int, sizes: list[int], n_parameters: int, n_rivals: int) -> int:
    """Return fewer repetitions where the few hundred fits of each rival would pass the budget."""
    work = sum(n_rivals * (5 + (size + n_parameters) * n_parameters**2 / 20_000) for size in sizes)
    affordable = int(_BUDGET / max(work, 1))
    return min(repetitions, max(affordable, _FEWEST_REPETITIONS))

"""How many parameters and columns a model may have.

Memory goes to square matrices with a row for each parameter. It is to stay within two of them at the highest
limit, 4.1 GB, so work that holds more of them at once has a lower limit.
"""

from evsolve.errors import LimitError

MAX_PARAMETERS = 16_000  # for a smooth fit that has a maximum, and its predictions
MAX_FOR_NEWTON = 8_000  # for Newton steps on the exact Hessian, and whatever is built on them
MAX_FOR_DECOMPOSITION = 5_000  # for work that takes singular values of such matrices
MAX_COLUMNS = 8_000  # the coordinates and the ridge take several matrices with a row for each column

# With few classes the matrices of the columns rival those of the parameters, so the two share one budget.
_PARAMETER_MATRICES = 2
_COLUMN_MATRICES = 7  # as measured, with the copies of a table of as many rows
_MOST_ENTRIES = (_PARAMETER_MATRICES + _COLUMN_MATRICES) * (MAX_COLUMNS + 1) ** 2  # 4.6 GB
_ENTRIES_PER_GB = 1e9 / 8


def fits_memory(size: int, n_columns: int) -> bool:
    """Tell whether a model of so many parameters and columns, the constant included, is within the budget."""
    return _entries(size, n_columns) <= _MOST_ENTRIES


def check_memory(size: int, n_columns: int, advice: str) -> None:
    """Refuse a model whose parameters and columns together would take too much memory."""
    if not fits_memory(size, n_columns):
        needed = _entries(size, n_columns) / _ENTRIES_PER_GB
        raise LimitError(
            f"The model's {size:,} parameters and {n_columns - 1:,} columns need about {needed:.2f} GB, "
            f"and the limit is {_MOST_ENTRIES / _ENTRIES_PER_GB:.2f} GB; {advice}."
        )


def _entries(size: int, n_columns: int) -> int:
    return _PARAMETER_MATRICES * size**2 + _COLUMN_MATRICES * n_columns**2


def check_parameters(
    size: int, limit: int, scope: str, advice: str = "use fewer features or classes"
) -> None:
    """Refuse a model of more parameters than the limit. `scope` says what the limit is for."""
    if size > limit:
        raise LimitError(f"The model has {size:,} parameters, and the limit {scope} is {limit:,}; {advice}.")


def check_newton_size(size: int) -> None:
    """Refuse work that needs several matrices of the Hessian's size, if they would be too large."""
    scope = "for work on the full Hessian (summaries, intervals, certificates and the hardest rows)"
    check_parameters(size, MAX_FOR_NEWTON, scope)

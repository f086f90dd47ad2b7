"""How many parameters and columns a model may have.

Memory goes to square matrices with a row for each parameter. It is to stay within two of them at the highest
limit, 4.1 GB, so work that holds more of them at once has a lower limit.
"""

from evsolve.errors import LimitError

MAX_PARAMETERS = 16_000  # for a smooth fit that has a maximum, and its predictions
MAX_FOR_NEWTON = 8_000  # for Newton steps on the exact Hessian, and whatever is built on them
MAX_FOR_DECOMPOSITION = 5_000  # for work that takes singular values of such matrices
MAX_COLUMNS = 8_000  # the coordinates and the ridge take several matrices with a row for each column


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

"""How long work tells its caller that it is advancing."""

from collections.abc import Callable
from typing import Any

Progress = Callable[[int], Any] | None  # called with the amount of work finished since the last call


def report_step(progress: Progress) -> None:
    """Report one finished step, if anybody is listening."""
    if progress is not None:
        progress(1)

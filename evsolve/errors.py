"""The errors that evsolve raises on purpose. Each message is one sentence that names the cause."""

from collections.abc import Sequence


class EvsolveError(Exception):
    """Base of every deliberate error."""


class InputError(EvsolveError, ValueError):
    """The data or options cannot be used as given."""


class LimitError(InputError):
    """The input is past a stated limit."""


class CollinearityError(InputError):
    """Some columns differ from a combination of the others by too little to tell from rounding.

    `columns` are their positions among the encoded columns; `names`, if given, are those of all columns.
    """

    def __init__(self, columns: Sequence[int], names: Sequence[str] | None = None) -> None:
        super().__init__(columns, names)
        self.columns, self.names = list(columns), names

    def __str__(self) -> str:
        shown = ", ".join(str(j) if self.names is None else repr(self.names[j]) for j in self.columns)
        return (
            f"The columns {shown} are so nearly collinear or constant that rounding hides what they add; "
            "centre them before taking powers or products, or drop one."
        )


class MissingDataError(InputError):
    """A problem file names a data file that is not at hand."""


class SeparationError(InputError):
    """The request needs a finite maximum of the likelihood, and the data have none."""


class SolverError(EvsolveError, RuntimeError):
    """A problem was not solved to the accuracy required."""


class MendedWarning(UserWarning):
    """A saved model gives other answers than in the release that saved it, because a fault was mended."""

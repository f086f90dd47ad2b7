"""The errors that evsolve raises on purpose. Each message is one sentence that names the cause."""

from collections.abc import Sequence


class EvsolveError(Exception):
    """The base class of every error that evsolve raises on purpose. Its message names the cause."""


class InputError(EvsolveError, ValueError):
    """The data or options cannot be used as given. It is also a `ValueError`."""


class LimitError(InputError):
    """The input is past a stated limit, such as the number of classes or of coefficients."""


class CollinearityError(InputError):
    """Some columns differ from a combination of the others by too little to tell from rounding.

    High powers of a year do so. Centre such columns first, or drop one. Exact collinearity is no error.

    Parameters
    ----------
    columns : sequence of int
        The positions of these columns among the encoded columns.
    names : sequence of str, optional
        The names of all the encoded columns, for the message.
    """

    def __init__(self, columns: Sequence[int], names: Sequence[str] | None = None) -> None:
        super().__init__(columns, names)
        self.columns = list(columns)
        self.names = names

    def __str__(self) -> str:
        if self.names is None:
            shown = ", ".join(str(column) for column in self.columns)
        else:
            shown = ", ".join(repr(self.names[column]) for column in self.columns)
        return (
            f"The columns {shown} are so nearly collinear or constant that rounding hides what they add; "
            "centre them before taking powers or products, or drop one."
        )


class MissingDataError(InputError):
    """A problem file names a data file that is not at hand."""


class SeparationError(InputError):
    """The request needs a finite maximum of the likelihood, and the data have none.

    That happens when a combination of the columns separates some classes perfectly. Exact predictions still
    exist, but the normal approximation does not. Soft targets or an l2 penalty give a finite maximum.
    """


class SolverError(EvsolveError, RuntimeError):
    """An optimisation problem was not solved to the accuracy required. It is also a `RuntimeError`."""


class MendedWarning(UserWarning):
    """A saved model gives other answers than in the release that saved it, because a fault was mended."""

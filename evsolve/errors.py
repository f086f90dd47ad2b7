"""The errors that evsolve raises on purpose. Each message is one sentence that names the cause."""


class EvsolveError(Exception):
    """Base of every deliberate error."""


class InputError(EvsolveError, ValueError):
    """The data or options cannot be used as given."""


class LimitError(InputError):
    """The input is past a stated limit."""


class SeparationError(InputError):
    """The request needs a finite maximum of the likelihood, and the data have none."""


class SolverError(EvsolveError, RuntimeError):
    """A problem was not solved to the accuracy required."""

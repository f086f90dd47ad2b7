"""The mended faults that change the answers of a model saved by an earlier release.

Faults in formulas are reported by `read_design`. Every other one has a function here, which returns a
sentence if the fault touched the model, and None otherwise.
"""

from collections.abc import Callable

from evsolve.inference.fitted_model import FittedModel

# Each fault, with the last file format of a release that had it.
_FAULTS: list[tuple[int, Callable[[FittedModel], str | None]]] = []


def mended_faults(version: int, model: FittedModel) -> list[str]:
    """Return a sentence for each fault that touched this model, which was read from a file of that format."""
    sentences = [describe(model) for last_version, describe in _FAULTS if version <= last_version]
    return [sentence for sentence in sentences if sentence is not None]

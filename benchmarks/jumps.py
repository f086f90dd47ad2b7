"""Change one setting at a time, and look for jumps in the time of a row."""

from typing import NamedTuple

import numpy as np

from benchmarks.timing import duration, figure, once
from evsolve import EvidentialLogisticRegression

_NEW_ROWS = 3
_SIGNAL = 3.0  # the logits' standard deviation, at which the smaller tables are nearly separated
_USUAL = {"rows": 300, "columns": 30, "classes": 4}
_PENALTIES = ({"l2": 1}, {"l1": 1}, {})


class Sweep(NamedTuple):
    setting: str
    values: tuple[float, ...]
    others: dict[str, float]  # where they differ from the usual ones


def sweeps():
    for n_classes in 2, 4, 8:
        yield Sweep("l2", (100, 10, 1, 0.1, 0.01, 0.001, 0.0001, 0), {"classes": n_classes})
        yield Sweep("l1", (100, 10, 1, 0.1, 0.01), {"classes": n_classes})
    for penalty in _PENALTIES:
        yield Sweep("rows", (30, 100, 300, 1000, 3000, 10_000), penalty)
        yield Sweep("columns", (3, 10, 30, 100, 300, 1000), penalty)
        yield Sweep("classes", (3, 4, 5, 6, 8), {"rows": 1000, **penalty})


def time_of_a_row(rows, columns, classes, **penalty):
    """Return the mean over a model's first few rows, which includes preparing what they share."""
    random = np.random.default_rng(0)
    features = random.normal(size=(rows + _NEW_ROWS, columns))
    slopes = _SIGNAL * random.normal(size=(columns, classes)) / np.sqrt(columns)
    logits = features[:rows] @ slopes
    codes = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    model = EvidentialLogisticRegression(**penalty).fit(features[:rows], codes)
    taken, _ = once(lambda: model.predict_belief(features[rows:]))
    return taken / _NEW_ROWS


def _load_kernels():
    for penalty in (*_PENALTIES, {"l2": 0.001}):
        for shape in (30, 3, 2), (30, 70, 2), (30, 3, 4), (30, 30, 4), (10_000, 3, 3), (300, 300, 3):
            time_of_a_row(*shape, **penalty)


def jumps():
    _load_kernels()
    for setting, values, others in sweeps():
        times = np.array([time_of_a_row(**_USUAL | others | {setting: value}) for value in values])
        ratios = np.maximum(times[1:] / times[:-1], times[:-1] / times[1:])
        worst = ratios.argmax()
        yield {
            "setting": f"{setting}: {', '.join(f'{value:g}' for value in values)}",
            "with": ", ".join(f"{name} {value:g}" for name, value in others.items()) or "no penalty",
            "one row": f"{duration(times.min())} to {duration(times.max())}",
            "greatest jump": f"{figure(ratios[worst])} × ({values[worst]:g} to {values[worst + 1]:g})",
        }

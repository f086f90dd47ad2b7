"""Rows at a category of many levels, without a penalty, through the public interface alone."""

import numpy as np
import pandas as pd

from benchmarks.timing import duration, once, with_error
from evsolve import EvidentialLogisticRegression

ROWS_A_LEVEL = {2: 5, 3: 10}  # by the number of classes, so that about a tenth of the levels lack one


def with_levels(n_levels, n_classes, n_numbers):
    """Return a table of one category and some numbers, its classes, and how many each row's level has."""
    random = np.random.default_rng(0)
    level = np.arange(ROWS_A_LEVEL[n_classes] * n_levels) % n_levels
    numbers = random.normal(size=(len(level), n_numbers))
    logits = random.normal(0, 0.35, (n_levels, n_classes))[level]
    logits += numbers @ random.normal(0, 0.5, (n_numbers, n_classes))
    codes = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    table = pd.DataFrame(numbers).add_prefix("x").assign(level=pd.Categorical(level))
    return table, codes, pd.Series(codes).groupby(level).transform("nunique").to_numpy()


def level_row(n_levels, n_classes, n_numbers, lacking=True):
    """Time the fit, the first row, a further one, and with `lacking` one whose level lacks a class."""
    table, codes, n_seen = with_levels(n_levels, n_classes, n_numbers)
    fit, model = once(lambda: EvidentialLogisticRegression().fit(table, codes))

    def timed(position):
        taken, belief = once(lambda: model.predict_belief(table.iloc[[position]]))
        return with_error(taken, np.max(belief.summary_stderr[:2]))

    first, second = np.flatnonzero(n_seen == n_classes)[:2]
    return {
        "case": f"{n_levels:,} levels and {n_numbers} numbers ({len(table):,} rows, {n_classes} classes)",
        "fit": duration(fit),
        "the first row": timed(first),
        "a further row": timed(second),
        "a row whose level lacks a class": timed(np.argmin(n_seen)) if lacking else "–",
    }


def level_rows(lacking_of_three=True):
    """Yield the table. Without the reductions, a level that lacks one of three classes takes many minutes."""
    for n_classes in 2, 3:
        level_row(100, n_classes, 1, n_classes == 2 or lacking_of_three)  # loads the kernels
    for n_numbers in 0, 3:
        yield level_row(1000, 2, n_numbers)
        yield level_row(500, 3, n_numbers, lacking_of_three)

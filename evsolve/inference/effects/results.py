"""What the tables of effects, combinations and effective values share."""

from typing import Any

import pandas as pd

from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.profiles.cut import Cut

ESTIMATES = ("estimate", "lower", "upper")


def is_penalised(model: FittedModel) -> bool:
    """Return whether a penalty, a prior or soft targets make a confidence level only nominal."""
    evidence = model.evidence
    return bool(evidence.prior) or evidence.training.smoothing is not None


def zero_cells(model: FittedModel, cut: Cut, excess: float) -> dict[str, float]:
    """Return the plausibility of a hypothesis that has this excess, and its p-value where that is valid."""
    cells = {"pl_zero": cut.plausibility(excess)}
    if cut.level is not None and not is_penalised(model):
        cells["p_value"] = cut.p_value(excess)
    return cells


def labelled(records: list[dict[Any, Any]], cut: Cut) -> pd.DataFrame:
    """Return the records as a table whose `attrs` hold the cut."""
    table = pd.DataFrame(records)
    table.attrs.update(level=cut.level, possibility=cut.possibility, dispersion=cut.dispersion)
    return table


def cut_for(model: FittedModel, cut: Cut, dispersion: Any) -> Cut:
    """Return the user's cut as it applies to a model's data, under the user's `dispersion`."""
    return cut.given(model.evidence).dispersed(dispersion, model.fit, model.evidence)

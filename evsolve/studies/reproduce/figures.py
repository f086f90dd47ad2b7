"""The paper's figures, drawn with the plots that users have."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from evsolve.inference.fitted_model import FittedModel
from evsolve.model.families.base import INTERCEPT
from evsolve.reports import plots
from evsolve.reports.plots.maps import Map
from evsolve.reports.plots.parts import panels
from evsolve.studies.reproduce.tables import AGES, POINTS_U, WINE

_STANDARD_WINES = ((0.1, -0.5), (-0.35, -0.47))  # the rows of Figure 7
_SIMPLEX_PANEL = (5.8, 5.2)


def chdage_figures(model: FittedModel) -> Iterator[tuple[str, Any]]:
    """Yield each figure on coronary heart disease, after the stem of its file's name."""
    yield "figure-02-contours", plots.plot_contours(model, [INTERCEPT, "age"]).figure
    yield "figure-03-coefficients", plots.plot_coefficients(model)[0].figure
    for ax, age in zip(panels(len(AGES), size=(4.6, 3.4)), AGES, strict=True):
        plots.plot_probability(model, {"age": age}, ax=ax)
    yield "figure-04-probabilities", ax.figure
    yield "figure-05-masses", plots.plot_masses(model).figure


def wine_figures(model: FittedModel) -> Iterator[tuple[str, Any]]:
    """Yield each figure on the wines, after the stem of its file's name."""
    features = model.evidence.training.features
    rows = features.mean(axis=0) + np.array(_STANDARD_WINES) * features.std(axis=0, ddof=1)
    for ax, row in zip(panels(2, size=_SIMPLEX_PANEL), rows, strict=True):
        plots.plot_simplex(model, dict(zip(WINE, row, strict=True)), ax=ax)
    yield "figure-07-simplex", ax.figure
    for ax, u in zip(panels(2, size=_SIMPLEX_PANEL), POINTS_U, strict=True):
        plots.plot_simplex(model, WINE, u=u, ax=ax)
    yield "figure-09-regions", ax.figure
    predictions = Map(model, tol=0.002)
    yield "figure-11-plausibility", predictions.plausibility()[0].figure
    yield "figure-12-masses", predictions.masses()[0].figure

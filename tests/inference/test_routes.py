"""Which route and reduction a fit gets, and the quadrature rule."""

from collections import Counter
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from scipy.special import expit

from evsolve import GaussianRandomFuzzyVector, SolverError
from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.predictive.quadrature import integrate_sides, kronrod_rule, side_peaks
from evsolve.inference.predictive.reductions import REDUCTIONS
from evsolve.inference.predictive.routes import averages
from tests import plain
from tests.inference.test_shortcuts import EXAMPLES, fitted, on_small_tables
from tests.samples import fit, sample


@pytest.mark.parametrize(
    ("route", "data", "options"),
    [
        ("ProbabilityPrior", {}, {"prior": GaussianRandomFuzzyVector(np.zeros(6), np.eye(6), np.inf)}),
        ("RandomPrior", {}, {"prior": GaussianRandomFuzzyVector(np.zeros(6), np.eye(6), np.eye(6))}),
        ("PlainDraws", {"classes": 2}, {"draws": 10}),
        ("SeriesQuadrature", {"classes": 2, "rows": 5000}, {}),
        ("Quadrature", {"classes": 2, "rows": 5000}, {"solver": "clarabel", "mode": "normal"}),
        ("Quadrature", {"classes": 2}, {}),
        ("NoControl", {}, {"mode": "normal"}),
        ("CubicControl", {}, {}),
        ("LassoControl", {}, {"l1": 1.0}),
        ("SteepControl", {"features": 24}, {"l2": 0.01}),
        ("PlanesControl", {"rows": 6}, {}),
    ],
)
def test_the_route_of_each_kind_of_fit(route, data, options):
    predictor = fit(*sample(0, **data), **options).model_.predictor
    assert type(predictor.route).__name__ == route


def test_the_property_test_meets_every_reduction_and_every_route_with_a_shortcut():
    met = Counter()
    with on_small_tables():
        for case in EXAMPLES:
            model, rows = fitted("logit", case)
            predictor, features = model.predictor, model.encode(rows)
            identified = predictor.fit.coordinates.identified(features)
            met[type(predictor.route).__name__] += 1
            for reduction in predictor.reductions:
                met[type(reduction).__name__] += len(list(reduction.shares(features, identified)))
    routes = [
        "Quadrature",
        "SeriesQuadrature",
        "CubicControl",
        "LassoControl",
        "SteepControl",
        "PlanesControl",
    ]
    assert set(+met) == {*routes, *(reduction.__name__ for reduction in REDUCTIONS)}


@pytest.mark.slow
def test_a_row_that_stalls_the_quasi_newton_steps_gets_planes_and_the_plain_answer():
    X, y = sample(1, rows=60, features=12, classes=5, signal=3.0)
    model = FittedModel.train(X, y, l2=1e-3)
    with patch.object(averages, "solve_first", wraps=averages.solve_first) as making_planes:
        belief = model.beliefs(X[:2])
    assert making_planes.called
    assert_array_equal(model.beliefs(X[1:2]).mass[0], belief.mass[1])
    gap = np.abs(belief.belief()[0] - plain.single_beliefs(model, X[:1]))
    assert (gap <= 5 * belief.summary_stderr.belief[0] + 3e-4).all()


def test_the_rules_are_exact_to_their_degrees():
    nodes, kronrod, gauss = kronrod_rule()
    powers = np.arange(32)
    values = nodes ** powers[:, None]
    assert_allclose(values @ kronrod, 1 / (powers + 1), atol=1e-14)
    assert_allclose(values[:20] @ gauss, 1 / (powers[:20] + 1), atol=1e-14)
    assert np.count_nonzero(gauss) == 10 and (kronrod > 0).all()


def one_query():
    X, y = sample(0, classes=2)
    model = fit(X, y).model_
    return model.fit, model.fit.queries(X[:1]), model.evidence.training.totals


@pytest.mark.parametrize("scale", [1e-4, 0.1, 1.0, 100.0])
def test_the_areas_match_quadpack_whatever_the_first_guess(scale):
    model_fit, queries, totals = one_query()
    peaks = side_peaks(model_fit, queries)

    def falling(sides, z):
        return np.exp(-(z - peaks[sides, None]) / scale)

    sides = integrate_sides(model_fit, falling, queries, totals)
    for peak, area, error in zip(peaks, sides.area, sides.error, strict=True):
        exact, _ = quad(
            lambda d, peak=peak: np.exp(-d / scale) * expit(peak + d) * expit(-peak - d),
            0,
            min(40 * scale, 40),
            epsabs=1e-12,
        )
        assert abs(area - exact) <= error < 2e-6


def test_an_integrand_of_noise_is_an_error():
    model_fit, queries, totals = one_query()
    rng = np.random.default_rng(0)
    with pytest.raises(SolverError, match="did not converge"):
        integrate_sides(model_fit, lambda sides, z: rng.uniform(size=z.shape), queries, totals)

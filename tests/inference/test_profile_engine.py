"""The search for a level, and for the extremes of a smooth function that is no class's probability."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit

from evsolve import EvidentialLogisticRegression
from evsolve._util.arrays import unit_rows
from evsolve.inference.profiles.descent import Objective, least_values
from evsolve.inference.profiles.level import Excess, find_level, level_of, radius_of
from evsolve.inference.profiles.region import Region

LEVEL = level_of(0.1465)


@pytest.mark.parametrize("with_slopes", [False, True])
def test_a_normal_excess_is_solved_in_one_step(with_slopes):
    spread = np.array([0.1, 1.0, 3.0])
    rounds = []

    def excess_at(paths, distance):
        rounds.append(paths)
        slope = distance / spread[paths] ** 2
        return Excess(distance * slope / 2, slope if with_slopes else None)

    assert find_level(excess_at, LEVEL, np.ones(3)) == pytest.approx(radius_of(LEVEL) * spread, rel=1e-12)
    assert len(rounds) == 2


class RiskDifference(Objective):
    """The log-odds of (1 + d) / 2, for a difference d of mean probabilities; then its negative."""

    def __init__(self, treated, untreated):
        self.treated = treated
        self.untreated = untreated

    def evaluate(self, functions, point):
        first = expit(point @ self.treated.T)
        second = expit(point @ self.untreated.T)
        share = (1 + (first - second).mean(axis=1)) / 2
        gradient = (first * (1 - first)) @ self.treated - (second * (1 - second)) @ self.untreated
        gradient /= (2 * len(self.treated) * share * (1 - share))[:, None]
        sign = np.where(functions == 0, 1.0, -1.0)
        return sign * logit(share), sign[:, None] * gradient


@pytest.mark.parametrize("n_rows", [25, 200])
def test_the_extremes_of_a_risk_difference_equal_a_direct_search(n_rows):
    random = np.random.default_rng(1)
    X = np.column_stack([np.arange(n_rows) % 2, random.normal(size=(n_rows, 2))])
    y = random.uniform(size=n_rows) < expit(X @ [1.0, 0.7, -0.4] - 0.5)
    fit = EvidentialLogisticRegression().fit(X, y).model_.fit
    treated, untreated = (fit.queries(np.column_stack([np.full(n_rows, t), X[:, 1:]])) for t in (1.0, 0.0))
    objective = RiskDifference(treated, untreated)
    both = np.arange(2)

    region = Region.exact(fit, np.eye(len(fit.coef))[None], LEVEL)
    downhill = -unit_rows(objective.evaluate(both, np.tile(fit.coef, (2, 1)))[1])
    found = least_values(region, objective, np.zeros(2, int), downhill[:, None])

    def unused_excess(coef):
        return LEVEL + fit.loss - fit.likelihood.loss_and_gradient(coef)[0]

    for function in both:
        direct = minimize(
            lambda coef, function=function: objective.evaluate(both[[function]], coef[None])[0].item(),
            fit.coef,
            method="SLSQP",
            constraints={"type": "ineq", "fun": unused_excess},
            options={"ftol": 1e-12},
        )
        assert found[function] == pytest.approx(direct.fun, abs=1e-6)

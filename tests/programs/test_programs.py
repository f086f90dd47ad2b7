"""The cvxpy programs themselves, against the likelihood's kernels and optima known in closed form."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit, xlogy

from evsolve import EvidentialOrdinalRegression
from evsolve.programs.counts import most_committed
from evsolve.programs.likelihood import FitProgram, PossibilityPrograms, log_likelihood
from evsolve.programs.normal import NormalProgram
from evsolve.programs.profile import ProfilePrograms
from evsolve.programs.reduction import of_the_fit
from evsolve.programs.running import solve
from evsolve.programs.separation import lowering_direction, separating_direction
from evsolve.programs.standalone import standalone_program
from tests.samples import fit, ordered_sample, sample

MODELS = {
    "binary": lambda: fit(*sample(0, rows=20, classes=2)),
    "three classes": lambda: fit(*sample(0, rows=20)),
    "weights": lambda: fit(*sample(0, rows=20), np.linspace(0.5, 3, 20)),
    "soft targets": lambda: fit(*sample(0, rows=20), soft_targets=True),
    "l1": lambda: fit(*sample(0, rows=20), l1=0.5),
    "l2": lambda: fit(*sample(0, rows=20), l2=0.5),
    "ordinal": lambda: EvidentialOrdinalRegression().fit(*ordered_sample(0, rows=20)),
}


def optimum(problem):
    assert solve(problem, cp.CLARABEL, {}) == cp.OPTIMAL
    return problem.value


def loss_at(model, coef):
    return model.likelihood.loss_and_gradient(coef)[0]


def binomial(successes, trials, p):
    return xlogy(successes, p) + xlogy(trials - successes, 1 - p)


def two_groups(successes):
    """Return a fit with ten rows at each of x = 0 and 1, and those two rows in its coordinates.

    The groups have independent probabilities, so each has a binomial likelihood.
    """
    y = np.concatenate([np.arange(10) < count for count in successes])
    model = fit(np.repeat([[0.0], [1.0]], 10, axis=0), y).model_.fit
    return model, model.coordinates.transform(np.array([[0.0], [1.0]]))


@pytest.mark.parametrize("name", MODELS)
def test_the_objective_and_its_maximum_are_those_of_the_kernels(name):
    model = MODELS[name]().model_.fit
    rng = np.random.default_rng(0)
    for coef in model.coef * rng.uniform(0.5, 1.5, (3, len(model.coef))):
        stated = log_likelihood(model.likelihood, cp.Constant(coef), None)
        assert stated.value == pytest.approx(-loss_at(model, coef), abs=1e-10)

    program = FitProgram(model.likelihood)
    assert optimum(program.problem) == pytest.approx(-model.loss, abs=1e-6)
    assert loss_at(model, program.beta.value) == pytest.approx(model.loss, abs=1e-6)


@pytest.mark.parametrize(("k", "threshold", "best"), [(1, 0.6, 0.6), (1, 0.1, 0.3), (0, 0.1, 0.1)])
def test_a_class_is_best_served_by_the_nearest_probability_that_predicts_it(k, threshold, best):
    model, rows = two_groups([3, 6])
    log_u = np.log([1 - threshold, threshold])
    expected = binomial(3, 10, best) + binomial(6, 10, 0.6)
    program = PossibilityPrograms(model).posed(rows[0], k, log_u)
    assert optimum(program.problem) == pytest.approx(expected, abs=1e-6)


def test_one_profile_program_is_posed_again_for_each_value():
    model, rows = two_groups([3, 6])
    programs = ProfilePrograms(model)
    first = programs.posed(rows[1:], np.zeros(1))
    for p in 0.2, 0.9:
        assert programs.posed(rows[1:], logit([p])) is first
        assert optimum(first.problem) == pytest.approx(binomial(3, 10, 0.3) + binomial(6, 10, p), abs=1e-6)


def test_reduced_programs_reach_the_supremum_of_separated_data():
    model, rows = two_groups([3, 10])
    log_u = np.log([0.4, 0.6])
    cases = [
        (FitProgram(model.likelihood, of_the_fit(model.likelihood)), 0.3),
        (PossibilityPrograms(model).posed(rows[0], 1, log_u), 0.6),
        (ProfilePrograms(model).posed(rows[:1], logit([0.8])), 0.8),
    ]
    for program, p in cases:
        assert len(program.unknowns) == 1
        assert optimum(program.problem) == pytest.approx(binomial(3, 10, p), abs=1e-6)
        whole = program.completed(program.beta.value)
        assert loss_at(model, whole) == pytest.approx(-binomial(3, 10, p), abs=1e-6)

    loss, constraints, coef = standalone_program(model, *model.likelihood.constraints(rows[0], 1, log_u))
    optimum(cp.Problem(cp.Minimize(loss), constraints))
    assert loss_at(model, coef.value) == pytest.approx(-binomial(3, 10, 0.6), abs=1e-6)


def test_a_likelihood_with_a_maximum_has_no_reduction():
    model, _ = two_groups([3, 6])
    assert of_the_fit(model.likelihood) is None


def test_the_normal_program_projects_each_draw_on_its_own():
    program = NormalProgram(3, 3)
    program.root.value = np.diag([2.0, 0.5])
    program.violation.value = np.array([[1.0, 1.0, -1.0], [1.0, -1.0, -1.0]])
    optimum(program.problem)
    assert_allclose(program.w.value, [[-0.5, -0.5, 0.0], [-2.0, 0.0, 0.0]], atol=1e-6)


def test_the_separating_direction_raises_every_row_that_can_rise():
    normals = np.array([[1.0, 0, 0], [-1, 0, 0], [0, 1, 0], [1, -1, 0.01]])
    slopes = normals @ separating_direction(normals)
    assert_allclose(slopes[:2], 0.0, atol=1e-9)
    assert slopes[2:].min() >= 1 - 1e-9


def test_the_lowering_direction_stays_in_the_cone():
    assert_allclose(lowering_direction(np.array([[1.0, 0.0]]), np.ones(2)), [0.0, -1.0], atol=1e-9)


def test_intervals_that_are_a_belief_function_give_its_masses():
    mass = most_committed(np.array([0.1, 0.2, 0.3]), np.array([0.5, 0.6, 0.7]))
    assert_allclose(mass, [0, 0.1, 0.2, 0, 0.3, 0, 0, 0.4], atol=1e-7)

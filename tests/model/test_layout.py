"""The layout's maps and bounds, and what a family demands of its link."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from evsolve.errors import InputError
from evsolve.model.families import MODELS, Model, family_of
from evsolve.model.families.cumulative import Ordinal
from evsolve.model.families.links import LOGIT, PROBIT
from evsolve.model.families.softmax import Softmax
from evsolve.model.layout import Layout
from evsolve.model.likelihood import build_likelihood
from evsolve.model.priors import Prior
from evsolve.model.problems import Kinks
from evsolve.model.training import TrainingSet

ORDINAL = Layout(n_outcomes=2, blocks=1, n_columns=3, n_gaps=2)


def built(family):
    random = np.random.default_rng(0)
    features = random.normal(3.0, 2.0, (60, 2))
    codes = np.arange(60) % family.n_classes
    return build_likelihood(TrainingSet.of(features, codes, np.ones(60), family, False), Prior())


@pytest.mark.parametrize(
    ("family", "link", "complaint"),
    [
        (Ordinal, PROBIT._replace(name="cauchit", kernel=None), "cauchit link has no kernel"),
        (Ordinal, PROBIT._replace(name="cloglog", symmetric=False), "cloglog link is not symmetric"),
        (Softmax, PROBIT, "no kernel for the probit link"),
    ],
)
def test_a_link_that_the_family_cannot_compute_is_refused(monkeypatch, family, link, complaint):
    monkeypatch.setitem(MODELS, "made-up", Model(family, link))
    with pytest.raises(InputError, match=complaint):
        family_of("made-up", 3)


def test_a_link_is_computed_by_its_own_kernel_whatever_its_name():
    family = Ordinal(3, "made-up", LOGIT._replace(name="renamed"))
    likelihood, _ = built(family)
    coef = np.array([0.3, -0.5, 0.2, 0.8])
    logits = family.queries(likelihood.layout.column_part(likelihood.design)) @ likelihood.by_class(coef).T
    expected = -np.vdot(likelihood.counts, np.log(family.probabilities(logits)))
    assert likelihood.loss_and_gradient(coef)[0] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(("model", "n_classes"), [("logit", 3), ("probit", 2), ("ordinal", 4)])
def test_the_maps_to_and_from_what_users_see_undo_each_other(model, n_classes):
    family = family_of(model, n_classes)
    likelihood, coordinates = built(family)
    layout = likelihood.layout
    to_shown, from_shown = family.shown_maps(layout.to_user(coordinates), layout.from_user(coordinates))
    assert_allclose(from_shown @ to_shown, np.eye(layout.size), atol=1e-12)


def test_a_change_makes_a_functional_involve_only_the_held_coefficient():
    functional = np.array([[0.6, 0.8, 0.0, -1.0, -1.0]])
    rotation = np.linalg.svd(ORDINAL.column_part(functional))[2].T
    change, inverse = ORDINAL.change_holding(functional, rotation, np.array([0]))
    assert_allclose(change @ inverse, np.eye(5), atol=1e-14)
    assert_allclose(np.abs(functional @ change), np.eye(1, 5), atol=1e-14)


def test_thresholds_differ_by_at_least_the_bounds_of_the_gaps_between_them():
    thresholds_and_slopes = family_of("ordinal", 4).to_shown(5)
    differences, least = ORDINAL.implied_bounds(thresholds_and_slopes, np.array([1.0, 2.0]))
    assert_array_equal(differences, [[-1, 1, 0, 0, 0], [-1, 0, 1, 0, 0], [0, -1, 1, 0, 0]])
    assert_array_equal(least, [1, 3, 2])


def test_moves_leave_the_closed_gap_of_an_empty_class_alone():
    functional = np.array([[0.6, 0.0, 0.0, 0.8, 0.0]])
    bounds = ORDINAL.lower_bounds(np.array([5.0, 0.0, 5.0, 5.0]))
    inside, moves = ORDINAL.moves_in_domain(np.array([1.0, 1.0, 1.0, -0.1, 1.0]), functional, bounds)
    assert ORDINAL.in_domain(inside)
    assert_allclose(moves, [[1 / 0.6, 0, 0, 0, 0]], atol=1e-15)


def test_each_variant_is_bounded_as_its_own_likelihood_would_be():
    likelihood, _ = built(family_of("ordinal", 4))
    counts = np.eye(4)[:, np.arange(60) % 2 * 2]
    at = Kinks.of(likelihood).at_for_totals(likelihood.layout, counts.sum(axis=1)[None], 1)
    assert_array_equal(at[0], Kinks.of(likelihood.with_counts(counts)).at)


def test_the_third_derivative_is_the_slope_of_the_hessian():
    likelihood, _ = built(family_of("logit", 3))
    random = np.random.default_rng(1)
    coef = random.normal(size=likelihood.size)
    moves = random.normal(size=(2, likelihood.size))
    evaluation = likelihood.new_evaluation()
    likelihood.loss_and_gradient(coef, evaluation)
    third = likelihood.family.third_derivative(likelihood, evaluation.terms, moves[None])
    step = 1e-5
    change = likelihood.hessian(coef + step * moves[1]) - likelihood.hessian(coef - step * moves[1])
    assert_allclose(third[0, 1], moves @ change @ moves.T / (2 * step), rtol=1e-6)

"""The solver in twice the precision, against the usual one and against answers that need no solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from evsolve.solvers.precise import PreciseNewton
from tests.samples import fit, sample, simplex


def precise_answers(model, row, u):
    solver = PreciseNewton.of(model.model_.fit)
    found = [[solver.solve(row, k, np.log(draw)) for k in range(u.shape[1])] for draw in u]
    return np.moveaxis(found, -1, 0)


@pytest.mark.parametrize("weighted", [False, True])
def test_it_agrees_with_the_usual_solver_where_gaps_are_wide(weighted):
    X, y = sample(1, rows=25, features=2, classes=3)
    X = np.column_stack([X, X.sum(axis=1)])  # collinear but for its rounding
    weights = 1 + np.arange(25) % 3 if weighted else None
    model = fit(X, y, weights, classes=[0, 1, 2, 3])
    u = simplex(0, 1, 4)
    value, lower, upper = precise_answers(model, X[0], u)
    assert_allclose(value, model.class_possibility(X[0], u), atol=1e-7, rtol=0)
    assert (lower <= value).all() and (value <= upper).all() and (upper - lower).max() < 1e-6


def rows_on_a_bend(bend):
    """Three groups, of which the middle one lies off the line through the others, and one far row."""
    points = np.array([[-1, bend], [0, 0], [1, bend], [0.5, 1]])
    return np.repeat(points, 6, axis=0) @ [[1, 0], [1, 1]], np.tile([0, 0, 0, 1, 1, 2], 4)


@pytest.mark.parametrize("bend", [2.0**-30, 2.0**-36])
def test_a_class_without_rows_gets_through_a_narrow_gap(bend):
    """The class can be cut off from all but the middle group, so the gap's width changes nothing."""
    X, y = rows_on_a_bend(bend)
    u = np.array([[0.2, 0.1, 0.05, 0.65]])
    model = fit(X, y, classes=[0, 1, 2, 3])
    # The same logits for the classes that have rows, and a free one for the fourth at the middle group.
    wide_X, _ = rows_on_a_bend(2.0**-14)
    expected = fit(wide_X, y, classes=[0, 1, 2, 3]).class_possibility(wide_X[6], u)[0, 3]
    nearly_closed = fit(*rows_on_a_bend(0.0), classes=[0, 1, 2, 3]).class_possibility(X[6], u)[0, 3]
    assert expected > nearly_closed + 1e-3

    possibility = model.class_possibility(X[6], u)[0, 3]
    lower, upper = (bound[0, 3] for bound in model.certify(X[6], u))
    assert possibility == pytest.approx(expected, abs=1e-7)
    assert lower - 1e-7 <= possibility <= upper + 1e-7 and upper - lower < 1e-6


def test_a_gap_that_only_rounding_opens_stays_closed():
    y = np.tile([0, 0, 0, 1, 1, 2], 4)
    whole = np.repeat([[1.0, 7], [2, 14], [3, 21], [1, 0]], 6, axis=0)
    u = np.array([[0.2, 0.1, 0.05, 0.65]])
    expected = fit(whole, y, classes=[0, 1, 2, 3]).class_possibility(whole[6], u)
    for shift in 0.0, 0.3, 5.1:
        X = whole / 10 + shift
        value, _, _ = precise_answers(fit(X, y, classes=[0, 1, 2, 3]), X[6], u)
        assert_allclose(value, expected, atol=1e-7, rtol=0)

import numpy as np
import pytest

from evsolve._util.roots import Evaluation, find_crossings
from evsolve.errors import SolverError


def search(function, start, slope=None, **options):
    """Return the crossings of function(positions, points), and the points tried for each."""
    tried = [[] for _ in start]

    def evaluate(positions, points):
        for position, point in zip(positions, points, strict=True):
            tried[position].append(point)
        return Evaluation(function(positions, points), slope(positions, points) if slope else None)

    return find_crossings(evaluate, np.array(start, float), **options), tried


ROOTS = np.array([1e-4, 0.3, 1.0, 7.0, 1e6])
POWERS = np.array([1.0, 0.5, 1.0, 3.0, 1.2])


def power(at, x):
    return (x / ROOTS[at]) ** POWERS[at]


def power_slope(at, x):
    return POWERS[at] * power(at, x) / x


@pytest.mark.parametrize("slope", [None, power_slope])
def test_a_batch_of_any_scale_is_solved_as_each_alone(slope):
    found, tried = search(power, np.ones(5), slope)
    assert found == pytest.approx(ROOTS, rel=1e-7)
    assert tried[2] == [1.0]
    for at in range(5):
        own_slope = slope and (lambda _, x, at=at: slope(at, x))
        alone, (points,) = search(lambda _, x, at=at: power(at, x), [1.0], own_slope)
        assert alone[0] == pytest.approx(found[at], rel=1e-12)
        assert len(points) == len(tried[at])


def test_slopes_save_evaluations():
    _, with_slopes = search(power, 1.3 * ROOTS, power_slope)
    _, without = search(power, 1.3 * ROOTS)
    assert sum(map(len, with_slopes)) < sum(map(len, without))


@pytest.mark.parametrize("unknown", [np.nan, 0.0, -1.0])
def test_a_slope_that_is_no_use_gives_way_to_the_secant(unknown):
    found, _ = search(power, np.ones(5), lambda _, x: np.full(len(x), unknown))
    assert found == pytest.approx(ROOTS, rel=1e-7)


@pytest.mark.parametrize("exponent", [0.5, 0.501, 1 / 3])
def test_a_function_on_which_newton_cycles(exponent):
    """Newton's step multiplies the error by 1 - 1 / exponent: it cycles, nearly does, or diverges."""

    def function(_, x):
        return 1 + np.sign(x - 5) * np.abs((x - 5) / 5) ** exponent

    def slope(_, x):
        with np.errstate(divide="ignore"):
            return exponent / 5 * np.abs((x - 5) / 5) ** (exponent - 1)

    plain = 4.0
    for _ in range(20):
        plain += (1 - function(0, plain)) / slope(0, plain)
    assert abs(plain - 5) > 0.8

    found, (tried,) = search(function, [4.0], slope)
    assert found == pytest.approx([5.0], rel=1e-8)
    assert len(tried) < 60


def test_a_flat_start_and_a_jump():
    found, _ = search(lambda _, x: np.maximum(x - 300, 0), [1.0])
    assert found == pytest.approx([301.0], rel=1e-9)
    found, _ = search(lambda _, x: np.where(x < np.pi, 0.0, 2.0), [1.0], resolution=1e-12)
    assert found == pytest.approx([np.pi], rel=2e-12)


def test_nothing_is_tried_beyond_the_limit():
    found, tried = search(lambda _, x: x / 10, [1.0, 50.0, 1.0], limit=np.array([4.0, 4.0, 20.0]))
    assert found == pytest.approx([4.0, 4.0, 10.0])
    assert max(tried[0] + tried[1]) == 4.0


def test_the_caller_can_stop_a_search():
    found = find_crossings(lambda at, x: Evaluation(x / 10, stop=at == 0), np.ones(2))
    assert found == pytest.approx([1.0, 10.0])


def test_no_functions_and_no_crossing():
    assert search(power, [])[0].shape == (0,)
    with pytest.raises(SolverError, match="not found"):
        search(lambda _, x: np.full(len(x), 0.5), [1.0])

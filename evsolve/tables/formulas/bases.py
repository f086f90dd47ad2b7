"""Polynomials, splines and scaling. formulaic computes all but R's ns, which it lacks."""

from typing import Any

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.tables.formulas.values import (
    MAX_COLUMNS,
    Learnt,
    Partition,
    column,
    count,
    listed,
    numbers,
    truth,
)

_CUBIC = 3
_SHOVE = 1 / 8  # R moves a knot off the boundary by this share of the way to the next knot


def transform(name: str, learnt: Learnt, x: Floats, /, *arguments: Any, **settings: Any) -> Floats:
    """Call one of formulaic's transforms, which learns from `x` unless `learnt` is filled."""
    from formulaic.transforms import TRANSFORMS

    state = _from_json(learnt)
    result = TRANSFORMS[name](x, *arguments, **settings, _state=state)
    if not learnt:
        learnt.update(_to_json(state))
    if isinstance(result, dict):
        return np.column_stack(list(result.values()))
    return np.asarray(result)


def _to_json(value: Any) -> Any:
    """Convert the state of a transform to plain JSON values."""
    if isinstance(value, dict):
        return {str(key): _to_json(entry) for key, entry in value.items()}
    return np.asarray(value).tolist()


def _from_json(value: Any) -> Any:
    """Restore the integer keys and the matrices in the state of a transform."""
    if isinstance(value, dict):
        return {int(key) if key.isdecimal() else key: _from_json(entry) for key, entry in value.items()}
    is_matrix = isinstance(value, list) and value and isinstance(value[0], list)
    if is_matrix:
        return np.array(value)
    return value


def scale(learnt: Learnt, /, x: Any, center: Any = True, scale: Any = True, ddof: Any = 1) -> Floats:
    """R's scale. `center` and `scale` are each TRUE, FALSE or the number to use."""
    values = column(x)
    return transform(
        "scale", learnt, values, center=_single(center), scale=_single(scale), ddof=_single(ddof)
    )


def center(learnt: Learnt, /, x: Any) -> Floats:
    return scale(learnt, x, scale=False)


def standardize(learnt: Learnt, /, x: Any, center: Any = True, rescale: Any = True, ddof: Any = 0) -> Floats:
    return scale(learnt, x, center, rescale, ddof)


def _single(setting: Any) -> Any:
    """Check a setting that must be one truth value or one number."""
    (value,) = listed(setting)
    if isinstance(value, bool):
        return value
    return float(numbers(value))


def poly(learnt: Learnt, /, x: Any, degree: Any = 1, raw: Any = False) -> Floats:
    """R's poly for one column: orthogonal polynomials or, with `raw`, plain powers."""
    values = column(x)
    degree = count(degree, "the degree")
    if truth(raw, "raw"):
        return transform("poly", learnt, values, degree=degree, raw=True)
    if not learnt and degree >= len(np.unique(values)):
        raise ValueError("its degree must be less than the number of distinct values")
    return transform("poly", learnt, values, degree=degree)


def b_spline(
    learnt: Learnt,
    /,
    x: Any,
    df: Any = None,
    knots: Any = None,
    degree: Any = _CUBIC,
    intercept: Any = False,
    lower_bound: Any = None,
    upper_bound: Any = None,
    extrapolation: Any = "extend",
    *,
    include_intercept: Any = False,
    boundary_knots: Any = None,
) -> Floats | Partition:
    """R's bs, which also takes patsy's and formulaic's arguments."""
    values = column(x)
    degree = count(degree, "the degree", least=0)
    whole = truth(intercept, "intercept") or truth(include_intercept, "include_intercept")
    if not learnt:
        lower, upper = _boundary(values, boundary_knots)
        if lower_bound is not None:
            lower = _single(lower_bound)
        if upper_bound is not None:
            upper = _single(upper_bound)
        sample = values
        if boundary_knots is not None or extrapolation != "extend":
            sample = values[(values >= lower) & (values <= upper)]
        least_df = degree + 1 if whole else degree
        inner = _inner_knots(sample, df, knots, least_df, lower, upper)
        # Other knots add nothing within the boundary, except that with a low one R's basis is whole.
        inside = [knot for knot in inner if lower < knot < upper]
        padded = [lower] * (degree + 1) + inside + [upper] * (degree + 1)
        learnt.update(lower_bound=lower, upper_bound=upper, knots=padded)
        if inner and inner[0] <= lower:
            learnt["whole"] = True
    whole = whole or "whole" in learnt
    basis = transform(
        "bs", learnt, values, degree=degree, include_intercept=whole, extrapolation=extrapolation
    )
    if whole:
        return Partition(basis)
    return basis


def natural_spline(
    learnt: Learnt,
    /,
    x: Any,
    df: Any = None,
    knots: Any = None,
    intercept: Any = False,
    boundary_knots: Any = None,
) -> Floats | Partition:
    """R's ns: the cubic B-splines, combined so that they are straight at and beyond the boundary."""
    from scipy.interpolate import BSpline

    values = column(x)
    whole = truth(intercept, "intercept")
    if not learnt:
        lower, upper = _boundary(values, boundary_knots)
        sample = values[(values >= lower) & (values <= upper)]
        least_df = 2 if whole else 1
        inner = _inner_knots(sample, df, knots, least_df, lower, upper)
        if not all(lower < knot < upper for knot in inner):
            raise ValueError(f"its knots must lie between {lower:g} and {upper:g}")
        learnt["knots"] = [lower] * (_CUBIC + 1) + inner + [upper] * (_CUBIC + 1)
    padded = np.array(learnt["knots"], dtype=float)
    ends = padded[[0, -1]]
    n_splines = len(padded) - _CUBIC - 1
    splines = BSpline(padded, np.eye(n_splines)[:, 1:], _CUBIC)  # the intercept replaces the first

    # The combinations whose second derivative is zero at both ends are the null space of two constraints.
    curvatures = splines(ends, nu=2)
    orthogonal, _ = np.linalg.qr(curvatures.T, mode="complete")
    straight = orthogonal[:, len(ends) :]

    # Beyond the boundary, each spline continues along its tangent.
    nearest = values.clip(*ends)
    beyond = values - nearest
    basis = (splines(nearest) + beyond[:, None] * splines(nearest, nu=1)) @ straight
    if whole:
        return Partition(np.column_stack([1 - basis.sum(axis=1), basis]))
    return basis


def _boundary(values: Floats, given: Any) -> tuple[float, float]:
    """Return the given boundary knots in order, or else the range of the values."""
    ends = [values.min(), values.max()] if given is None else sorted(numbers(listed(given)))
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise ValueError("it needs two different boundary knots")
    return float(ends[0]), float(ends[1])


def _inner_knots(
    sample: Floats, df: Any, knots: Any, least_df: int, lower: float, upper: float
) -> list[float]:
    """Return the given knots in order, or else the quantiles that `df` asks for."""
    if knots is not None:
        inner = np.sort(numbers(listed(knots)))
        if len(inner) > MAX_COLUMNS or not np.isfinite(inner).all():
            raise ValueError(f"it takes at most {MAX_COLUMNS} knots, all finite")
        return [float(knot) for knot in inner]
    n_knots = 0 if df is None else count(df, "df", least_df) - least_df
    inner = np.quantile(sample, np.linspace(0, 1, n_knots + 2)[1:-1])
    if (inner > lower).any():
        inner[inner == lower] += _SHOVE * (inner[inner > lower].min() - lower)
    if (inner < upper).any():
        inner[inner == upper] -= _SHOVE * (upper - inner[inner < upper].max())
    return [float(knot) for knot in inner]


def cubic_spline(
    name: str,
    learnt: Learnt,
    /,
    x: Any,
    df: Any = None,
    knots: Any = None,
    lower_bound: Any = None,
    upper_bound: Any = None,
    constraints: Any = None,
    *,
    extrapolation: Any = "extend",
) -> Floats | Partition:
    """patsy's cr or cc, as `name` says."""
    values = column(x)
    if constraints not in (None, "center"):
        raise ValueError("its constraints can only be 'center'")
    least_df = 1 if constraints else 2
    if df is not None:
        df = count(df, "df", least_df)
    if knots is not None:
        knots = _inner_knots(values, None, knots, least_df, -np.inf, np.inf)
    bounds = {"lower_bound": lower_bound, "upper_bound": upper_bound, "extrapolation": extrapolation}
    if name == "cr" and (df == least_df or knots == []):  # a line, on which formulaic's solver fails
        if constraints:
            return center(learnt, values)
        return b_spline(learnt, values, degree=1, intercept=True, **bounds)
    basis = transform(name, learnt, values, df=df, knots=knots, constraints=constraints, **bounds)
    if constraints:
        return basis
    return Partition(basis)

"""Which combinations of the columns are constant, judged against the rounding of each column.

Columns are standardised throughout, and a `triangle` is any matrix with their weighted products.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.errors import CollinearityError
from evsolve.model.compensated import precise_product, two_sum

# Each pair holds the spread that rounding can explain, and the spread that is clearly information.
ARITHMETIC, _CLEAR_OF_ARITHMETIC = 2e-14, 2e-13  # of a factorisation, relative to the standard deviation
_PRINTED, _CLEAR_OF_PRINTED = 1e-14, 1e-12  # of 15 digits, relative to the values
_SINGLE, _CLEAR_OF_SINGLE = 1.2e-7, 1e-6  # of float32, likewise
_SHARP = 1e-3  # the uncertainty, relative to a relation's coefficients, up to which it counts as known
_MARGIN = 4.0  # between the typical effect of rounding and its largest


def whole(features: Floats) -> Bools:
    """The columns that hold only whole numbers small enough to be exact."""
    return ((features == np.rint(features)) & (np.abs(features) <= 2.0**53)).all(axis=0)


def _single(features: Floats) -> Bools:
    """The columns that were rounded to float32: they fit its 24 bits, and need more than 21."""
    mantissas = np.frexp(features)[0]

    def fit(bits: int) -> Bools:
        scaled = mantissas * 2.0**bits
        return np.abs(scaled - np.rint(scaled)).max(axis=0) <= _PRINTED * 2.0**bits

    return fit(24) & ~fit(21) & ~(whole(features) & (np.abs(features).max(axis=0) <= 2.0**24))


class Rounding(NamedTuple):
    noise: Floats  # (features,): a spread up to this may be rounding
    clear: Floats  # a spread above this is information
    coarse: Bools  # whole numbers so large that the noise could hide a difference of one

    @classmethod
    def of(cls, features: Floats, mean: Floats, deviation: Floats, scale: Floats) -> "Rounding":
        size, varying = np.hypot(mean, deviation) / scale, np.where(deviation > 0, deviation / scale, 1.0)
        single = _single(features) & (deviation > 0)
        kinds = [single, whole(features) | (deviation == 0)]
        return cls(
            size * np.select(kinds, [_SINGLE, 0.0], _PRINTED) + ARITHMETIC * varying,
            size * np.select(kinds, [_CLEAR_OF_SINGLE, 0.0], _CLEAR_OF_PRINTED)
            + _CLEAR_OF_ARITHMETIC * varying,
            kinds[1] & ~single & (ARITHMETIC * deviation * len(features) ** 0.5 > 1 / _MARGIN),
        )


class Relations(NamedTuple):
    """The columns `dependent` are the columns `independent` times `coefficients`, up to rounding."""

    independent: Ints
    dependent: Ints
    coefficients: Floats  # (independent, dependent): zero where rounding could explain them
    noise: Floats  # (dependent,): the rounding of each relation
    uncertainty: Floats  # (dependent,): the most that it can move a coefficient of a column involved

    def columns(self) -> list[list[int]]:
        return sorted(
            sorted([j, *self.independent[used].tolist()])
            for j, used in zip(self.dependent.tolist(), self.coefficients.T != 0, strict=True)
        )


def find_relations(basis: Floats, spread: Floats, noise: Floats | float) -> Relations:
    """Each column outside a largest independent set, written in the fewest columns of that set."""
    rank, noise = len(spread), np.broadcast_to(noise, len(basis))
    factor, order = qr(basis.T, mode="r", pivoting=True)
    independent, dependent = order[:rank], order[rank:]
    coefficients = solve_triangular(factor[:, :rank], factor[:, rank:])
    of_relation = np.sqrt(noise[dependent] ** 2 + noise[independent] ** 2 @ coefficients**2)
    sensitivity = np.linalg.norm(basis / spread, axis=1)
    coefficients[np.abs(coefficients) < _MARGIN * np.outer(sensitivity[independent], of_relation)] = 0.0
    involved = np.where(coefficients != 0, sensitivity[independent, None], 0.0).max(axis=0, initial=0.0)
    uncertainty = of_relation * np.maximum(involved, sensitivity[dependent])
    return Relations(independent, dependent, coefficients, of_relation, uncertainty)


class Span(NamedTuple):
    basis: Floats  # (features, rank), orthonormal
    spread: Floats
    slack: float  # how far rounding can take a row out of it


def judged_span(features: Floats, triangle: Floats, rounding: Rounding, penalised: bool) -> Span:
    """The directions that hold information. A penalty on every slope settles the doubtful ones itself."""
    if len(triangle) > triangle.shape[1]:
        triangle = np.asarray(np.linalg.qr(triangle, mode="r"))
    basis, spread = _above(triangle, rounding.noise)
    relations = find_relations(basis, spread, rounding.noise)
    if not penalised:
        _refuse_doubtful(features, triangle, rounding, relations)
    if len(relations.dependent) and len(spread) and relations.uncertainty.max() < _SHARP:
        # Rounding tilts a relation towards faint directions, whose columns would then seem unidentified.
        rows = np.zeros_like(basis)
        rows[relations.independent], rows[relations.dependent] = np.eye(len(spread)), relations.coefficients.T
        rows = np.linalg.qr(rows)[0]
        _, spread, rotation = np.linalg.svd(triangle @ rows, full_matrices=False)
        basis = rows @ rotation.T
    return Span(basis, spread, _MARGIN * relations.noise.max(initial=0.0))


def _above(triangle: Floats, level: Floats) -> tuple[Floats, Floats]:
    """The basis and spreads of what is left without the combinations that spread less than `level`."""
    left, ratios, _ = np.linalg.svd(triangle / level, full_matrices=False)
    _, spread, directions = np.linalg.svd(left[:, ratios > 1].T @ triangle, full_matrices=False)
    return directions.T, spread


def _refuse_doubtful(features: Floats, triangle: Floats, rounding: Rounding, relations: Relations) -> None:
    """Refuse a direction just above the rounding, or one below it among columns that fade into it."""
    _, ratios, directions = np.linalg.svd((triangle / rounding.clear)[:, relations.independent])
    shares = np.linalg.norm(directions[ratios <= 1], axis=0) / rounding.clear[relations.independent]
    doubtful = set(relations.independent[shares > _SHARP * shares.max(initial=0.0)].tolist())
    vague = relations.uncertainty > _SHARP
    for at in np.flatnonzero(rounding.coarse[relations.dependent]):
        columns = [*relations.independent[relations.coefficients[:, at] != 0], relations.dependent[at]]
        vague[at] |= whole(features[:, columns]).all() and not _exact(features[:, columns])
    doubtful.update(relations.dependent[vague].tolist())
    doubtful.update(relations.independent[relations.coefficients[:, vague].any(axis=1)].tolist())
    if doubtful:
        raise CollinearityError(sorted(doubtful))


def _exact(columns: Floats) -> bool:
    """Whether the last of some columns of whole numbers is a combination of the others, to the last unit."""
    high, low = two_sum(columns, -columns[0])
    others = high[:, :-1] / np.abs(high[:, :-1]).max(axis=0)
    combination = np.linalg.lstsq(others, high[:, -1])[0] / np.abs(high[:, :-1]).max(axis=0)
    rest = precise_product(high, low, np.append(combination, -1.0)[:, None])
    return bool(np.abs(rest - others @ np.linalg.lstsq(others, rest)[0]).max() < _SHARP)

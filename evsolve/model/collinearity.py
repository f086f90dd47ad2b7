"""Which combinations of the columns are constant, judged against the rounding of each column.

Columns are standardised throughout, and a `triangle` is any matrix with their weighted products.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.errors import CollinearityError
from evsolve.model.compensated import Doubled, two_sum

# Each pair holds the spread that rounding can explain, and the spread that is clearly information.
ARITHMETIC = 2e-14  # of a factorisation, relative to the standard deviation
_CLEAR_OF_ARITHMETIC = 2e-13
_PRINTED = 1e-14  # of numbers printed to 15 digits, relative to the values
_CLEAR_OF_PRINTED = 1e-12
_SINGLE = 1.2e-7  # of float32, likewise
_CLEAR_OF_SINGLE = 1e-6

_SHARP = 1e-3  # the uncertainty, relative to a relation's coefficients, up to which it counts as known
_MARGIN = 4.0  # between the typical effect of rounding and its largest
_DOUBLE_BITS = 53
_SINGLE_BITS = 24
_FEW_BITS = 21  # numbers that need no more are taken to be exact, as halves and quarters are


def whole(features: Floats) -> Bools:
    """Return which columns hold only whole numbers that are small enough to be exact."""
    return ((features == np.rint(features)) & (np.abs(features) <= 2.0**_DOUBLE_BITS)).all(axis=0)


def _single(features: Floats) -> Bools:
    """Return which columns were rounded to float32: they fit its bits, and need nearly all of them."""
    mantissas, _ = np.frexp(features)

    def fit_in(bits: int) -> Bools:
        scaled = mantissas * 2.0**bits
        return np.abs(scaled - np.rint(scaled)).max(axis=0) <= _PRINTED * 2.0**bits

    exact_in_single = whole(features) & (np.abs(features).max(axis=0) <= 2.0**_SINGLE_BITS)
    return fit_in(_SINGLE_BITS) & ~fit_in(_FEW_BITS) & ~exact_in_single


class Rounding(NamedTuple):
    """How much of each standardised column's spread may be due to rounding."""

    noise: Floats  # (features,): a spread up to this may be rounding
    clear: Floats  # a spread above this is information
    coarse: Bools  # whole numbers so large that the noise could hide a difference of one

    @classmethod
    def of(cls, features: Floats, mean: Floats, deviation: Floats, scale: Floats) -> "Rounding":
        """Return the sum of the rounding in each column's stored values and that of our own arithmetic."""
        single = _single(features) & (deviation > 0)
        exact = (whole(features) | (deviation == 0)) & ~single
        magnitude = np.hypot(mean, deviation) / scale
        stored_noise = magnitude * np.select([single, exact], [_SINGLE, 0.0], _PRINTED)
        stored_clear = magnitude * np.select([single, exact], [_CLEAR_OF_SINGLE, 0.0], _CLEAR_OF_PRINTED)
        variation = np.where(deviation > 0, deviation / scale, 1.0)
        hides_a_unit = ARITHMETIC * deviation * len(features) ** 0.5 > 1 / _MARGIN
        return cls(
            noise=stored_noise + ARITHMETIC * variation,
            clear=stored_clear + _CLEAR_OF_ARITHMETIC * variation,
            coarse=exact & hides_a_unit,
        )


class Relations(NamedTuple):
    """The columns `dependent` are the columns `independent` times `coefficients`, up to rounding."""

    independent: Ints
    dependent: Ints
    coefficients: Floats  # (independent, dependent): zero where rounding could explain them
    noise: Floats  # (dependent,): the rounding of each relation
    uncertainty: Floats  # (dependent,): the most that it can move a coefficient of a column involved

    def columns(self) -> list[list[int]]:
        """Return the positions of the columns in each relation."""
        relations = []
        for dependent, coefficients in zip(self.dependent.tolist(), self.coefficients.T, strict=True):
            used = self.independent[coefficients != 0].tolist()
            relations.append(sorted([dependent, *used]))
        return sorted(relations)


def find_relations(basis: Floats, spread: Floats, noise: Floats | float) -> Relations:
    """Write each column outside a largest independent set in the fewest columns of that set."""
    rank = len(spread)
    noise = np.broadcast_to(noise, len(basis))
    factor, order = qr(basis.T, mode="r", pivoting=True)
    independent = order[:rank]
    dependent = order[rank:]
    coefficients = solve_triangular(factor[:, :rank], factor[:, rank:])

    relation_noise = np.sqrt(noise[dependent] ** 2 + noise[independent] ** 2 @ coefficients**2)
    sensitivity = np.linalg.norm(basis / spread, axis=1)  # of each column's coefficient to that noise
    is_noise = np.abs(coefficients) < _MARGIN * np.outer(sensitivity[independent], relation_noise)
    coefficients[is_noise] = 0.0

    of_involved = np.where(coefficients != 0, sensitivity[independent, None], 0.0).max(axis=0, initial=0.0)
    uncertainty = relation_noise * np.maximum(of_involved, sensitivity[dependent])
    return Relations(independent, dependent, coefficients, relation_noise, uncertainty)


class Span(NamedTuple):
    """The directions in which the standardised rows vary, and their standard deviation along each."""

    basis: Floats  # (features, rank), orthonormal
    spread: Floats
    slack: float  # how far rounding can take a row out of it


def judged_span(features: Floats, triangle: Floats, rounding: Rounding, penalised: bool) -> Span:
    """Return the directions that hold information, and refuse columns for which that is in doubt.

    `penalised` says that there is a penalty on every slope, which settles the doubtful directions itself.
    """
    if len(triangle) > triangle.shape[1]:
        triangle = np.asarray(np.linalg.qr(triangle, mode="r"))
    basis, spread = _directions_above(triangle, rounding.noise)
    relations = find_relations(basis, spread, rounding.noise)
    if not penalised:
        doubtful = _barely_independent(triangle, rounding, relations)
        doubtful |= _vaguely_dependent(features, rounding, relations)
        if doubtful:
            raise CollinearityError(sorted(doubtful))
    if len(relations.dependent) and len(spread) and relations.uncertainty.max() < _SHARP:
        # Rounding tilts a relation towards faint directions, whose columns would then seem unidentified.
        basis, spread = _directions_obeying(triangle, relations)
    return Span(basis, spread, _MARGIN * relations.noise.max(initial=0.0))


def _directions_above(triangle: Floats, level: Floats) -> tuple[Floats, Floats]:
    """Return the basis and spreads that remain without the combinations that spread less than `level`."""
    left, ratios, _ = np.linalg.svd(triangle / level, full_matrices=False)
    _, spread, directions = np.linalg.svd(left[:, ratios > 1].T @ triangle, full_matrices=False)
    return directions.T, spread


def _directions_obeying(triangle: Floats, relations: Relations) -> tuple[Floats, Floats]:
    """Return the basis and spreads of the subspace in which the relations hold exactly."""
    rank = len(relations.independent)
    spanning = np.zeros((triangle.shape[1], rank))
    spanning[relations.independent] = np.eye(rank)
    spanning[relations.dependent] = relations.coefficients.T
    orthonormal, _ = np.linalg.qr(spanning)
    _, spread, rotation = np.linalg.svd(triangle @ orthonormal, full_matrices=False)
    return orthonormal @ rotation.T, spread


def _barely_independent(triangle: Floats, rounding: Rounding, relations: Relations) -> set[int]:
    """Return the columns that take part in a direction above the rounding, but not clearly so."""
    independent = relations.independent
    _, ratios, directions = np.linalg.svd((triangle / rounding.clear)[:, independent])
    shares = np.linalg.norm(directions[ratios <= 1], axis=0) / rounding.clear[independent]
    takes_part = shares > _SHARP * shares.max(initial=0.0)
    return set(independent[takes_part].tolist())


def _vaguely_dependent(features: Floats, rounding: Rounding, relations: Relations) -> set[int]:
    """Return the columns of relations that rounding leaves uncertain, or that whole numbers disprove."""
    vague = relations.uncertainty > _SHARP
    for relation in np.flatnonzero(rounding.coarse[relations.dependent]):
        used = relations.independent[relations.coefficients[:, relation] != 0]
        columns = features[:, [*used, relations.dependent[relation]]]
        if whole(columns).all() and not _is_exact_combination(columns):
            vague[relation] = True
    in_vague_relation = relations.coefficients[:, vague].any(axis=1)
    return {*relations.dependent[vague].tolist(), *relations.independent[in_vague_relation].tolist()}


def _is_exact_combination(columns: Floats) -> bool:
    """Return whether the last of some columns of whole numbers combines the others, to the last unit."""
    high, low = two_sum(columns, -columns[0])
    largest = np.abs(high[:, :-1]).max(axis=0)
    others = high[:, :-1] / largest
    combination = np.linalg.lstsq(others, high[:, -1])[0] / largest
    residual = Doubled(high, low).times(np.append(combination, -1.0)[:, None]).high
    # The combination is itself rounded, so what the other columns explain of the residual does not count.
    unexplained = residual - others @ np.linalg.lstsq(others, residual)[0]
    return bool(np.abs(unexplained).max() < _SHARP)

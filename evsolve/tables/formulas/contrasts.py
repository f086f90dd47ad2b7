"""Decide which columns each term gets.

Some factors have columns that sum to one: categories, logical values and some splines. In a term such a
factor is either *full* or *reduced*, which leaves out its baseline's column. A *part* is a product of
factors, each in one of these two ways.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

Names = frozenset[str]


class Part(NamedTuple):
    term: str
    factors: tuple[str, ...]
    reduced: Names


def independent_parts(
    terms: Sequence[tuple[str, ...]], reducible: Collection[str], contrasted: Collection[str]
) -> list[Part]:
    """Split the terms into parts that share no column space with each other or with the intercept.

    R gives a factor contrasts where the rest of its term lies within an earlier term, even if that term has
    further numbers, as in `x:z + x:g`. This rule holds for the factors in `contrasted`.
    """
    parts = []
    covered = {Names()}
    for position, term in enumerate(terms):
        own = [name for name in term if name in reducible]
        numbers = Names(term).difference(own)
        new = [subset for subset in _subsets(own) if numbers | subset not in covered]
        for name in own:
            if name in contrasted and any(name not in subset for subset in new):
                rest = Names(term) - {name}
                if any(rest.issubset(earlier) for earlier in terms[:position]):
                    new = [subset for subset in new if name in subset]
        covered.update(numbers | subset for subset in new)
        for reduced, full in _merged(new, own):
            factors = tuple(name for name in term if name in numbers | reduced | full)
            parts.append(Part(":".join(term), factors, reduced))
    return parts


def penalised_parts(
    terms: Sequence[tuple[str, ...]], reducible: Collection[str], categories: Collection[str]
) -> list[Part]:
    """One part for each term, with every category full, so that a penalty favours no level.

    Other factors are reduced wherever earlier terms span what that leaves out.
    """
    parts = []
    covered = {Names()}
    for term in terms:
        own = [name for name in term if name in reducible]
        reduced = Names(name for name in own if name not in categories and Names(term) - {name} in covered)
        parts.append(Part(":".join(term), term, reduced))
        covered.update(Names(term) - subset for subset in _subsets(own))
    return parts


def _subsets(names: list[str]) -> Iterator[Names]:
    for size in range(len(names) + 1):
        yield from map(Names, combinations(names, size))


def _merged(subsets: list[Names], names: list[str]) -> list[tuple[Names, Names]]:
    """Join products of reduced factors into fewer parts, each as its reduced and its full factors.

    A part, and the same with one more reduced factor, together make that factor full.
    """
    parts = {position: (subset, Names()) for position, subset in enumerate(subsets)}
    positions = {part: position for position, part in parts.items()}
    while True:
        for position, (reduced, full) in parts.items():
            larger = [positions.get((reduced | {name}, full), -1) for name in names]
            later = [other for other in larger if other > position]
            if later:
                break
        else:
            return list(parts.values())
        other = min(later)
        joined = reduced, full | (parts[other][0] - reduced)
        del positions[parts.pop(position)], positions[parts[other]]
        parts[other] = joined
        positions[joined] = other

"""Decide which columns each term gets.

Some factors have columns that sum to one: categories, logical values and some splines. In a term such a
factor is either *full* or *reduced*, which leaves out its baseline's column. A *part* is a product of
factors, each in one of these two ways.
"""

import heapq
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

Names = frozenset[str]


class Part(NamedTuple):
    """A product of some of a term's factors, of which those in `reduced` lack their baseline's column."""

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
    covered = {Names()}  # the products of reduced factors that are spanned so far; at first, the intercept
    for position, term in enumerate(terms):
        own = [name for name in term if name in reducible]
        numbers = Names(term).difference(own)
        # In full, the term spans its numbers times each subset of its reducible factors, all reduced.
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
    """Return one part for each term, with every category full, so that a penalty favours no level.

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
    """Yield every subset, from the smallest to the largest."""
    for size in range(len(names) + 1):
        yield from map(Names, combinations(names, size))


def _merged(subsets: list[Names], names: list[str]) -> list[tuple[Names, Names]]:
    """Join products of reduced factors into fewer parts, each as its reduced and its full factors.

    A part, and the same with one more reduced factor, together make that factor full.
    """
    parts = {position: (subset, Names()) for position, subset in enumerate(subsets)}
    positions = {part: position for position, part in parts.items()}
    waiting = list(parts)  # a heap of the positions to try, so that the earliest part is joined first
    while waiting:
        position = heapq.heappop(waiting)
        if position not in parts:
            continue
        reduced, full = parts[position]
        larger = [positions.get((reduced | {name}, full), -1) for name in names]
        later = [other for other in larger if other > position]
        if not later:
            continue

        # The joined part takes the place of the larger one.
        other = min(later)
        other_reduced, _ = parts[other]
        joined_full = full | (other_reduced - reduced)
        del positions[parts.pop(position)]
        del positions[parts[other]]
        parts[other] = (reduced, joined_full)
        positions[parts[other]] = other

        # Parts with one reduced factor fewer may now join it, so they are tried again.
        for name in reduced:
            smaller = positions.get((reduced - {name}, joined_full))
            if smaller is not None:
                heapq.heappush(waiting, smaller)
    return list(parts.values())

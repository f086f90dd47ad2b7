"""The rows' Hessian on some coefficients, updated from step to step rather than formed anew.

Between neighbouring problems the curvature of most rows hardly changes. A row is summed again only when its
curvature has drifted by `_DRIFT`, so the Hessian is within that share of the exact one in every direction.

With one block of coefficients the Hessian is X' diag(w) X. With a block for every class, only differences
between blocks count, and there is one such sum for each *pair* of blocks. A lone block pairs with itself.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from evsolve._simd.jit import inlined, routine
from evsolve._simd.lanes import WIDTH, item, load, padded, put, splat, store, total
from evsolve._simd.products import aligned_zeros, clear
from evsolve._util.arrays import Floats, Ints
from evsolve.model.kernels import Evaluation, Packed, rows_curvature

_DRIFT = 0.1  # as much as a Hessian that the damped method reuses can be off
_MOST_COLUMNS = 1.25  # times those wanted: beyond it, columns that have left the set cost too much
_MOST_NEW = 0.15  # of the columns wanted: so many are summed sooner together with the rest
_MOST_TURNOVER = 16.0  # times the present curvature: all the changes summed, whose rounding stays behind
_BATCH = 64  # rows that are added at once
_TILE = 4  # rows of the sums at once, so that each loaded entry serves several


class RunningSums(NamedTuple):
    """The sums of each pair for one design, on the columns that the pair has wanted lately."""

    pairs: Ints  # (pairs, 2): the earlier block and the later one
    n_columns: Ints  # (pairs,); zero when nothing is kept
    columns: Ints  # (pairs, rank): starts with those columns, in order of arrival
    places: Ints  # (pairs, rank): each column's place among them, or -1
    sums: Floats  # (pairs, padded rank, padded rank): the lower triangle, by place
    summed: Floats  # (pairs, chunks, chunk): each row's curvature in the sums
    turnover: Floats  # (pairs,)
    # The rest is scratch space.
    wanted: Ints  # (rank,)
    current: Floats  # (chunks, chunk): each row's curvature now
    batch: Floats  # (_BATCH, padded rank): some rows' entries, by place
    changes: Floats  # (_BATCH,): of those rows' curvature

    @classmethod
    def empty(cls, n_blocks: int, n_chunks: int, rank: int, chunk: int) -> "RunningSums":
        """Allocate the sums for so many blocks, and a design of this shape."""
        pairs = [(0, 0)] if n_blocks == 1 else list(combinations(range(n_blocks), 2))
        return cls(
            pairs=np.array(pairs, np.int64).reshape(-1, 2),
            n_columns=np.zeros(len(pairs), np.int64),
            columns=np.zeros((len(pairs), rank), np.int64),
            places=np.zeros((len(pairs), rank), np.int64),
            sums=aligned_zeros(len(pairs), padded(rank), padded(rank)),
            summed=aligned_zeros(len(pairs), n_chunks, chunk),
            turnover=np.zeros(len(pairs)),
            wanted=np.zeros(rank, np.int64),
            current=aligned_zeros(n_chunks, chunk),
            batch=aligned_zeros(_BATCH, padded(rank)),
            changes=np.zeros(_BATCH),
        )


@routine
def update_sums(running: RunningSums, data: Packed, at: Evaluation, slots: Ints) -> None:
    """Bring the sums up to date, for the coefficients whose entry in `slots` is not negative."""
    rank = data.design.shape[1]
    for pair in range(len(running.pairs)):
        earlier = running.pairs[pair, 0]
        later = running.pairs[pair, 1]
        n_wanted = 0
        for column in range(rank):
            if slots[earlier * rank + column] >= 0 or slots[later * rank + column] >= 0:
                running.wanted[n_wanted] = column
                n_wanted += 1
        wanted = running.wanted[:n_wanted]

        total_curvature = 0.0
        for chunk in range(len(data.design)):
            curvatures = running.current[chunk]
            rows_curvature(data.own, data, at, chunk, earlier, later, curvatures)
            for i in range(len(curvatures)):
                curvatures[i] = abs(curvatures[i])  # between two blocks it is negative
                total_curvature += curvatures[i]

        if not _worth_keeping(running, pair, wanted, total_curvature):
            _restart(running, pair, wanted)
        for column in wanted:
            if running.places[pair, column] < 0:
                _add_column(running, pair, data.design, column)
        _add_drifted_rows(running, pair, data.design)


@routine
def write_sums(running: RunningSums, members: Ints, width: int, out: Floats) -> None:
    """Write the Hessian between some coefficients, in order, and the first `width`, which are of one block.

    `out` is flat in row order, and gets only the lower triangle.
    """
    rank = running.places.shape[1]
    own_block = members[0] // rank
    clear(out[: len(members) * width])
    for pair in range(len(running.pairs)):
        earlier = running.pairs[pair, 0]
        later = running.pairs[pair, 1]
        if own_block != earlier and own_block != later:
            continue
        places = running.places[pair]
        for a in range(len(members)):
            block = members[a] // rank
            if block != own_block and block != later:
                continue
            sign = 1.0 if block == own_block else -1.0
            place = places[members[a] - block * rank]
            for b in range(min(a + 1, width)):
                other = item(places, item(members, b) - own_block * rank)
                entry = item(running.sums, (pair, max(place, other), min(place, other)))
                put(out, a * width + b, item(out, a * width + b) + sign * entry)


@inlined
def _worth_keeping(running: RunningSums, pair: int, wanted: Ints, total_curvature: float) -> bool:
    """Return whether updating a pair's sums is quicker than starting again, and about as exact."""
    n_kept = running.n_columns[pair]
    if n_kept == 0 or not running.turnover[pair] < _MOST_TURNOVER * total_curvature:
        return False
    n_new = 0
    for column in wanted:
        if running.places[pair, column] < 0:
            n_new += 1
    return n_new <= _MOST_NEW * len(wanted) and n_kept + n_new <= _MOST_COLUMNS * len(wanted)


@inlined
def _restart(running: RunningSums, pair: int, wanted: Ints) -> None:
    """Keep just the wanted columns, with no row summed yet."""
    for column in range(running.places.shape[1]):
        running.places[pair, column] = -1
    running.n_columns[pair] = 0
    for column in wanted:
        _new_place(running, pair, column)
    for chunk in range(running.summed.shape[1]):
        clear(running.summed[pair, chunk])
    running.turnover[pair] = 0.0


@inlined
def _new_place(running: RunningSums, pair: int, column: int) -> int:
    """Give a column the next place, with sums of zero, and return that place."""
    place = running.n_columns[pair]
    running.columns[pair, place] = column
    running.places[pair, column] = place
    running.n_columns[pair] = place + 1
    clear(running.sums[pair, place][: place + 1])
    return place


@inlined
def _add_column(running: RunningSums, pair: int, design: Floats, column: int) -> None:
    """Sum one more column against the others, under the same curvatures as theirs."""
    place = _new_place(running, pair, column)
    for chunk in range(len(design)):
        for other in range(place + 1):
            other_column = item(running.columns, (pair, other))
            products = splat(0.0)
            for i in range(0, design.shape[2], WIDTH):
                weighted = load(running.summed, (pair, chunk, i)) * load(design, (chunk, column, i))
                products += weighted * load(design, (chunk, other_column, i))
            running.sums[pair, place, other] += total(products)


@inlined
def _add_drifted_rows(running: RunningSums, pair: int, design: Floats) -> None:
    """Give every row that has drifted its present curvature."""
    columns = running.columns[pair]
    n_batched = 0
    for chunk in range(len(design)):
        for i in range(design.shape[2]):
            curvature = running.current[chunk, i]
            change = curvature - running.summed[pair, chunk, i]
            if abs(change) <= _DRIFT * curvature:
                continue
            running.summed[pair, chunk, i] = curvature
            running.turnover[pair] += abs(change)
            running.changes[n_batched] = change
            for place in range(running.n_columns[pair]):
                put(running.batch, (n_batched, place), item(design, (chunk, item(columns, place), i)))
            n_batched += 1
            if n_batched == _BATCH:
                _add_batch(running, pair, n_batched)
                n_batched = 0
    if n_batched:
        _add_batch(running, pair, n_batched)


@routine
def _add_batch(running: RunningSums, pair: int, n_rows: int) -> None:
    """Add the batched rows' squares, times their changes, to the lower triangle and a little past it."""
    sums = running.sums[pair]
    batch = running.batch
    for start in range(0, running.n_columns[pair], WIDTH):
        for a in range(start, running.n_columns[pair], _TILE):
            sum0 = sum1 = sum2 = sum3 = splat(0.0)
            for row in range(n_rows):
                entries = item(running.changes, row) * load(batch, (row, start))
                sum0 += item(batch, (row, a)) * entries
                sum1 += item(batch, (row, a + 1)) * entries
                sum2 += item(batch, (row, a + 2)) * entries
                sum3 += item(batch, (row, a + 3)) * entries
            store(sums, (a, start), load(sums, (a, start)) + sum0)
            store(sums, (a + 1, start), load(sums, (a + 1, start)) + sum1)
            store(sums, (a + 2, start), load(sums, (a + 2, start)) + sum2)
            store(sums, (a + 3, start), load(sums, (a + 3, start)) + sum3)

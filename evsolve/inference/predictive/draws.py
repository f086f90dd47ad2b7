"""Scrambled Sobol points on the simplex, in independent replicates whose scatter gives the standard error."""

import threading
from collections.abc import Iterator
from copy import deepcopy
from functools import lru_cache
from typing import Any

import numpy as np

from evsolve._util.arrays import Floats

REPLICATES = 16
_BITS = 30
_KEPT_ENTRIES = 2**21
_BLOCK_ENTRIES = 2**17


class SobolStreams:
    """Points inside the unit cube. Point i belongs to replicate i % REPLICATES."""

    def __init__(self, dimension: int, seed: Any) -> None:
        from scipy.stats import qmc

        streams = np.random.default_rng(seed).spawn(REPLICATES)
        self._engines = [qmc.Sobol(dimension, bits=_BITS, rng=stream) for stream in streams]

    def next(self, count: int) -> Floats:
        """Return the next points (count, dimension)."""
        cube = np.stack([engine.random(count // REPLICATES) for engine in self._engines], axis=1)
        return cube.reshape(count, -1) + 0.5 ** (_BITS + 1)  # half a step of the grid keeps them off zero

    def skip(self, count: int) -> None:
        if count:
            for engine in self._engines:
                engine.fast_forward(count // REPLICATES)


def simplex_points(cube: Floats) -> Floats:
    """Turn points (K - 1, draws) of the cube into points (K, draws) of the simplex.

    Each class in turn takes a Beta(1, classes left) share of the rest.
    """
    log_left = np.log(cube) / np.arange(len(cube), 0, -1)[:, None]
    points = np.ones((len(cube) + 1, cube.shape[1]))
    points[1:] = np.exp(np.cumsum(log_left, axis=0))
    points[:-1] *= -np.expm1(log_left)
    return points


class Draws:
    """The points of one seed, which every row shares. Draw i belongs to replicate i % REPLICATES.

    A block is (K + 1, draws): a uniform point of the simplex, then a uniform number. The first draws are
    kept, and later ones are made again for each caller.
    """

    def __init__(self, n_classes: int, seed: Any) -> None:
        self.n_classes = n_classes
        self._block = _power_of_two_below(_BLOCK_ENTRIES // n_classes)
        self._most_kept = _power_of_two_below(_KEPT_ENTRIES // n_classes)
        self._streams = SobolStreams(n_classes, seed)
        self._lock = threading.Lock()
        self._kept = np.empty((n_classes + 1, self._most_kept))
        self._n_kept = 0

    def between(self, start: int, stop: int) -> Iterator[Floats]:
        """Yield the draws from start to stop, both zero or powers of two, in blocks of bounded size."""
        kept_stop = min(stop, self._most_kept)
        self._keep_up_to(kept_stop)
        for first in range(start, kept_stop, self._block):
            last = min(first + self._block, kept_stop)
            yield np.ascontiguousarray(self._kept[:, first:last])

        if stop > self._most_kept:
            start = max(start, self._most_kept)
            streams = deepcopy(self._streams)
            streams.skip(start - self._most_kept)
            for first in range(start, stop, self._block):
                yield _block_of(streams, min(self._block, stop - first))

    def _keep_up_to(self, stop: int) -> None:
        with self._lock:
            while self._n_kept < stop:
                left_in_block = self._block - self._n_kept % self._block
                count = min(stop - self._n_kept, left_in_block)
                self._kept[:, self._n_kept : self._n_kept + count] = _block_of(self._streams, count)
                self._n_kept += count


def _block_of(streams: SobolStreams, count: int) -> Floats:
    cube = streams.next(count).T
    return np.vstack([simplex_points(cube[1:]), cube[0]])


def _power_of_two_below(limit: int) -> int:
    return 1 << (limit.bit_length() - 1)


@lru_cache(maxsize=8)
def draws_for(n_classes: int, seed: Any) -> Draws:
    """Return the draws of a seed, which calls share because scrambling them costs more than a row."""
    return Draws(n_classes, seed)


def independent_draws(n_classes: int, seed: int, count: int) -> Iterator[Floats]:
    """Yield ln u for independent uniform points of the simplex, in (draws, K) blocks of whole replicates."""
    random = np.random.default_rng(seed)
    block = _power_of_two_below(_BLOCK_ENTRIES // n_classes)
    for first in range(0, count, block):
        yield np.log(random.dirichlet(np.ones(n_classes), min(block, count - first)))

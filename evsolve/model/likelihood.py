"""The likelihood of a training set, and the steps that build it."""

from dataclasses import dataclass, replace

import numpy as np

from evsolve._simd.products import aligned_zeros
from evsolve._util.arrays import Floats, Ints, row_blocks
from evsolve._util.progress import Progress
from evsolve.errors import CollinearityError, LimitError
from evsolve.model.coordinates import Coordinates, block_length, find_coordinates
from evsolve.model.families.base import Family
from evsolve.model.layout import Layout
from evsolve.model.limits import (
    MAX_COLUMNS,
    MAX_FOR_DECOMPOSITION,
    MAX_FOR_NEWTON,
    MAX_PARAMETERS,
    check_memory,
    check_parameters,
)
from evsolve.model.objective import Objective
from evsolve.model.packing import LOG_ERROR, Chunks, QuadraticPenalties, mixed_columns, pack, write_chunks
from evsolve.model.priors import Prior
from evsolve.model.training import TrainingSet

_WIDE = 200  # columns, from which BLAS forms a Hessian sooner than the kernels
_LARGE = 1400  # parameters, from which the kernels' scratch space is worth saving
_STRONGEST_PRIOR = 1e14  # its precision, as a multiple of the data's


@dataclass(frozen=True, kw_only=True)
class Likelihood(Objective):
    """An `Objective` together with the family whose loss it is."""

    family: Family

    @classmethod
    def of_nothing(cls, family: Family) -> "Likelihood":
        """Return a likelihood without rows or slopes, whose coefficients are just the logits of one row."""
        layout = family.layout_for(n_columns=1)
        rows = Chunks.blank(layout, family.n_classes, n_rows=0)
        penalties = QuadraticPenalties(np.empty((layout.rank, 0)), np.empty((0, layout.size)), np.empty(0))
        packed = pack(layout, rows, penalties, LOG_ERROR, family.own_rows())
        return cls(
            family=family,
            layout=layout,
            packed=packed._replace(total_weight=1.0, residual_size=1.0),
            l1_weights=np.zeros(layout.size),
            n_rows=0,
            keeps_slopes=family.keeps_slopes,
        )

    def hessian(self, coef: Floats, progress: Progress = None) -> Floats:
        if self.rank < _WIDE and self.size < _LARGE:
            return super().hessian(coef)
        return self.family.wide_hessian(self, coef, progress)

    def anchored(self, coef: Floats) -> "Likelihood":
        """Return the same function less a constant, if that keeps more digits near `coef`."""
        packed, anchor_loss = self.family.anchor(self, coef)
        return replace(self, packed=packed, anchor_loss=anchor_loss)

    def plain(self) -> "Likelihood":
        """Return the likelihood without its anchor, which holds only for these rows and labels."""
        if not self.anchor_loss:
            return self
        old = self.packed
        rows = Chunks(old.design, old.counts, old.weights)
        penalties = QuadraticPenalties(old.ridge, self.gaussian_root, old.shift)
        packed = pack(self.layout, rows, penalties, old.design_error, self.family.own_rows())
        return replace(self, packed=packed, anchor_loss=0.0)

    def with_columns(self, columns: Floats, precision: Floats) -> "Likelihood":
        """Return that of the same rows with other columns (chunks, count, chunk), the constant first.

        Its only penalty is l2, with this `precision` (count, count).
        """
        old = self.packed
        n_chunks, n_columns, chunk = columns.shape
        layout = self.family.layout_for(n_columns, self.blocks)
        design = aligned_zeros(n_chunks, layout.rank, chunk)
        design[:, :n_columns] = columns
        ridge = np.empty((layout.rank, 0))
        if precision.any():
            values, vectors = np.linalg.eigh(precision[1:, 1:])
            ridge = np.zeros((layout.rank, n_columns - 1))
            ridge[1:n_columns] = vectors * np.sqrt(np.maximum(values, 0.0))
        penalties = QuadraticPenalties(ridge, np.empty((0, layout.size)), np.empty(0))
        rows = Chunks(design, old.counts, old.weights)
        packed = pack(layout, rows, penalties, old.design_error, self.family.own_rows())
        return replace(self, layout=layout, packed=packed, l1_weights=np.zeros(layout.size))

    def row_logits(self, points: Floats) -> Floats:
        """Return the training rows' free logits (points, rows, K - 1) at some coefficients."""
        queries = self.family.queries(self.layout.column_part(self.design))
        by_block = points.reshape(len(points), self.blocks, self.rank)
        return (queries @ by_block.transpose(0, 2, 1)).reshape(len(points), self.n_rows, -1)

    def score_gradients(self, points: Floats) -> Floats:
        """Return (points, blocks, rows): the slope of each row's loss as a block's intercept rises."""
        counts = self.counts
        gradients = np.empty((len(points), self.blocks, self.n_rows))
        for gradient, logits in zip(gradients, self.row_logits(points), strict=True):
            by_logit = self.family.row_gradient(logits, counts)
            gradient[:] = by_logit.reshape(self.n_rows, -1, self.blocks).sum(axis=1).T
        return gradients

    def substituted(self, order: Ints, classes: Floats, features: Floats) -> "Likelihood":
        """Return the same function of new coefficients, where old = kron(classes, features) @ new.

        The new outcomes are the old ones in `order`.
        """
        old = self.packed
        design = mixed_columns(old.design, features)
        root = np.zeros_like(old.root)
        if len(root):
            terms = self.gaussian_root.reshape(-1, self.blocks, self.rank)
            root[:, : self.size] = (classes.T @ terms @ features).reshape(len(root), -1)
        packed = old._replace(design=design, ridge=features.T @ old.ridge, root=root)
        return replace(self, packed=self.family.substituted(packed, order, classes, features))


def build_likelihood(
    training: TrainingSet, prior: Prior, scaling: Floats | None = None
) -> tuple[Likelihood, Coordinates]:
    """Return the penalised likelihood of the rows, and the internal coordinates in which it is written.

    `scaling`, if given, takes the place of the rows' own weights in the choice of coordinates.
    """
    family = training.family
    blocks = prior.blocks(family.n_outcomes)
    total_weight = float(training.weights.sum())
    family.check_total_weight(total_weight)
    _check_size(training, prior, blocks)

    units = prior.units(training.features, training.weights)
    coordinates = _choose_coordinates(training, prior, units, scaling)
    layout = family.layout_for(coordinates.rank, blocks)
    rows = _chunk_rows(training, coordinates, layout)

    penalties = prior.quadratic_penalties(family, layout, coordinates, units)
    if prior:
        _check_strength(penalties, total_weight)
    likelihood = Likelihood(
        family=family,
        layout=layout,
        packed=pack(layout, rows, penalties, coordinates.error, family.own_rows()),
        l1_weights=prior.l1_weights(layout, coordinates, units),
        n_rows=len(training.weights),
        keeps_slopes=family.keeps_slopes,
    )
    return likelihood, coordinates


def _check_size(training: TrainingSet, prior: Prior, blocks: int) -> None:
    """Refuse a model that could have too many parameters, before any work that grows with them."""
    n_rows, n_features = training.features.shape
    n_columns = n_features + 1
    if not prior:  # the rows alone identify no more directions than their number
        n_columns = min(n_columns, n_rows)
    layout = training.family.layout_for(n_columns, blocks)
    advice = "use fewer classes or fewer features, such as the leading principal components"
    check_parameters(layout.size, MAX_PARAMETERS, "for any model", advice)
    if n_columns - 1 > MAX_COLUMNS:
        raise LimitError(
            f"The model has {n_features:,} columns, and with {n_rows:,} rows and these options the limit is "
            f"{MAX_COLUMNS:,}; use fewer features, such as the leading principal components."
        )
    if prior.gaussian is not None:
        check_parameters(layout.size, MAX_FOR_DECOMPOSITION, "under a Gaussian prior", "use an l2 penalty")
    if prior.l1:
        check_parameters(layout.size, MAX_FOR_NEWTON, "under an l1 penalty", "use an l2 penalty alone")
    if layout.has_bounds:
        check_parameters(layout.size, MAX_FOR_NEWTON, "for ordered classes", "use fewer features")
    if not training.accepted:
        check_memory(layout.size, n_columns, advice)


def _choose_coordinates(
    training: TrainingSet, prior: Prior, units: Floats, scaling: Floats | None
) -> Coordinates:
    """Return coordinates for the directions that the rows or the prior identify."""
    prior_rows = prior.functionals(training.family, units)
    lasso = prior.l1 * units if prior.l1 else None
    weights = training.weights if scaling is None else scaling
    try:
        return find_coordinates(training.features, weights, prior_rows, lasso, resistant=scaling is not None)
    except CollinearityError:
        if not training.accepted:
            raise
        return find_coordinates(training.features, weights, prior_rows, lasso, truncate=True)


def _chunk_rows(training: TrainingSet, coordinates: Coordinates, layout: Layout) -> Chunks:
    """Return the rows in internal coordinates and in chunks, transforming a block of them at a time."""
    n_rows, n_features = training.features.shape
    chunks = Chunks.blank(layout, training.n_classes, n_rows)
    chunks.weights.ravel()[:n_rows] = training.weights
    chunk = chunks.weights.shape[1]
    for rows in row_blocks(n_rows, n_features, multiple=chunk, fewest=block_length(n_features)):
        features = training.features[rows]
        internal = coordinates.slopes.T @ coordinates.centre(features).T
        coordinates.refine(internal.T, features)
        first_chunk = rows.start // chunk
        write_chunks(chunks.design[first_chunk:, 1 : layout.n_columns], internal)
        write_chunks(chunks.counts[first_chunk:], training.counts(rows))
    return chunks


def _check_strength(penalties: QuadraticPenalties, total_weight: float) -> None:
    """Refuse a prior so precise that the data would vanish in its rounding."""
    largest = max(np.abs(penalties.ridge).max(initial=0.0), np.abs(penalties.root).max(initial=0.0))
    if largest**2 > _STRONGEST_PRIOR * (1 + total_weight):
        raise LimitError(
            f"The prior is over {_STRONGEST_PRIOR:g} times more precise than the data, "
            "which rounding would lose; lower its precision."
        )

"""The likelihood of a training set, in the form that kernels and programs share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from evsolve._simd.jit import kernel
from evsolve._simd.lanes import PADDING, padded
from evsolve._simd.products import aligned_zeros
from evsolve._util.arrays import Floats, Ints, row_blocks, unit_rows
from evsolve.errors import CollinearityError, LimitError
from evsolve.model.coordinates import Coordinates, find_coordinates
from evsolve.model.kernels import Curvature, Evaluation, Packed, evaluate, form_hessian
from evsolve.model.priors import Prior, against_class

if TYPE_CHECKING:
    from evsolve.model.families.base import Family
MAX_PARAMETERS = 5000
_STRONGEST_PRIOR = 1e14
_LOG_ERROR = 2e-16  # each observation's logarithm is off in its last place
_LONGEST_CHUNK = 240  # not a power of two, whose rows would compete for the same cache sets
_SHORT_CHUNK, _SHORTEST_CHUNK = 112, 48
_MANY_COLUMNS, _MANY_OUTCOMES = 16, 24


@dataclass(frozen=True)
class TrainingSet:
    """Encoded rows of positive weight.

    `accepted` marks the rows of a saved model. Some release has fitted them, so they are not refused for
    nearly collinear columns or far rows, as new data would be.
    """

    features: Floats  # (rows, features)
    codes: Ints  # (rows,): the position of each row's class
    weights: Floats
    smoothing: Floats | None  # (rows,): the soft target of each class but the row's own
    family: "Family"
    accepted: bool = False

    @classmethod
    def of(
        cls, features: Floats, codes: Ints, weights: Floats, family: "Family", soft: bool
    ) -> "TrainingSet":
        smoothing = 1 / (np.bincount(codes, weights)[codes] + family.n_classes) if soft else None
        return cls(features, codes, weights, smoothing, family)

    @property
    def n_classes(self) -> int:
        return self.family.n_classes

    def take(self, rows: slice | Ints) -> "TrainingSet":
        smoothing = None if self.smoothing is None else self.smoothing[rows]
        return TrainingSet(
            self.features[rows], self.codes[rows], self.weights[rows], smoothing, self.family, self.accepted
        )

    def softened(self) -> "TrainingSet":
        """Return the same rows with soft targets."""
        soft = self.of(self.features, self.codes, self.weights, self.family, soft=True)
        return replace(self, smoothing=soft.smoothing)

    @cached_property
    def totals(self) -> Floats:
        """(K,): the weight of each class's rows."""
        return np.bincount(self.codes, self.weights, self.n_classes).astype(float)

    def counts(self, rows: slice) -> Floats:
        """(K, rows): weight times target."""
        targets = self.codes[rows] == np.arange(self.n_classes)[:, None]
        if self.smoothing is not None:
            targets = targets + self.smoothing[rows] * (1 - self.n_classes * targets)
        return targets * self.weights[rows]


@dataclass(frozen=True)
class Likelihood:
    """The loss -ln L(β) plus penalties, as a function of `size` internal coefficients."""

    family: "Family"
    packed: Packed
    l1_weights: Floats  # (size,)
    n_rows: int
    anchor_loss: float = 0.0  # what every computed loss leaves out

    @property
    def n_classes(self) -> int:
        return self.family.n_classes

    @property
    def n_outcomes(self) -> int:
        return self.family.n_outcomes

    @property
    def gauged(self) -> bool:
        """Whether every outcome has coefficients. The first intercept is then held at 0."""
        return self.blocks == self.n_outcomes

    @property
    def rank(self) -> int:
        return self.packed.design.shape[1]

    @property
    def blocks(self) -> int:
        return self.packed.blocks

    @cached_property
    def size(self) -> int:
        return self.blocks * self.rank

    @cached_property
    def gaps(self) -> slice:
        """The last coefficients, which belong to no column."""
        return slice(self.size - self.family.n_gaps, self.size)

    @cached_property
    def totals(self) -> Floats:
        """(K,): the counts of each class."""
        return self.packed.counts.sum(axis=(0, 2))

    @cached_property
    def floors(self) -> Floats:
        """The lower bounds of the gaps."""
        return self.family.floors(self.totals) if self.family.n_gaps else np.empty(0)

    @property
    def origin(self) -> Floats:
        """A start that knows nothing of the data."""
        origin = np.zeros(self.size)
        origin[self.gaps] = 1.0
        return origin

    @property
    def smooth(self) -> bool:
        return not np.count_nonzero(self.l1_weights)

    @property
    def design(self) -> Floats:
        """(rows, rank), the constant first."""
        return self.unpack(self.packed.design)

    @property
    def counts(self) -> Floats:
        """(rows, K): weight times target."""
        return self.unpack(self.packed.counts)

    @property
    def weights(self) -> Floats:
        return self.packed.weights.ravel()[: self.n_rows]

    @property
    def total_weight(self) -> float:
        return self.packed.total_weight

    @cached_property
    def root(self) -> Floats:
        """With `shift`, all quadratic penalties as |root @ coef - shift|² / 2. It can be large."""
        if not (ridge := self.packed.ridge).size:
            return self._gaussian_root
        contrasts = np.linalg.cholesky(np.eye(self.blocks) - self.packed.centring).T
        return np.vstack([np.kron(contrasts, ridge.T[ridge.any(axis=0)]), self._gaussian_root])

    @property
    def shift(self) -> Floats:
        return np.append(np.zeros(len(self.root) - len(self.packed.shift)), self.packed.shift)

    @property
    def _gaussian_root(self) -> Floats:
        return self.packed.root[:, : self.size]

    def unpack(self, chunked: Floats) -> Floats:
        return chunked.transpose(0, 2, 1).reshape(-1, chunked.shape[1])[: self.n_rows]

    def spans(self, width: int) -> Iterator[slice]:
        """Slices of chunks, short enough to give each of their rows `width` numbers."""
        chunks, _, chunk = self.packed.design.shape
        for rows in row_blocks(chunks * chunk, width, multiple=chunk):
            yield slice(rows.start // chunk, rows.stop // chunk)

    def by_class(self, coef: Floats) -> Floats:
        """(K, rank): the coefficients with the baseline's zeros written out."""
        matrix = np.zeros((self.n_outcomes, self.rank))
        matrix[-self.blocks :] = coef.reshape(self.blocks, self.rank)
        return matrix

    def contrasts(self, k: int) -> Floats:
        """(K - 1, blocks): how each block enters the other outcomes' logits less that of outcome k."""
        return against_class(self.n_outcomes, k)[:, -self.blocks :]

    def constraints(self, x: Floats, k: int, log_u: Floats) -> tuple[Floats, Floats]:
        """(37b-d) as matrix @ coef <= bounds."""
        matrix = self.contrasts(k)[:, :, None] * x
        return matrix.reshape(len(matrix), -1), against_class(self.n_outcomes, k) @ log_u

    def within_domain(self, matrix: Floats, bounds: Floats) -> tuple[Floats, Floats]:
        """Some constraints, followed by the floors of the gaps."""
        floors = -np.eye(len(self.floors), self.size, self.gaps.start)
        return np.vstack([matrix, floors]), np.append(bounds, -self.floors)

    def new_evaluation(self) -> Evaluation:
        chunks, n_classes, chunk = self.packed.counts.shape
        more = int(self.family.keeps_slopes)
        space = aligned_zeros(2 + chunks + more + more * chunks, n_classes, chunk)
        terms, slopes = space[2 : 2 + chunks + more], space[2 + chunks + more :]
        penalties = np.empty((self.blocks, self.packed.ridge.shape[1])), np.zeros(len(self.packed.root))
        return Evaluation(terms, slopes, space[0], space[1], *penalties, np.empty(padded(self.size)))

    def new_curvature(self) -> Curvature:
        pairs = self.n_outcomes * (self.n_outcomes + 1) // 2
        return Curvature(  # lanes may run past the end of a row, so each matrix leaves room behind it
            aligned_zeros(self.size, padded(self.size) + PADDING),
            *self.precisions,
            aligned_zeros(pairs + 1, padded(self.rank**2))[:-1],
            aligned_zeros(*self.packed.design.shape[1:]),
        )

    @cached_property
    def precisions(self) -> tuple[Floats, Floats]:
        """`Curvature.ridge` and `Curvature.prior`."""
        ridge, prior = (
            root.T @ root if len(root) else np.empty((0, 0))
            for root in (self.packed.ridge.T, self._gaussian_root)
        )
        return ridge, prior

    def loss_and_gradient(self, coef: Floats, evaluation: Evaluation | None = None) -> tuple[float, Floats]:
        """The whole loss, and the gradient of all of it but the l1 term."""
        point, gradient = np.zeros((2, padded(self.size)))
        point[: self.size] = coef
        loss = _evaluate(self.packed, point, gradient, evaluation or self.new_evaluation())
        return loss + self.l1_weights @ np.abs(coef), gradient[: self.size]

    def hessian(self, coef: Floats) -> Floats:
        """The observed information, the prior's precision included."""
        evaluation, curvature = self.new_evaluation(), self.new_curvature()
        self.loss_and_gradient(coef, evaluation)
        _form_hessian(self.packed, evaluation, curvature)
        return curvature.hessian[:, : self.size]

    def thinned(self, step: int) -> "Likelihood":
        """That of every `step`-th chunk of rows."""
        design, counts, weights, lengths = (np.ascontiguousarray(part[::step]) for part in self.packed[:4])
        packed = self.packed._replace(
            design=design, counts=counts, weights=weights, lengths=lengths, total_weight=float(weights.sum())
        )
        return replace(self, packed=packed, n_rows=weights.size)

    def with_counts(self, counts: Floats) -> "Likelihood":
        """Other labels (K, rows) of the same weights."""
        chunked = aligned_zeros(*self.packed.counts.shape)
        _pack(chunked, counts)
        return replace(self, packed=self.packed._replace(counts=chunked))

    def with_penalty(self, terms: Floats, shift: Floats) -> "Likelihood":
        """With the further loss |terms @ coef - shift|² / 2."""
        packed, more = self.packed, _padded_rows(terms)
        packed = packed._replace(root=np.vstack([packed.root, more]), shift=np.append(packed.shift, shift))
        return replace(self, packed=packed)

    def without_penalties(self) -> "Likelihood":
        old = self.packed
        packed = old._replace(ridge=np.empty((self.rank, 0)), root=old.root[:0], shift=old.shift[:0])
        return replace(self, packed=packed, l1_weights=np.zeros(self.size))

    def plain(self) -> "Likelihood":
        """Without the anchor of heavy weights, which holds only for these rows and labels."""
        if not self.anchor_loss:
            return self
        old = self.packed
        penalties = old.ridge, self._gaussian_root, old.shift
        packed = _packed(self.family, old.design, old.counts, old.weights, *penalties, old.design_error)
        return Likelihood(self.family, packed, self.l1_weights, self.n_rows)

    @classmethod
    def of_nothing(cls, family: "Family") -> "Likelihood":
        """Without rows or slopes: its coefficients are just the logits of one row."""
        rank, blocks = 1 + family.n_gaps, family.n_outcomes - 1
        rows = (
            aligned_zeros(1, rank, PADDING),
            aligned_zeros(1, family.n_classes, PADDING),
            np.zeros((1, PADDING)),
        )
        rows[0][:, 0] = 1.0
        penalties = np.empty((rank, 0)), np.empty((0, blocks * rank)), np.empty(0)
        packed = _packed(family, *rows, *penalties, _LOG_ERROR)
        return cls(family, packed._replace(total_weight=1.0, residual_size=1.0), np.zeros(blocks * rank), 0)

    def substituted(self, order: Ints, classes: Floats, features: Floats) -> "Likelihood":
        """The same function of new coefficients, old = kron(classes, features) @ new, outcomes in `order`."""
        old = self.packed
        design, root = aligned_zeros(*old.design.shape), np.zeros_like(old.root)
        np.matmul(features.T, old.design, out=design)
        if len(root):
            terms = self._gaussian_root.reshape(-1, self.blocks, self.rank)
            root[:, : self.size] = (classes.T @ terms @ features).reshape(len(root), -1)
        packed = old._replace(design=design, ridge=features.T @ old.ridge, root=root)
        return replace(self, packed=self.family.substituted(packed, order, classes, features))

    def penalty(self, coef: Floats) -> float:
        prior = self.root @ coef - self.shift
        return float(prior @ prior / 2 + self.l1_weights @ np.abs(coef))

    @property
    def penalised(self) -> Floats:
        """Unit rows whose span holds every direction that a penalty or the gauge pins."""
        pinned = self.l1_weights > 0
        pinned[0] |= self.gauged
        return np.vstack([np.diag(pinned)[pinned], unit_rows(self.root)])


_evaluate = kernel(evaluate.py_func)
_form_hessian = kernel(form_hessian.py_func)


def build_likelihood(
    training: TrainingSet, prior: Prior, scaling: Floats | None = None
) -> tuple[Likelihood, Coordinates]:
    """`scaling` weighs the rows in the choice of coordinates, if not their own weights."""
    (n_rows, n_features), family = training.features.shape, training.family
    blocks, total_weight = prior.blocks(family.n_outcomes), float(training.weights.sum())
    size = blocks * (n_features + 1 if prior else min(n_features + 1, n_rows)) + family.n_gaps
    if total_weight > family.max_weight:
        raise LimitError(
            f"The weights sum to {total_weight:g}, past this model's limit of {family.max_weight:g}."
        )
    if size > MAX_PARAMETERS:
        raise LimitError(
            f"The model would have {size:,} parameters and the limit is {MAX_PARAMETERS:,}; "
            "use fewer features or classes."
        )
    units = prior.units(training.features, training.weights)
    functionals = prior.functionals(family, units)
    coordinates = _coordinates_for(
        training, functionals, scaling, lasso=prior.l1 * units if prior.l1 else None
    )

    chunks = -(-n_rows // _longest_chunk(n_rows, coordinates.rank, family.n_outcomes))
    chunk = padded(-(-n_rows // chunks))
    design = aligned_zeros(chunks, coordinates.rank + family.n_gaps, chunk)
    counts = aligned_zeros(chunks, family.n_classes, chunk)
    weights = aligned_zeros(chunks, chunk)
    weights.ravel()[:n_rows] = training.weights
    design[:, 0] = 1.0
    slopes = coordinates.slopes.T
    for rows in row_blocks(n_rows, n_features, multiple=chunk):
        internal = slopes @ coordinates.centre(training.features[rows]).T
        coordinates.refine(internal.T, training.features[rows])
        _pack(design[rows.start // chunk :, 1 : coordinates.rank], internal)
        _pack(counts[rows.start // chunk :], training.counts(rows))

    ridge, (terms, shift) = prior.ridge(family, coordinates, units), prior.gaussian_terms(family, coordinates)
    strongest = max(np.abs(each).max(initial=0.0) for each in (ridge, terms)) if prior else 0.0
    if strongest**2 > _STRONGEST_PRIOR * (1 + total_weight):
        raise LimitError(
            f"The prior is over {_STRONGEST_PRIOR:g} times more precise than the data, "
            "which rounding would lose; lower its precision."
        )
    packed = _packed(family, design, counts, weights, ridge, terms, shift, coordinates.error)
    return Likelihood(family, packed, prior.l1_weights(family, coordinates, units), n_rows), coordinates


def _coordinates_for(
    training: TrainingSet, functionals: Floats, scaling: Floats | None, lasso: Floats | None
) -> Coordinates:
    weights = training.weights if scaling is None else scaling
    try:
        return find_coordinates(training.features, weights, functionals, lasso, resistant=scaling is not None)
    except CollinearityError:
        if not training.accepted:
            raise
        return find_coordinates(training.features, weights, functionals, lasso, truncate=True)


def _longest_chunk(n_rows: int, rank: int, n_outcomes: int) -> int:
    """So that a chunk's design and logits stay in the fastest cache."""
    if n_outcomes > _MANY_OUTCOMES:
        return _SHORTEST_CHUNK
    return _SHORT_CHUNK if rank > _MANY_COLUMNS and n_rows > _LONGEST_CHUNK else _LONGEST_CHUNK


def _packed(
    family: "Family",
    design: Floats,
    counts: Floats,
    weights: Floats,
    ridge: Floats,
    terms: Floats,
    shift: Floats,
    error: float,
) -> Packed:
    total_weight, blocks = float(weights.sum()), terms.shape[1] // design.shape[1]
    # Against a baseline, the best shift common to all classes centres their slopes.
    centring = 1 / family.n_outcomes if 1 < blocks < family.n_outcomes else 0.0
    lengths = np.sqrt(np.einsum("cji,cji->ci", design, design))
    return Packed(
        design,
        counts,
        weights,
        lengths,
        float(lengths.max()),
        _padded_rows(ridge),
        centring,
        _padded_rows(terms),
        shift,
        blocks,
        total_weight,
        error,
        _LOG_ERROR * total_weight,
        total_weight / weights.size,
        family.own_rows(counts),
    )


def _padded_rows(matrix: Floats) -> Floats:
    wider = np.zeros((len(matrix), padded(matrix.shape[1])))
    wider[:, : matrix.shape[1]] = matrix
    return wider


def _pack(chunked: Floats, columns: Floats) -> None:
    """Write (width, rows) into the leading chunks of (chunks, width, chunk)."""
    chunk = chunked.shape[2]
    whole, rest = divmod(columns.shape[1], chunk)
    chunked[:whole] = columns[:, : whole * chunk].reshape(len(columns), whole, chunk).transpose(1, 0, 2)
    if rest:
        chunked[whole, :, :rest] = columns[:, whole * chunk :]

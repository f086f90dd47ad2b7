"""Combine independent samples by multiplying their likelihoods (requirement R2 of the paper)."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from evsolve._util.arrays import Floats, Ints
from evsolve._util.messages import listing, quote
from evsolve._util.wording import message, option
from evsolve.belief.labels import Labels, as_labels, positions_of, sorting
from evsolve.errors import InputError, LimitError, SeparationError
from evsolve.inference.evidence import Evidence
from evsolve.inference.fitting import fit_model
from evsolve.model.coordinates import Coordinates, resistant_weights
from evsolve.model.families import family_of
from evsolve.model.fitted import Fit
from evsolve.model.layout import Layout, against_class
from evsolve.model.likelihood import build_likelihood
from evsolve.model.priors import Prior
from evsolve.model.training import TrainingSet
from evsolve.solvers.registry import SolverChoice
from evsolve.tables.design import Design
from evsolve.tables.encoding import Encoder
from evsolve.tables.formulas.design import FormulaDesign
from evsolve.tables.inputs import checked_weights
from evsolve.tables.labels import MAX_CLASSES
from evsolve.tables.matrices import Matrix, compressed


class Placement(NamedTuple):
    """Where one model's encoded columns and classes stand in the combined model."""

    columns: Ints
    classes: Ints


@dataclass(frozen=True, kw_only=True)
class ProductFit(Fit):
    """A product of normal approximations. `coef` is its mode, not the pooled likelihood's maximum."""

    precision: Floats
    sample_sizes: tuple[int, ...]  # the training rows behind each factor, in order

    @cached_property
    def information(self) -> Floats:
        return self.precision


def sample_sizes(fit: Fit) -> tuple[int, ...]:
    """Return the number of training rows in each sample that the fit approximates separately."""
    if isinstance(fit, ProductFit):
        return fit.sample_sizes
    return (fit.likelihood.n_rows,)


def pool(first: Evidence, second: Evidence, mode: str) -> tuple[Evidence, list[Placement]]:
    """Return the rows of both samples under their shared prior, and where each sample stands among them.

    Each row keeps its own targets. Models that cannot be combined are refused.
    """
    first = first.without_span()
    second = second.without_span()
    samples = (first, second)
    _check_same_kind(first, second)
    prior = _shared_prior(first, second, mode)
    _check_same_meaning(first, second, mode)

    encoder = _unite_columns(first.design.encoder, second.design.encoder)
    classes, declared = _order_classes(_unite_classes(first, second, mode), samples)
    places = [_placement(sample, encoder, classes) for sample in samples]
    variables = _stack_variables(samples, places, len(encoder.feature_names))
    weights = np.concatenate([sample.training.weights for sample in samples])

    design = first.design
    if mode != "exact" and first.formula:
        # The approximations are on the formula's columns, which both samples share and which must stay.
        every_column = np.arange(len(design.feature_names))
        places = [place._replace(columns=every_column) for place in places]
    elif prior.gaussian is None:  # a Gaussian prior is tied to the columns as they are
        design = design.refitted(encoder, variables, weights)

    codes = [place.classes[sample.training.codes] for sample, place in zip(samples, places, strict=True)]
    training = TrainingSet(
        features=design.matrix(variables),
        codes=np.concatenate(codes),
        weights=checked_weights(weights, len(weights), first.training.family.max_weight),
        smoothing=_stack_smoothing(samples),
        family=family_of(first.training.family.name, len(classes)),
    )
    pooled = Evidence(
        training=training,
        variables=variables,
        design=design,
        classes=classes,
        prior=prior,
        declared=declared,
        named=first.named,
        source=np.append(first.source, second.source + first.source.max() + 1),
        target=first.target,
    )
    return pooled, places


def _check_same_kind(first: Evidence, second: Evidence) -> None:
    same_model = first.training.family.name == second.training.family.name
    same_formula = first.formula == second.formula
    if not (same_model and same_formula):
        raise InputError("Only models of one kind, with the same formula, can be combined.")


def _shared_prior(first: Evidence, second: Evidence, mode: str) -> Prior:
    """Return the prior of both samples. In exact mode, the pooled rows choose a tuned penalty again."""
    priors = [first.prior, second.prior]
    if mode == "exact":
        priors = [prior.untuned() for prior in priors]
    if (priors[0].kernel, priors[0].gamma) != (priors[1].kernel, priors[1].gamma):
        raise InputError("Models with different kernels, or different values of gamma, cannot be combined.")
    if priors[0] != priors[1]:
        raise InputError("Models with different priors or penalties (l2, l1, prior) cannot be combined.")
    return priors[0]


def _check_same_meaning(first: Evidence, second: Evidence, mode: str) -> None:
    """Refuse models in which the same coefficient would mean different things."""
    same_design = first.design == second.design
    same_classes = first.classes.tolist() == second.classes.tolist()
    if first.formula and mode == "normal" and not same_design:
        raise InputError("These samples give the formula different knots, centres or levels; use exact mode.")
    if first.training.family.needs_class_order and not same_classes:
        raise InputError(
            message(
                "Ordinal models need the same classes in the same order; give both {}.",
                option("classes", ...),
            )
        )
    if first.prior.gaussian is not None and not (same_design and same_classes):
        raise InputError(
            "A Gaussian prior names coefficients by position, so both models need the same columns, "
            "levels and classes in the same order."
        )
    _check_logical_columns(first.design, second.design)


def _check_logical_columns(first: Design, second: Design) -> None:
    """Refuse an interaction with a column that is true or false in one model, and 1 or 0 in the other."""
    if not isinstance(first, FormulaDesign):
        return
    in_interactions: set[str] = set()
    for term in first.products:
        if len(term) > 1:
            for factor in term:
                in_interactions.update(factor.columns)
    logical_in_one = _logical_columns(first) ^ _logical_columns(second)
    unlike = logical_in_one & in_interactions
    if unlike:
        raise InputError(
            f"Column {quote(min(unlike))} holds true and false in only one model; give it one type."
        )


def _logical_columns(design: Design) -> set[str]:
    return {column.name for column in design.encoder.columns if column.logical}


def _unite_columns(first: Encoder, second: Encoder) -> Encoder:
    """Return an encoder for the columns that both have, with the levels of either."""
    levels_in_second = {column.name: column.levels for column in second.columns}
    unshared = sorted(levels_in_second.keys() ^ first.spans.keys())
    if unshared:
        raise InputError(f"Combined models need the same features, but only one has {listing(unshared)}.")
    columns = []
    for column in first.columns:
        levels = levels_in_second[column.name]
        if (column.levels is None) != (levels is None):
            raise InputError(
                f"Column {quote(column.name)} holds numbers in one model and categories in the other; "
                "give it one type."
            )
        if column.levels is not None and levels is not None:
            levels = tuple(_union(column.levels, levels, f"The levels of column {quote(column.name)}"))
        columns.append(replace(column, levels=levels))
    return Encoder(tuple(columns))


def _unite_classes(first: Evidence, second: Evidence, mode: str) -> Labels:
    """Return the classes of either sample, unless a sample's fit depends on its having no others."""
    of_first = first.classes.tolist()
    of_second = second.classes.tolist()
    unshared = set(of_first) ^ set(of_second)
    if not unshared:
        return first.classes
    united = _union(of_first, of_second, "The classes")
    incomplete = [sample for sample in (first, second) if len(sample.classes) < len(united)]
    soft = any(sample.training.smoothing is not None for sample in incomplete)
    if soft or mode == "normal":
        raise InputError(
            message(
                "Only one model has the class {}, and {} on the classes; fit both with the same {}.",
                listing(sorted(unshared, key=str)),
                "soft targets depend" if soft else "the normal approximation depends",
                option("classes", ...),
            )
        )
    if len(united) > MAX_CLASSES:
        raise LimitError(
            f"The models have {len(united)} classes between them and the limit is {MAX_CLASSES}."
        )
    return as_labels(united)


def _order_classes(classes: Labels, samples: Sequence[Evidence]) -> tuple[Labels, bool]:
    """Return the classes in order, and whether that order was declared.

    The first sample that has all the classes decides. If it declared no order, they are sorted.
    """
    complete = [sample for sample in samples if len(sample.classes) == len(classes)]
    if complete and complete[0].declared:
        return complete[0].classes, True
    return classes[sorting(classes)], False


def _union(first: Sequence[Any], second: Sequence[Any], subject: str) -> list[Any]:
    """Return the labels of both: sorted if each is, as a fit to all rows has them; else the first's first."""
    united = list(dict.fromkeys([*first, *second]))
    if len(united) == len(first):
        return united
    if {isinstance(label, str) for label in first} != {isinstance(label, str) for label in second}:
        raise InputError(f"{subject} are text in one model and not in the other; give them one type.")
    with suppress(TypeError):  # labels of mixed types have no order
        if sorted(first) == list(first) and sorted(second) == list(second):
            return sorted(united)
    return united


def _placement(sample: Evidence, encoder: Encoder, classes: Labels) -> Placement:
    """Return where the sample's variables and classes stand among the pooled ones."""
    position_of = {key: position for position, key in enumerate(_variable_keys(encoder))}
    columns = [position_of[key] for key in _variable_keys(sample.design.encoder)]
    return Placement(np.array(columns, dtype=np.int64), positions_of(classes, sample.classes.tolist()))


def _variable_keys(encoder: Encoder) -> list[tuple[str, Any]]:
    """Return the column and the level behind each encoded variable. A number has the level None."""
    keys = []
    for column in encoder.columns:
        for level in column.levels or [None]:
            keys.append((column.name, level))
    return keys


def _stack_variables(samples: Sequence[Evidence], places: Sequence[Placement], width: int) -> Matrix:
    """Return the samples' variables one below the other, with zeros for the levels that a sample lacks."""
    if any(sparse.issparse(sample.variables) for sample in samples):
        parts = []
        for sample, place in zip(samples, places, strict=True):
            placing = sparse.eye_array(width, format="csr")[place.columns]
            parts.append(sparse.csr_array(sample.variables) @ placing)
        return compressed(sparse.vstack(parts))
    variables = np.zeros((sum(len(sample.variables) for sample in samples), width))
    start = 0
    for sample, place in zip(samples, places, strict=True):
        stop = start + len(sample.variables)
        variables[start:stop, place.columns] = sample.variables
        start = stop
    return variables


def _stack_smoothing(samples: Sequence[Evidence]) -> Floats | None:
    """Return each row's soft target for the other classes, or None if all targets are hard."""
    parts = []
    for sample in samples:
        smoothing = sample.training.smoothing
        if smoothing is None:
            smoothing = np.zeros(len(sample.training.codes))
        parts.append(smoothing)
    stacked = np.concatenate(parts)
    return stacked if stacked.any() else None


def multiply(fits: Sequence[Fit], places: Sequence[Placement], pooled: Evidence) -> ProductFit:
    """Return the product intersection (4) of the fits' approximations, in the pooled coordinates.

    Precisions add, and so do precisions times modes. The prior counts once, so each fit's copy is removed.
    """
    if not all(fit.regular for fit in fits):
        raise SeparationError("A sample has no normal approximation to combine; use exact mode.")
    scaling = resistant_weights(pooled.training.features, pooled.training.weights)
    likelihood, coordinates = build_likelihood(pooled.training, pooled.prior, scaling)
    precision = likelihood.root.T @ likelihood.root
    weighted_mode = likelihood.root.T @ likelihood.shift
    sizes: list[int] = []
    for fit, place in zip(fits, places, strict=True):
        to_sample = _to_sample(likelihood.layout, coordinates, fit, place)
        prior_root = fit.likelihood.root
        data_precision = fit.normal.precision - prior_root.T @ prior_root
        data_weighted_mode = fit.normal.precision @ fit.normal.mode - prior_root.T @ fit.likelihood.shift
        precision += to_sample.T @ data_precision @ to_sample
        weighted_mode += to_sample.T @ data_weighted_mode
        sizes.extend(sample_sizes(fit))
    precision = (precision + precision.T) / 2
    mode = np.asarray(np.linalg.solve(precision, weighted_mode), dtype=np.float64)
    loss, _ = likelihood.loss_and_gradient(mode)
    return ProductFit(
        likelihood, coordinates, mode, float(loss), precision=precision, sample_sizes=tuple(sizes)
    )


def _to_sample(layout: Layout, coordinates: Coordinates, fit: Fit, place: Placement) -> Floats:
    """Return the map from the pooled model's internal coefficients to those of one sample's fit."""
    n_outcomes = layout.n_outcomes
    outcomes = place.classes
    if fit.family.needs_class_order:  # every sample has the same order, so no outcome moves
        outcomes = np.arange(n_outcomes)
    of_outcomes = against_class(n_outcomes, 0) @ np.eye(n_outcomes)[outcomes, 1:]
    return layout.whole_map(of_outcomes, _restriction(coordinates, fit.coordinates, place.columns))


def _restriction(whole: Coordinates, part: Coordinates, columns: Ints) -> Floats:
    """Return the map (part.rank, whole.rank) to the coefficients with the same logits on the part's span.

    Directions that the part does not identify are left free, so it says nothing about them.
    """
    # A training row, and a step along each of the part's directions, must get the same logits in both.
    probes = np.vstack([part.origin, (part.basis * part.spread * part.scale[:, None]).T])
    constants = np.eye(part.rank, 1)
    placed = np.zeros((part.rank, len(whole.scale)))
    placed[:, columns] = probes
    matrix = np.linalg.solve(part.functionals(constants, probes), whole.functionals(constants, placed))
    return np.asarray(matrix, dtype=np.float64)


def fit_samples(pooled: Evidence, sizes: Sequence[int], solver: SolverChoice) -> Fit:
    """Rebuild a product of normal approximations from its rows, which hold one sample after another."""
    training = pooled.training
    fits = []
    start = 0
    for size in sizes:
        stop = start + size
        fits.append(fit_model(training.take(slice(start, stop)), pooled.prior, solver))
        start = stop
    place = Placement(np.arange(training.features.shape[1]), np.arange(training.n_classes))
    return multiply(fits, [place] * len(fits), pooled)

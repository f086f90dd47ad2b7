"""Combine independent samples by multiplying their likelihoods (requirement R2 of the paper)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from evsolve._util.arrays import Floats, Ints
from evsolve._util.messages import listing, quote
from evsolve._util.wording import option
from evsolve.belief.labels import Labels, as_labels, positions_of, sorting
from evsolve.errors import InputError, LimitError, SeparationError
from evsolve.inference.evidence import Evidence
from evsolve.inference.fitting import fit_evidence, fit_model
from evsolve.model.coordinates import Coordinates, resistant_weights
from evsolve.model.families import family_of
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import TrainingSet, build_likelihood
from evsolve.model.priors import against_class
from evsolve.solvers.registry import SolverChoice
from evsolve.tables.design import Design
from evsolve.tables.encoding import Encoder
from evsolve.tables.formulas.design import FormulaDesign
from evsolve.tables.inputs import checked_weights
from evsolve.tables.labels import MAX_CLASSES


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
    return fit.sample_sizes if isinstance(fit, ProductFit) else (fit.likelihood.n_rows,)


def pool(first: Evidence, second: Evidence, mode: str) -> tuple[Evidence, list[Placement]]:
    """The rows of both samples, each with its own targets, under their shared prior."""
    if (first.training.family.name, first.options["formula"]) != (
        second.training.family.name,
        second.options["formula"],
    ):
        raise InputError("Only models of one kind, with the same formula, can be combined.")
    if first.prior.tuned and second.prior.tuned and mode == "exact":  # the pooled rows choose again
        first, second = (each._replace(prior=replace(each.prior, l2=0.0)) for each in (first, second))
    if first.prior != second.prior:
        raise InputError("Models with different priors or penalties (l2, l1, prior) cannot be combined.")
    if first.options["formula"] and mode == "normal" and first.design != second.design:
        raise InputError("These samples give the formula different knots, centres or levels; use exact mode.")
    if first.training.family.ordered and first.classes.tolist() != second.classes.tolist():
        raise InputError(
            f"Ordinal models need the same classes in the same order; give both {option('classes', ...)}."
        )
    if first.prior.gaussian is not None and (
        first.design != second.design or first.classes.tolist() != second.classes.tolist()
    ):
        raise InputError(
            "A Gaussian prior names coefficients by position, so both models need the same columns, "
            "levels and classes in the same order."
        )
    _check_logical_columns(first.design, second.design)
    encoder = _unite_columns(first.design.encoder, second.design.encoder)
    classes = _unite_classes(first, second, mode)
    whole = [each for each in (first, second) if len(each.classes) == len(classes)]
    orders = [each.classes for each in whole[:1] if each.declared]
    classes = orders[0] if orders else classes[sorting(classes)]
    parts = first.training, second.training
    places = [
        Placement(
            _column_positions(each.design.encoder, encoder), positions_of(classes, each.classes.tolist())
        )
        for each in (first, second)
    ]
    weights = np.concatenate([part.weights for part in parts])
    variables = np.zeros((len(weights), len(encoder.feature_names)))
    for rows, part, place in zip(
        np.split(variables, [len(parts[0].codes)]), (first, second), places, strict=True
    ):
        rows[:, place.columns] = part.variables
    design = first.design
    if mode == "exact" or not first.options["formula"]:
        design = design.refitted(encoder, variables, weights) if first.prior.gaussian is None else design
    else:
        places = [place._replace(columns=np.arange(len(design.feature_names))) for place in places]
    codes = np.concatenate([place.classes[part.codes] for part, place in zip(parts, places, strict=True)])
    smoothing = np.concatenate(
        [np.zeros(len(part.codes)) if part.smoothing is None else part.smoothing for part in parts]
    )
    training = TrainingSet(
        design.matrix(variables),
        codes,
        checked_weights(weights, len(weights)),
        smoothing if smoothing.any() else None,
        family_of(first.training.family.name, len(classes)),
    )
    source = np.append(first.source, second.source + first.source.max() + 1)
    return Evidence(
        training, variables, design, classes, first.prior, bool(orders), first.named, source, first.target
    ), places


def _check_logical_columns(first: Design, second: Design) -> None:
    """In an interaction, true and false are not the same as 1 and 0."""
    if not isinstance(first, FormulaDesign):
        return
    logical = [{each.name for each in design.encoder.columns if each.logical} for design in (first, second)]
    crossed = {name for term in first.products if len(term) > 1 for factor in term for name in factor.columns}
    unlike = sorted((logical[0] ^ logical[1]) & crossed)
    if unlike:
        raise InputError(
            f"Column {quote(unlike[0])} holds true and false in only one model; give it one type."
        )


def _unite_columns(first: Encoder, second: Encoder) -> Encoder:
    others = {column.name: column.levels for column in second.columns}
    if unshared := sorted(others.keys() ^ first.spans.keys()):
        raise InputError(f"Combined models need the same features, but only one has {listing(unshared)}.")
    columns = []
    for column in first.columns:
        levels = others[column.name]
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
    own, others = first.classes.tolist(), second.classes.tolist()
    if set(own) == set(others):
        return first.classes
    united = _union(own, others, "The classes")
    soft = any(
        each.training.smoothing is not None and len(each.classes) < len(united) for each in (first, second)
    )
    if soft or mode == "normal":
        raise InputError(
            f"Only one model has the class {listing(sorted(set(own) ^ set(others), key=str))}, and "
            f"{'soft targets depend' if soft else 'the normal approximation depends'} on the classes; "
            f"fit both with the same {option('classes', ...)}."
        )
    if len(united) > MAX_CLASSES:
        raise LimitError(
            f"The models have {len(united)} classes between them and the limit is {MAX_CLASSES}."
        )
    return as_labels(united)


def _union(first: Sequence[Any], second: Sequence[Any], subject: str) -> list[Any]:
    """Sorted if both are, as a fit to the pooled rows would have it; otherwise the first's order leads."""
    united = list(dict.fromkeys([*first, *second]))
    if len(united) == len(first):
        return united
    if {isinstance(label, str) for label in first} != {isinstance(label, str) for label in second}:
        raise InputError(f"{subject} are text in one model and not in the other; give them one type.")
    try:
        return sorted(united) if all(sorted(each) == list(each) for each in (first, second)) else united
    except TypeError:  # labels of mixed types have no order
        return united


def _column_positions(part: Encoder, whole: Encoder) -> Ints:
    def keys(encoder: Encoder) -> list[tuple[str, Any]]:
        return [(column.name, level) for column in encoder.columns for level in column.levels or [None]]

    positions = {key: at for at, key in enumerate(keys(whole))}
    return np.array([positions[key] for key in keys(part)], dtype=np.int64)


def multiply(fits: Sequence[Fit], places: Sequence[Placement], pooled: Evidence) -> ProductFit:
    """The product intersection (4) of the fits' approximations, in the pooled coordinates.

    Precisions add, and so do precisions times modes. Each factor gives up its copy of the prior first.
    """
    if not all(fit.regular for fit in fits):
        raise SeparationError("A sample has no normal approximation to combine; use exact mode.")
    scaling = resistant_weights(pooled.training.features, pooled.training.weights)
    likelihood, coordinates = build_likelihood(pooled.training, pooled.prior, scaling)
    precision, pull = likelihood.root.T @ likelihood.root, likelihood.root.T @ likelihood.shift
    n_outcomes, gaps = likelihood.n_outcomes, np.eye(likelihood.family.n_gaps)
    for fit, place in zip(fits, places, strict=True):
        outcomes = np.arange(2) if len(gaps) else place.classes
        contrasts = against_class(n_outcomes, 0) @ np.eye(n_outcomes)[outcomes, 1:]
        to_part = block_diag(
            np.kron(contrasts, _restriction(coordinates, fit.coordinates, place.columns)), gaps
        )
        root, normal = fit.likelihood.root, fit.normal
        precision += to_part.T @ (normal.precision - root.T @ root) @ to_part
        pull += to_part.T @ (normal.precision @ normal.mode - root.T @ fit.likelihood.shift)
    precision = (precision + precision.T) / 2
    mode = np.asarray(np.linalg.solve(precision, pull), dtype=np.float64)
    return ProductFit(
        likelihood,
        coordinates,
        mode,
        float(likelihood.loss_and_gradient(mode)[0]),
        precision=precision,
        sample_sizes=sum(map(sample_sizes, fits), ()),
    )


def _restriction(whole: Coordinates, part: Coordinates, columns: Ints) -> Floats:
    """(part.rank, whole.rank): maps a class's coefficients to those with the same logits on the part's span.

    Directions that the part does not identify are left free, so it says nothing about them.
    """
    # A training row, and a step along each of the part's directions, must get the same logits in both.
    probes = np.vstack([part.origin, (part.basis * part.spread * part.scale[:, None]).T])
    constants, placed = np.eye(part.rank, 1), np.zeros((part.rank, len(whole.scale)))
    placed[:, columns] = probes
    matrix = np.linalg.solve(part.functionals(constants, probes), whole.functionals(constants, placed))
    return np.asarray(matrix, dtype=np.float64)


def fit_samples(pooled: Evidence, sizes: Sequence[int], solver: SolverChoice) -> Fit:
    """Rebuild a fit from its rows: in normal mode, consecutive samples are approximated one by one."""
    training = pooled.training
    if len(sizes) == 1 or solver.mode == "exact":
        return fit_evidence(pooled, solver)
    samples = (
        training.take(slice(stop - size, stop)) for size, stop in zip(sizes, np.cumsum(sizes), strict=True)
    )
    fits = [fit_model(sample, pooled.prior, solver) for sample in samples]
    place = Placement(np.arange(training.features.shape[1]), np.arange(training.n_classes))
    return multiply(fits, [place] * len(fits), pooled)

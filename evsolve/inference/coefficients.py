"""The coefficients in the user's units, and what separation does to them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evsolve._util.arrays import Bools, Floats
from evsolve._util.messages import listing, quote
from evsolve.inference.evidence import Evidence
from evsolve.inference.separation import Limits
from evsolve.model.fitted import Fit, Separation

_INVOLVED = 1e-6  # the relative move of a slope, along the free directions, from which its column is named
_MOST_PAIRS = 6  # of classes in a message
_MOST_RELATIONS = 4
_MOST_COLUMNS = 6  # of each relation


def _contrasts(fit: Fit) -> Floats:
    """Return the combinations of outcomes that users see: one for two outcomes, else each less the mean."""
    n_outcomes = fit.likelihood.n_outcomes
    if n_outcomes == 2:
        return np.array([[-1.0, 1.0]])
    return np.eye(n_outcomes) - 1 / n_outcomes


def _to_user(fit: Fit) -> Floats:
    """Return the map from one outcome's coefficients to an intercept for each query, then the slopes."""
    to_user = fit.coordinates.to_user
    intercepts = fit.family.queries(to_user[:1])
    slopes = fit.likelihood.layout.pad(to_user[1:])
    return np.vstack([intercepts, slopes])


def finite_coefficients(fit: Fit) -> Floats:
    """Return the coefficients (1 or K, queries + features) at `fit.coef`. Slopes under l1 are not centred."""
    by_class = fit.likelihood.by_class(fit.coef) @ _to_user(fit).T
    coefficients = _contrasts(fit) @ by_class
    if fit.likelihood.gauged:
        coefficients[:, 1:] = by_class[:, 1:]
    return coefficients


def limiting_coefficients(fit: Fit) -> Floats:
    """Return the `finite_coefficients`, but ±inf for those that every approach to the supremum makes so."""
    coefficients = finite_coefficients(fit)
    if fit.separation is None:
        return coefficients
    limits = Limits(fit.likelihood, fit.separation)
    to_user = _to_user(fit)
    of_blocks = _contrasts(fit)[:, -fit.likelihood.blocks :]
    for row, contrast in zip(coefficients, of_blocks, strict=True):
        limit = limits.of(np.kron(contrast, to_user))
        diverges = np.isinf(limit)
        row[diverges] = limit[diverges]
    return coefficients


def in_columns(coefficients: Floats, evidence: Evidence) -> Floats:
    """Return a table of the fit's intercepts and slopes, in terms of the design's columns.

    A kernel model has no slopes for those, and keeps its table. Its intercepts are right as they are.
    """
    if evidence.span is None or not evidence.prior.is_linear:
        return coefficients
    n_intercepts = evidence.training.family.n_queries
    at_zero, slopes = evidence.span.in_columns(coefficients[:, n_intercepts:])
    return np.hstack([coefficients[:, :n_intercepts] + at_zero[:, None], slopes])


@dataclass(frozen=True)
class Diagnosis:
    """Why no finite coefficients maximise the likelihood."""

    pairs: list[tuple[Any, Any]]  # classes that some training rows tell apart perfectly
    empty_classes: list[Any]
    columns: list[str]  # those whose coefficients the overlapping rows do not hold
    complete: bool  # whether every training row is fitted perfectly
    rows: int  # the training rows at which some class is ruled out for certain

    def __str__(self) -> str:
        causes = []
        if self.pairs:
            shown = ", ".join(f"{quote(a)} from {quote(b)}" for a, b in self.pairs[:_MOST_PAIRS])
            if len(self.pairs) > _MOST_PAIRS:
                shown += f" and {len(self.pairs) - _MOST_PAIRS} more pairs"
            extent = "completely" if self.complete else "in part"
            causes.append(f"the columns {listing(self.columns)} tell {shown}, {extent}")
        if self.empty_classes:
            causes.append(f"no training row has the class {listing(self.empty_classes)}")
        return f"The data are separated ({'; '.join(causes)})"

    def note(self, n_rows: int) -> str:
        """Return the diagnosis with what it means for a table of so many rows, and what to do."""
        return (
            f"{self}. That makes {self.rows:,} of the {n_rows:,} training rows rule out a class for certain, "
            "and leaves new rows between those classes undecided. Soft targets or an l2 penalty bound the "
            "coefficients and sharpen the masses."
        )


def diagnose(fit: Fit, evidence: Evidence) -> Diagnosis | None:
    """Return which classes and columns are behind the separation, or None if the data are not separated."""
    if fit.separation is None:
        return None
    likelihood = fit.likelihood
    vanishing = fit.separation.vanishing
    margins = likelihood.family.margins(likelihood)
    classes = evidence.classes.tolist()
    present = evidence.training.totals > 0

    apart = margins.apart(vanishing)
    apart = np.triu(apart | apart.T) & present & present[:, None]
    columns = []
    if evidence.span is None:  # a span comes with a penalty, which holds every slope
        involved = _features_left_free(fit, fit.separation, present)
        columns = [name for name, span in evidence.design.terms.items() if involved[span].any()]
    of_rows = slice(likelihood.n_rows)
    return Diagnosis(
        pairs=[(classes[a], classes[b]) for a, b in np.argwhere(apart)],
        empty_classes=[label for label, seen in zip(classes, present, strict=True) if not seen],
        columns=columns,
        complete=np.array_equal(vanishing[of_rows], margins.exists[of_rows]),
        rows=int(vanishing[of_rows].any(axis=1).sum()),
    )


def _features_left_free(fit: Fit, separation: Separation, present: Bools) -> Bools:
    """Return whether a free direction changes each feature's slope between classes that have rows."""
    layout = fit.likelihood.layout
    free = np.zeros((layout.n_outcomes, layout.rank, separation.free.shape[1]))
    free[-layout.blocks :] = separation.free.reshape(layout.blocks, layout.rank, -1)
    if layout.n_outcomes == len(present):  # the outcomes are the classes
        free = free[present]
    free_slopes = free[:, 1 : layout.n_columns]
    to_standardised = fit.coordinates.basis / fit.coordinates.spread
    moves = np.abs(to_standardised @ (free_slopes - free_slopes[0])).max(axis=(0, 2), initial=0.0)
    return moves > _INVOLVED * np.linalg.norm(to_standardised, axis=1)


def collinear_columns(fit: Fit, evidence: Evidence) -> list[list[str]]:
    """Return the names of the columns in each dropped direction.

    A category's own indicators always sum to one, so that relation is left out.
    """
    if evidence.span is None:
        relations = fit.collinear
    else:
        relations = evidence.span.scaling.constant[:, None].tolist()
    if not relations:
        return []
    names = evidence.design.feature_names
    features = evidence.without_span().training.features
    categories = [span for span in evidence.design.terms.values() if span.stop > span.start + 1]
    named = []
    for relation in relations:
        in_one_category = any(
            span.start <= min(relation) and max(relation) < span.stop for span in categories
        )
        if in_one_category and (features[:, relation].sum(axis=1) == 1).all():
            continue
        named.append([names[position] for position in relation])
    return named


def collinear_note(relations: list[list[str]]) -> str:
    """Return the sentences that tell users about the `collinear_columns`."""
    clauses = []
    for names in relations[:_MOST_RELATIONS]:
        verdict = "are collinear" if len(names) > 1 else "is constant"
        clauses.append(f"{listing(names, _MOST_COLUMNS)} {verdict}")
    if len(relations) > _MOST_RELATIONS:
        clauses.append(f"and {len(relations) - _MOST_RELATIONS:,} more such relations hold")
    return (
        f"In the training rows {'; '.join(clauses)}. "
        "The data say nothing about a new row that breaks such a relation."
    )

"""The coefficients in the user's units, and what separation does to them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evsolve._util.arrays import Floats
from evsolve._util.messages import listing, quote
from evsolve.inference.evidence import Evidence
from evsolve.inference.separation import Limits
from evsolve.model.fitted import Fit


def _contrasts(fit: Fit) -> Floats:
    """Two outcomes have one row of coefficients; more have one each, centred."""
    n_outcomes = fit.likelihood.n_outcomes
    return np.array([[-1.0, 1.0]]) if n_outcomes == 2 else np.eye(n_outcomes) - 1 / n_outcomes


def _to_user(fit: Fit) -> Floats:
    """Maps one outcome's coefficients to an intercept for each query, then the slopes."""
    to_user, n_gaps = fit.coordinates.to_user, fit.family.n_gaps
    return np.vstack([fit.family.queries(to_user[:1]), np.pad(to_user[1:], [(0, 0), (0, n_gaps)])])


def finite_coefficients(fit: Fit) -> Floats:
    """(1 or K, queries + features) at `fit.coef`. Slopes under l1 are not centred."""
    by_class = fit.likelihood.by_class(fit.coef) @ _to_user(fit).T
    coefficients = _contrasts(fit) @ by_class
    if fit.likelihood.gauged:
        coefficients[:, 1:] = by_class[:, 1:]
    return coefficients


def limiting_coefficients(fit: Fit) -> Floats:
    """As `finite_coefficients`, but infinite where every approach to the supremum makes it so."""
    coefficients = finite_coefficients(fit)
    if fit.separation is None:
        return coefficients
    limits = Limits(fit.likelihood, fit.separation)
    for row, contrast in zip(coefficients, _contrasts(fit)[:, -fit.likelihood.blocks :], strict=True):
        limit = limits.of(np.kron(contrast, _to_user(fit)))
        row[np.isinf(limit)] = limit[np.isinf(limit)]
    return coefficients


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
            shown = ", ".join(f"{quote(a)} from {quote(b)}" for a, b in self.pairs[:6])
            more = f" and {len(self.pairs) - 6} more pairs" if len(self.pairs) > 6 else ""
            extent = "completely" if self.complete else "in part"
            causes.append(f"the columns {listing(self.columns)} tell {shown}{more}, {extent}")
        if self.empty_classes:
            causes.append(f"no training row has the class {listing(self.empty_classes)}")
        return f"The data are separated ({'; '.join(causes)})"

    def note(self, n_rows: int) -> str:
        return (
            f"{self}. That makes {self.rows:,} of the {n_rows:,} training rows rule out a class for certain, "
            "and leaves new rows between those classes undecided. Soft targets or an l2 penalty bound the "
            "coefficients and sharpen the masses."
        )


def diagnose(fit: Fit, evidence: Evidence) -> Diagnosis | None:
    if fit.separation is None:
        return None
    likelihood, vanishing = fit.likelihood, fit.separation.vanishing
    classes, spans = evidence.classes.tolist(), evidence.design.terms
    margins, present = likelihood.family.margins(likelihood), evidence.training.totals > 0
    apart = margins.apart(vanishing)
    apart = np.triu(apart | apart.T) & present & present[:, None]

    free = np.zeros((likelihood.n_outcomes, likelihood.rank, fit.separation.free.shape[1]))
    free[-likelihood.blocks :] = fit.separation.free.reshape(likelihood.blocks, likelihood.rank, -1)
    slopes = fit.coordinates.basis / fit.coordinates.spread
    free = free[present if len(free) == len(present) else slice(None), 1 : fit.coordinates.rank]
    moved = np.abs(slopes @ (free - free[0])).max(axis=(0, 2), initial=0.0)
    involved = moved > 1e-6 * np.linalg.norm(slopes, axis=1)
    return Diagnosis(
        pairs=[(classes[a], classes[b]) for a, b in np.argwhere(apart)],
        empty_classes=[label for label, seen in zip(classes, present, strict=True) if not seen],
        columns=[name for name, span in spans.items() if involved[span].any()],
        complete=bool((vanishing == margins.exists)[: likelihood.n_rows].all()),
        rows=int(vanishing[: likelihood.n_rows].any(axis=1).sum()),
    )


def collinear_columns(fit: Fit, evidence: Evidence) -> list[list[str]]:
    """The columns of each dropped direction, but for a category's own indicators, which always sum to one."""
    design, features = evidence.design, evidence.training.features
    names = design.feature_names
    categories = [span for span in design.terms.values() if span.stop > span.start + 1]

    def expected(relation: list[int]) -> bool:
        within = any(span.start <= min(relation) and max(relation) < span.stop for span in categories)
        return within and bool((features[:, relation].sum(axis=1) == 1).all())

    return [[names[at] for at in relation] for relation in fit.collinear if not expected(relation)]


def collinear_note(relations: list[list[str]]) -> str:
    shown = [
        f"{listing(names, 6)} {'are collinear' if names[1:] else 'is constant'}" for names in relations[:4]
    ]
    more = f"; and {len(relations) - 4:,} more such relations hold" if relations[4:] else ""
    return (
        f"In the training rows {'; '.join(shown)}{more}. "
        "The data say nothing about a new row that breaks such a relation."
    )

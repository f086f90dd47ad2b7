"""Other ways to say how sure a classifier is. Each sees the training part alone."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri
from sklearn.pipeline import Pipeline

from evsolve._util.arrays import Bools, Floats, row_blocks
from evsolve._util.messages import listing, quote
from evsolve.belief.labels import positions_of
from evsolve.errors import InputError
from evsolve.estimators.wrappers import fit_arguments
from evsolve.inference.fitting import fit_model
from evsolve.inference.plug_in import PlugIn
from evsolve.inference.predictive.draws import SobolStreams
from evsolve.inference.simulation import bootstrap
from evsolve.inference.tuning import tuned
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import TrainingSet
from evsolve.model.priors import Prior
from evsolve.solvers.registry import SolverChoice
from evsolve.studies.accuracy.splits import Table, draw_observations, seeded_clone

BUILT_IN = {
    "laplace": "the Bayesian predictive of the same fit, under Laplace's approximation",
    "bootstrap": "the mean prediction of the same model over 200 resamples",
    "ridge": "plain labels, with the ridge penalty that cross-validation chooses",
    "laplace-ridge": "the Bayesian predictive with that penalty, but at least 0.16, as its prior",
    "conformal": "split conformal sets at 90%, on a ridge model of its own",
}
_RESAMPLES, _POSTERIOR_DRAWS = 200, 512
_MISCOVERAGE = 0.1
_WEAK = Prior(l2=2.5**-2, standardize=True)  # a normal prior of standard deviation 2.5 on each slope


class Prediction(NamedTuple):
    scores: Floats  # (rows, K): probabilities, if the rival has them
    sets: Bools | None = None  # its own sets, if it makes any


def checked_rivals(rivals: Any) -> dict[str, Any]:
    """For each name, None for a built-in rival or else a scikit-learn classifier."""
    if isinstance(rivals, Mapping):
        found = {str(name): rival for name, rival in rivals.items()}
    else:
        listed = BUILT_IN if rivals is None else rivals
        alone = isinstance(listed, str) or hasattr(listed, "fit") or not isinstance(listed, Iterable)
        pairs = [
            (each, None) if isinstance(each, str) else (type(each).__name__, each)
            for each in ([listed] if alone else listed)
        ]
        found = dict(pairs)
        if len(found) < len(pairs):
            raise InputError("Two rivals have one name; give them as a dictionary by name.")
    for name, rival in found.items():
        if rival is None and name not in BUILT_IN:
            raise InputError(
                f"There is no rival {quote(name)}; choose from {listing(BUILT_IN)}, or give a classifier."
            )
        if rival is not None and not (hasattr(rival, "predict_proba") or hasattr(rival, "decision_function")):
            raise InputError(f"The rival {quote(name)} needs predict_proba or decision_function.")
    return found


@dataclass(frozen=True)
class Rivals:
    """On one split. `features` are those of the test rows."""

    plug_in: PlugIn
    features: Floats
    training: Table
    test_rows: Any
    seed: int

    def predict(self, name: str, classifier: Any) -> Prediction:
        if classifier is not None:
            return Prediction(self._classify(name, classifier))
        if name == "conformal":
            return self._conformal()
        if name == "bootstrap":
            resampled = bootstrap(self.plug_in.fit, _RESAMPLES, np.random.default_rng([self.seed, 1]))
            return Prediction(_mean_probabilities(self.plug_in.fit, resampled, self.features))
        if name == "ridge":
            return Prediction(self._ridge.point(self.features))
        if name == "laplace":
            return Prediction(self._laplace(self.plug_in))
        ridge = self._ridge  # the approximation fails under the almost flat prior that clean data can choose
        return Prediction(
            self._laplace(ridge if ridge.prior.l2 > _WEAK.l2 else _fitted(ridge.training, _WEAK))
        )

    @cached_property
    def _ridge(self) -> PlugIn:
        return _ridge(self.plug_in.training)

    def _laplace(self, plug_in: PlugIn) -> Floats:
        fit, rows = plug_in.fit, plug_in.training
        if not fit.regular or not fit.coordinates.identified(self.features).all():
            soft = not rows.totals.all() or rows.smoothing is not None
            prior = plug_in.prior if plug_in.prior.l2 and not plug_in.prior.l1 else _WEAK
            fit = _fitted(
                TrainingSet.of(rows.features, rows.codes, rows.weights, rows.family, soft), prior
            ).fit
        maps = fit.logit_maps(self.features)
        roots: Any = np.linalg.qr((maps @ fit.damped_root).transpose(0, 2, 1), mode="r")
        roots *= np.where(np.einsum("rii->ri", roots) < 0, -1.0, 1.0)[:, :, None]  # or rounding would choose
        normal = ndtri(SobolStreams(maps.shape[1], [self.seed, 2]).next(_POSTERIOR_DRAWS))
        blocks = row_blocks(len(maps), normal.size, fewest=1)
        return np.vstack(
            [_averaged(fit, (maps[some] @ fit.coef)[:, None] + normal @ roots[some]) for some in blocks]
        )

    def _conformal(self) -> Prediction:
        """A third calibrates, or up to half where the level needs more. Sets are the least ambiguous ones."""
        rows, count = self.plug_in.training, self.training.observations
        held = min(max(count // 3, math.ceil(1 / _MISCOVERAGE) - 1), count // 2)
        weights = draw_observations(rows.weights, held, np.random.default_rng([self.seed, 3]))
        rest = replace(rows, weights=rows.weights - weights).take(np.flatnonzero(rows.weights > weights))
        model, calibration = _ridge(rest), np.flatnonzero(weights)
        own = model.point(rows.features[calibration])[np.arange(len(calibration)), rows.codes[calibration]]
        ranked = np.sort(own.repeat(np.ceil(weights[calibration]).astype(np.int64)))
        rank, probabilities = math.floor(_MISCOVERAGE * (len(ranked) + 1) + 1e-9), model.point(self.features)
        return Prediction(probabilities, probabilities >= (ranked[rank - 1] if rank else 0.0))

    def _classify(self, name: str, classifier: Any) -> Floats:
        """A Pipeline gets the user's own columns, and any other classifier our features."""
        rows = self.plug_in.training
        if isinstance(classifier, Pipeline):
            training = self.training
            test_rows = self.test_rows
        else:
            training = Table(rows.features, rows.codes, rows.weights, self.training.classes)
            test_rows = self.features

        probabilistic = hasattr(classifier, "predict_proba")
        scores = np.full((len(self.features), rows.n_classes), 0.0 if probabilistic else -np.inf)
        seen = np.unique(rows.codes)
        if len(seen) == 1:
            scores[:, seen] = 1.0
            return scores
        try:
            model = _trained(classifier, training, self.seed)
            found = model.predict_proba(test_rows) if probabilistic else model.decision_function(test_rows)
            columns = positions_of(np.asarray(training.classes), model.classes_.tolist())
            scores[:, columns] = np.column_stack([-found, found]) if found.ndim == 1 else found
        except Exception as error:  # the user's code may raise anything
            raise InputError(f"The rival {quote(name)} failed ({type(error).__name__}: {error}).") from error
        return scores


def _trained(classifier: Any, training: Table, seed: int) -> Any:
    """A seeded clone, fitted to one row for each observation. It needs weights only if some are fractions."""
    model = seeded_clone(classifier, seed)
    observations = training.repeated()
    weights = observations.weights if (observations.weights < 1).any() else None
    return model.fit(observations.rows, observations.labels, **fit_arguments(model, None, weights))


def _fitted(rows: TrainingSet, prior: Prior) -> PlugIn:
    return PlugIn(fit_model(rows, prior, SolverChoice.of("auto", "exact", rows.family.conic)), rows, prior)


def _ridge(rows: TrainingSet) -> PlugIn:
    plain = replace(rows, smoothing=None)
    # A rival delivers plain probabilities, so its penalty is the one that suits those.
    prior = tuned(plain, Prior(standardize=True, tuned=True), moderated=False)
    return _fitted(plain, prior)


def _mean_probabilities(fit: Fit, coefficients: Floats, features: Floats) -> Floats:
    blocks = row_blocks(len(features), len(coefficients) * fit.family.n_classes, fewest=1)
    return np.vstack(
        [_averaged(fit, coefficients @ fit.logit_maps(features[some]).transpose(0, 2, 1)) for some in blocks]
    )


def _averaged(fit: Fit, logits: Floats) -> Floats:
    """(rows, K) from (rows, draws, K - 1). A normal draw may cross an ordinal model's thresholds."""
    probabilities = fit.family.probabilities_of(logits).reshape(*logits.shape[:2], -1)
    return (probabilities / probabilities.sum(axis=2, keepdims=True)).mean(axis=1)

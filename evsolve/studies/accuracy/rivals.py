"""Other ways to say how sure a classifier is. Each sees the training part alone."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.pipeline import Pipeline

from evsolve._util.arrays import Floats, row_blocks
from evsolve._util.messages import listing, quote
from evsolve.errors import InputError
from evsolve.inference.evidence import Evidence
from evsolve.inference.fitting import fit_model
from evsolve.inference.plug_in import PlugIn
from evsolve.inference.predictive.draws import SobolStreams
from evsolve.inference.simulation import bootstrap
from evsolve.model.fitted import Fit
from evsolve.model.priors import Prior
from evsolve.model.training import TrainingSet
from evsolve.solvers.registry import SolverChoice
from evsolve.studies.accuracy import conformal
from evsolve.studies.accuracy.classifiers import Prediction, classify, gives_scores, gives_sets
from evsolve.studies.accuracy.fits import PartFit
from evsolve.studies.accuracy.splits import Table
from evsolve.studies.accuracy.variants import by_name
from evsolve.tables.matrices import Matrix

BUILT_IN = {
    "laplace": "the Bayesian predictive of the same fit, under Laplace's approximation",
    "bootstrap": "the mean prediction of the same model over 200 resamples",
    "ridge": "plain labels, with the ridge penalty that cross-validation chooses",
    "laplace-ridge": "the Bayesian predictive with that penalty, but at least 0.16, as its prior",
    "conformal": "split conformal sets, on a ridge model of its own",
}
_UNTUNED = ("laplace", "bootstrap")  # which start from the main model's fit
_RESAMPLES = 200
_POSTERIOR_DRAWS = 512
_WEAK = Prior(l2=2.5**-2, standardize=True)  # a normal prior of standard deviation 2.5 on each slope

# Each rival that draws at random has its own stream under the repetition's seed.
_BOOTSTRAP_STREAM = 1
_LAPLACE_STREAM = 2


def checked_rivals(rivals: Any) -> dict[str, Any]:
    """Return the rivals by name: None for a built-in rival, or else the user's classifier."""
    if rivals is None:
        return dict.fromkeys(BUILT_IN)
    found = by_name(rivals, "rivals")
    for name, rival in found.items():
        if rival is None and name not in BUILT_IN:
            raise InputError(
                f"There is no rival {quote(name)}; choose from {listing(BUILT_IN)}, or give a classifier."
            )
        if rival is not None and not gives_scores(rival) and not gives_sets(rival):
            raise InputError(
                f"The rival {quote(name)} needs predict_proba, decision_function or predict_set."
            )
    return found


def any_tuned(rivals: dict[str, Any]) -> bool:
    """Tell whether some rival chooses its own settings, as any of the user's may."""
    return any(rival is not None or name not in _UNTUNED for name, rival in rivals.items())


def has_curve(name: str, classifier: Any) -> bool:
    """Tell whether a rival ranks the rows. Conformal sets do not: their model's ranks are just ridge's."""
    if classifier is None:
        return name != "conformal"
    return gives_scores(classifier)


def has_sets(classifier: Any) -> bool:
    """Tell whether a rival has sets of its own, or probabilities to choose them by."""
    return classifier is None or gives_sets(classifier) or hasattr(classifier, "predict_proba")


@dataclass(frozen=True)
class Rivals:
    """The rivals' predictions on one split. `evidence` and `features` have the design's columns."""

    own: PartFit  # the model that the rivals are compared with
    evidence: Evidence
    features: Matrix  # of the test rows
    training: Table
    test_rows: Any
    seed: int
    conformal_level: float = conformal.DEFAULT_LEVEL
    standardize: bool = True  # whether the ridge penalties act on standardised columns

    def predict(self, name: str, classifier: Any) -> Prediction:
        """Predict the test rows with the user's classifier, or else with the built-in rival of this name."""
        if classifier is not None:
            return self._classify(name, classifier)
        if name == "conformal":
            return self._conformal()
        if name == "bootstrap":
            return Prediction(self._bootstrap())
        if name == "ridge":
            return Prediction(self._ridge.point(self.features))
        if name == "laplace":
            return Prediction(self._laplace(self.own))
        return Prediction(self._laplace_ridge())

    def _bootstrap(self) -> Floats:
        random = np.random.default_rng([self.seed, _BOOTSTRAP_STREAM])
        fit = self.own.plug_in.fit
        coefficients = bootstrap(fit, _RESAMPLES, random)
        return _mean_probabilities(fit, coefficients, self.own.encode(self.features))

    def _laplace_ridge(self) -> Floats:
        if self._ridge.evidence.prior.l2 > _WEAK.l2:
            return self._laplace(self._ridge)
        # The approximation fails under the almost flat prior that clean data can choose.
        plain = replace(self.evidence.training, smoothing=None)
        prior = replace(_WEAK, standardize=self.standardize)
        return self._laplace(PartFit.of(self.evidence._replace(training=plain, prior=prior)))

    @cached_property
    def _ridge(self) -> PartFit:
        return _ridge(self.evidence, self.standardize)

    def _laplace(self, model: PartFit) -> Floats:
        """Return the class probabilities, averaged over the normal approximation to the posterior."""
        fit = model.plug_in.fit
        features = model.encode(self.features)
        if not fit.regular or not fit.coordinates.identified(features).all():
            fit = _regularised(model.plug_in)

        # A row's logits are normal. A triangular root of their covariance turns standard draws into theirs.
        maps = fit.logit_maps(features)
        roots: Any = np.linalg.qr((maps @ fit.damped_root).transpose(0, 2, 1), mode="r")
        diagonals = np.einsum("rii->ri", roots)
        roots *= np.where(diagonals < 0, -1.0, 1.0)[:, :, None]  # or rounding would choose the signs
        uniform = SobolStreams(maps.shape[1], [self.seed, _LAPLACE_STREAM]).next(_POSTERIOR_DRAWS)
        normal = ndtri(uniform)

        probabilities = []
        for block in row_blocks(len(maps), normal.size, fewest=1):
            mean_logits = maps[block] @ fit.coef
            probabilities.append(_averaged(fit, mean_logits[:, None] + normal @ roots[block]))
        return np.vstack(probabilities)

    def _conformal(self) -> Prediction:
        """Return the least ambiguous split conformal sets of a ridge model."""
        rows = self.evidence.training
        fewest = conformal.fewest_to_calibrate(self.conformal_level)
        held_weights = conformal.calibrating_weights(rows.weights, fewest, self.seed)
        fitted = np.flatnonzero(rows.weights > held_weights)
        rest = replace(rows, weights=rows.weights - held_weights).take(fitted)
        evidence = self.evidence._replace(training=rest, variables=self.evidence.variables[fitted])
        model = _ridge(evidence, self.standardize)

        held = np.flatnonzero(held_weights)
        of_true_class = model.point(rows.features[held])[np.arange(len(held)), rows.codes[held]]
        least = conformal.least_probability(of_true_class, held_weights[held], self.conformal_level)
        return Prediction(sets=model.point(self.features) >= least)

    def _classify(self, name: str, classifier: Any) -> Prediction:
        """Predict with the user's classifier. A Pipeline gets their own columns, any other our features."""
        rows = self.evidence.training
        if isinstance(classifier, Pipeline):
            training = self.training
            test_rows = self.test_rows
        else:
            training = Table(rows.features, rows.codes, rows.weights, self.training.classes)
            test_rows = self.features
        try:
            return classify(classifier, training, test_rows, self.seed, self.conformal_level)
        except Exception as error:  # the user's code may raise anything
            raise InputError(f"The rival {quote(name)} failed ({type(error).__name__}: {error}).") from error


def _regularised(plug_in: PlugIn) -> Fit:
    """Refit so that Laplace's approximation exists: with a ridge, and soft targets if a class is absent."""
    rows = plug_in.training
    soft_targets = not rows.totals.all() or rows.smoothing is not None
    prior = plug_in.prior
    if prior.l1 or not prior.l2:
        prior = _WEAK
    training = TrainingSet.of(rows.features, rows.codes, rows.weights, rows.family, soft_targets)
    return fit_model(training, prior, SolverChoice.of("auto", "exact", rows.family.conic))


def _ridge(evidence: Evidence, standardize: bool) -> PartFit:
    """Fit plain labels under the ridge penalty that cross-validation chooses."""
    plain = replace(evidence.training, smoothing=None)
    # A rival delivers plain probabilities, so its penalty is the one that suits those.
    prior = Prior(standardize=standardize, tuned=True)
    return PartFit.of(evidence._replace(training=plain, prior=prior), moderated=False)


def _mean_probabilities(fit: Fit, coefficients: Floats, features: Floats) -> Floats:
    """Return each row's class probabilities, averaged over several vectors of coefficients."""
    probabilities = []
    for block in row_blocks(len(features), len(coefficients) * fit.family.n_classes, fewest=1):
        logits = coefficients @ fit.logit_maps(features[block]).transpose(0, 2, 1)
        probabilities.append(_averaged(fit, logits))
    return np.vstack(probabilities)


def _averaged(fit: Fit, logits: Floats) -> Floats:
    """Return the mean probabilities (rows, K) over draws of the logits (rows, draws, K - 1)."""
    n_rows, n_draws, _ = logits.shape
    family = fit.family
    free = logits.reshape(-1, family.n_outcomes - 1)
    # With each class's values together in memory, sums over the few classes are several times quicker.
    padded = np.zeros((len(free), family.n_outcomes), order="F")
    padded[:, 1:] = free
    probabilities = family.probabilities(padded)
    # A normal draw may cross an ordinal model's thresholds, and then its probabilities do not sum to 1.
    probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)
    return probabilities.T.reshape(-1, n_rows, n_draws).mean(axis=2).T

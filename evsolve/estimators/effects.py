"""The estimators' methods for effects: quantities that are computed from several coefficients."""

from evsolve.inference.fitted_model import FittedModel


class EffectMethods:
    """The part of an estimator that reports adjusted probabilities, contrasts and effective values."""

    @property
    def model_(self) -> FittedModel:
        raise NotImplementedError

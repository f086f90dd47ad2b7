"""The probit model."""

from typing import Any

from evsolve.estimators.base import EvidentialClassifier


class EvidentialProbitRegression(EvidentialClassifier):
    """Probit regression for two classes, whose predictions are belief functions.

    The parameters and attributes are those of `EvidentialLogisticRegression`. Its likelihood has no conic
    form, so in exact mode the solvers are "auto", "newton", "slsqp" and registered ones.
    """

    def model_options(self) -> dict[str, Any]:
        return super().model_options() | {"model": "probit"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

"""The ordinal models."""

from typing import Any, Self

from evsolve._util.arrays import Floats
from evsolve._util.checks import checked_choice
from evsolve.estimators.base import EvidentialClassifier
from evsolve.inference.fitted_model import FittedModel

_MODEL_OF = {"logit": "ordinal", "probit": "ordinal-probit"}


class EvidentialOrdinalRegression(EvidentialClassifier):
    """Cumulative regression, P(Y ≤ j | x) = F(α_j - x'β), whose predictions are belief functions on runs.

    The order is that of `classes`, of an ordered categorical target, or of numbers. Declare `classes` inside
    scikit-learn's ensembles and `cross_val_predict`, which pass on only the labels' sorted codes.

    Parameters
    ----------
    link : "logit" for proportional odds, or "probit".
    prior : is on the thresholds α, then the slopes β. The rest are as for `EvidentialLogisticRegression`.

    Attributes
    ----------
    thresholds_ : α, from the lowest class up. `intercept_` is -α, and `coef_` is β as (1, features).
    """

    def __init__(
        self,
        link: str = "logit",
        mode: str = "exact",
        solver: str = "auto",
        soft_targets: bool = False,
        l2: float | str = 0.0,
        l1: float = 0.0,
        prior: Any = None,
        classes: Any = None,
        tol: float = 1e-3,
        random_state: Any = 0,
        n_jobs: int | None = None,
        draws: int | None = None,
        formula: str | None = None,
        standardize: bool = False,
    ) -> None:
        self.link = link
        super().__init__(
            mode,
            solver,
            soft_targets,
            l2,
            l1,
            prior,
            classes,
            tol,
            random_state,
            n_jobs,
            draws,
            formula,
            standardize,
        )

    def model_options(self) -> dict[str, Any]:
        return super().model_options() | {"model": _MODEL_OF[checked_choice("link", self.link, _MODEL_OF)]}

    @classmethod
    def of(cls, model: FittedModel) -> Self:
        return super().of(model).set_params(link=model.fit.family.link.name)

    @property
    def thresholds_(self) -> Floats:
        return -self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on classes that have no order
        return tags

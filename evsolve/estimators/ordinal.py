"""The ordinal models."""

from typing import Any, Self

from evsolve._util.arrays import Floats
from evsolve._util.checks import checked_choice
from evsolve.estimators.base import EvidentialClassifier
from evsolve.inference.fitted_model import FittedModel

_MODEL_OF = {"logit": "ordinal", "probit": "ordinal-probit"}
_LINK_OF = {model: link for link, model in _MODEL_OF.items()}


class EvidentialOrdinalRegression(EvidentialClassifier):
    """Regression for ordered classes, whose predictions say how much the data leave open.

    The model is P(Y ≤ j | x) = F(α_j - x'β), with a threshold α_j between each class and the next. Only runs
    of neighbouring classes get mass. The methods and the other attributes are those of
    `EvidentialLogisticRegression`, which says more on each parameter.

    Parameters
    ----------
    link : {"logit", "probit"}, default="logit"
        F is the logistic distribution function, which gives proportional odds, or the normal one.
    mode : {"exact", "normal"}, default="exact"
        Whether to work with the likelihood itself, or with its Gaussian approximation.
    solver : str, default="auto"
        What solves the optimisation problems behind a prediction.
    soft_targets : bool, default=False
        Smooth the labels, so that the coefficients stay finite even on separated data.
    l2 : float or "auto", default=0.0
        The ridge penalty on the slopes. "auto" chooses it by cross-validation.
    l1 : float, default=0.0
        The lasso penalty on the slopes.
    prior : GaussianFuzzyVector or GaussianRandomFuzzyVector, optional
        Earlier evidence about the thresholds α and then the slopes β.
    classes : sequence, optional
        The classes from lowest to highest. Numbers and an ordered categorical target bring their own order,
        but declare it inside scikit-learn's ensembles and `cross_val_predict`, which pass on only the codes
        of the sorted labels.
    tol : float, default=1e-3
        The bound on the standard errors of masses that need Monte Carlo draws, as under a random prior.
    random_state : int, generator or None, default=0
        The seed of any draws.
    n_jobs : int, optional
        The number of workers that share the rows to predict, or -1 for all cores.
    draws : int, optional
        Average this many independent draws, in place of integrating by quadrature.
    formula : str, optional
        The terms in R's notation. By default each column is a term.
    standardize : bool, optional
        Whether penalties and kernels act on standardised columns. By default, only if `l2` is chosen and `X`
        does not look like text.
    kernel : str, optional
        A kernel that bends the model: "rbf", "laplacian", "poly", "cosine", "chi2" or "linear".
    gamma : float or "auto", default="auto"
        The kernel's inverse width.

    Attributes
    ----------
    thresholds_ : ndarray of shape (n_classes - 1,)
        The thresholds α, from the lowest class up. `intercept_` is their negative.
    coef_ : ndarray of shape (1, n_features)
        The slopes β. A positive slope moves a row towards the higher classes.

    Examples
    --------
    >>> from evsolve import EvidentialOrdinalRegression
    >>> X, y = [[1], [2], [3], [4], [5], [6]], ["low", "mid", "low", "high", "mid", "high"]
    >>> model = EvidentialOrdinalRegression(classes=["low", "mid", "high"]).fit(X, y)
    >>> belief, plausibility = model.predict_belief([[5]]).at_least("mid")
    >>> belief.round(2), plausibility.round(2)
    (array([0.69]), array([0.99]))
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
        standardize: bool | None = None,
        kernel: str | None = None,
        gamma: float | str = "auto",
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
            kernel,
            gamma,
        )

    def model_options(self) -> dict[str, Any]:
        link = checked_choice("link", self.link, _MODEL_OF)
        return super().model_options() | {"model": _MODEL_OF[link]}

    @classmethod
    def of(cls, model: FittedModel) -> Self:
        return super().of(model).set_params(link=_LINK_OF[model.fit.family.name])

    @property
    def thresholds_(self) -> Floats:
        """The threshold between each class and the next, from the lowest up: shape (n_classes - 1,)."""
        return -self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on classes that have no order
        return tags

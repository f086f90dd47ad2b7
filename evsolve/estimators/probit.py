"""The probit model."""

from typing import Any

from evsolve.estimators.base import EvidentialClassifier


class EvidentialProbitRegression(EvidentialClassifier):
    """Probit regression for two classes, whose predictions say how much the data leave open.

    The probability of the second class is the normal distribution function of the linear predictor. The
    methods and attributes are those of `EvidentialLogisticRegression`, which says more on each parameter.

    Parameters
    ----------
    mode : {"exact", "normal"}, default="exact"
        Whether to work with the likelihood itself, or with its Gaussian approximation.
    solver : str, default="auto"
        In exact mode "auto", "newton", "slsqp" or a registered name: this likelihood has no conic form.
    soft_targets : bool, default=False
        Smooth the labels, so that the coefficients stay finite even on separated data.
    l2 : float or "auto", default=0.0
        The ridge penalty on the slopes. "auto" chooses it by cross-validation.
    l1 : float, default=0.0
        The lasso penalty on the slopes.
    prior : GaussianFuzzyVector or GaussianRandomFuzzyVector, optional
        Earlier evidence about the intercept and then the slopes.
    classes : sequence, optional
        The two classes, in order. By default they are those of `y`.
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

    Examples
    --------
    >>> from evsolve import EvidentialProbitRegression
    >>> X, y = [[1], [2], [3], [4], [5], [6]], ["no", "no", "yes", "no", "yes", "yes"]
    >>> model = EvidentialProbitRegression().fit(X, y)
    >>> model.predict_proba([[5]]).round(2)
    array([[0.13, 0.87]])
    """

    def model_options(self) -> dict[str, Any]:
        return super().model_options() | {"model": "probit"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

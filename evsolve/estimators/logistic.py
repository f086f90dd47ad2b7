"""The logistic and multinomial models."""

from evsolve.estimators.base import EvidentialClassifier


class EvidentialLogisticRegression(EvidentialClassifier):
    """Binary and multinomial logistic regression whose predictions say how much the data leave open.

    It is a scikit-learn classifier that adds `predict_belief`: a lower and an upper probability for every
    class and set of classes. They come from the likelihood alone, need no prior, and exist even for separated
    or collinear data. The method is that of Denœux (2024).

    Parameters
    ----------
    mode : {"exact", "normal"}, default="exact"
        "exact" works with the likelihood itself. "normal" works with its Gaussian approximation around the
        maximum, which is faster, and refuses separated data and `l1`.
    solver : str, default="auto"
        What solves the optimisation problems behind a prediction: "auto", "newton", "ecos", "clarabel",
        "scs", "slsqp", "osqp" (in normal mode), or a name given to `register_solver`.
    soft_targets : bool, default=False
        Move each label slightly towards the other classes (Laplace smoothing), so that the coefficients stay
        finite even on separated data.
    l2 : float or "auto", default=0.0
        The ridge penalty on the slopes, which is scikit-learn's 1 / C. "auto" chooses it by cross-validation.
    l1 : float, default=0.0
        The lasso penalty on the slopes, which is scikit-learn's 1 / C.
    prior : GaussianFuzzyVector or GaussianRandomFuzzyVector, optional
        Earlier evidence about the coefficients. For each class after the first, it lists the intercept and
        then a slope for each of `coef_names_`.
    classes : sequence, optional
        All the classes, in order. It may name classes that have no rows. By default they are those of `y`.
    tol : float, default=1e-3
        With three or more classes, the bound on the Monte Carlo standard error of every mass, belief and
        plausibility.
    random_state : int, generator or None, default=0
        The seed of the Monte Carlo draws.
    n_jobs : int, optional
        The number of workers that share the rows to predict, or -1 for all cores.
    draws : int, optional
        Average this many independent draws, each solved in full, in place of meeting `tol`.
    formula : str, optional
        The terms in R's notation, such as "y ~ age * sex + bs(bmi, df=4)". By default each column is a term.
    standardize : bool, optional
        Whether the penalties and the kernel act on standardised columns, not in the units of `X`. By default
        they do only if `l2` is chosen from the data, and `X` does not look like text. Embeddings need False.
    kernel : {"rbf", "laplacian", "poly", "cosine", "chi2", "linear"}, optional
        A kernel, as scikit-learn defines it, through which the log-odds bend to the data. It needs a penalty,
        so `l2=0` then means "auto". Except with "linear", the model has no coefficients.
    gamma : float or "auto", default="auto"
        The kernel's inverse width. "auto" chooses it by cross-validation.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. Every array by class follows this order.
    class_order_ : ndarray or None
        The labels from lowest to highest, or None for text whose order was not declared.
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
        The slopes, with one for each level of a category. Separated data can make some infinite.
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
        The intercepts.
    coef_names_ : list of str
        The name of each column of `coef_`.
    l2_ : float
        The ridge penalty that was used.
    gamma_ : float or None
        The value of gamma that was used, or None if the model has none.
    max_log_likelihood_ : float
        The supremum of the log-likelihood, penalties included.
    separated_ : bool
        Whether the data are separated, so that no finite coefficients reach that supremum.
    separation_ : Diagnosis or None
        The classes and columns that the separation involves.
    collinear_ : list of list of str
        For each combination of columns whose effect the data cannot identify, the names of its columns.
    n_features_in_ : int
        The number of columns of the training rows that the model takes.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. It exists only if they had names.
    encoder_ : Encoder
        The training columns and the levels of the categorical ones.

    Examples
    --------
    >>> from evsolve import EvidentialLogisticRegression
    >>> X, y = [[1], [2], [3], [4], [5], [6]], ["no", "no", "yes", "no", "yes", "yes"]
    >>> model = EvidentialLogisticRegression().fit(X, y)
    >>> model.predict_proba([[5]]).round(2)
    array([[0.14, 0.86]])
    >>> belief = model.predict_belief([[5]])
    >>> belief.belief("yes").round(2), belief.plausibility("yes").round(2)
    (array([0.51]), array([0.98]))
    """

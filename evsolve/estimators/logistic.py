"""The logistic and multinomial models."""

from evsolve.estimators.base import EvidentialClassifier


class EvidentialLogisticRegression(EvidentialClassifier):
    """Logistic regression whose predictions are belief functions (Denœux, 2024).

    Parameters
    ----------
    mode : "exact" solves (37); "normal" solves its approximation (38), and refuses separated data.
    solver : "auto", "newton", "ecos", "clarabel", "scs", "osqp" (normal mode), or a registered name.
    soft_targets : replace the labels by Laplace-smoothed targets (Section 5.1).
    l2, l1 : penalties on the slopes, each scikit-learn's 1 / C. `l2="auto"` is chosen by cross-validation.
    prior : a `GaussianFuzzyVector` on β: for each class after the first, its intercept, then its slopes.
    classes : the frame of classes, in order; it may hold classes without rows.
    tol : with three or more classes, the bound on the standard error of every mass, belief and plausibility.
    random_state : seeds the quasi-Monte Carlo draws.
    n_jobs : workers that share the rows to predict.
    draws : average this many independent draws, each solved in full, in place of meeting `tol`.
    formula : such as "y ~ age * sex + bs(bmi, df=4)". By default each column is a term.
    standardize : whether penalties act on standardised columns, not in the user's units. "auto" implies it.

    Attributes
    ----------
    classes_, coef_, intercept_, n_features_in_, feature_names_in_ : as in scikit-learn, with one coefficient
        for each level of a category. A coefficient that separation drives to infinity is infinite.
    coef_names_, l2_ : the name of each column of `coef_`; the penalty that was used.
    max_log_likelihood_ : the supremum of the log-likelihood, penalties included.
    separated_ : whether no finite coefficients reach that supremum.
    separation_ : the classes and columns involved, or None.
    collinear_ : for each direction that the data do not identify, the names of its columns.
    class_order_ : the classes from lowest to highest, or None for plain text.
    encoder_ : the training columns and their levels.
    """

"""Formulas give statsmodels' fits, and run no other code."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.stats import chi2
from statsmodels.api import families

from evsolve import EvidentialLogisticRegression as Model
from evsolve import InputError
from tests.samples import clinic

pytestmark = pytest.mark.quick
TABLE = clinic()


def glm(formula):
    return smf.glm(formula, TABLE, family=families.Binomial()).fit(tol=1e-12)


@pytest.mark.parametrize(
    "terms",
    [
        "age * sex",
        "age:sex",
        "site / age",
        "site * sex * age",
        "C(dose) + np.log(age)",
        "bs(age, df=5) + site",
        "age + I(age**2)",
        "(site + sex + age)**2",
        "I(age > 40) + center(age)",
        "Q('body mass') + sex",
    ],
)
def test_fits_equal_statsmodels(terms):
    model, theirs = Model(formula=f"y ~ {terms}").fit(TABLE), glm(f"y ~ {terms}")
    new = TABLE[:20].assign(age=np.linspace(25, 65, 20))
    assert model.max_log_likelihood_ == pytest.approx(theirs.llf, abs=1e-8)
    assert_allclose(model.predict_proba(new)[:, 1], theirs.predict(new), atol=1e-8)
    estimates = model.summary(mode="normal").coefficients["estimate"]
    assert_allclose(np.sort(estimates), np.sort(theirs.params), atol=1e-6)


def test_each_term_is_tested_as_a_group():
    groups = Model(formula="y ~ poly(age, 3) + site").fit(TABLE).summary().groups.set_index("column")
    statistic = 2 * (glm("y ~ age + I(age**2) + I(age**3) + site").llf - glm("y ~ site").llf)
    assert groups["df"].to_dict() == {"poly(age, 3)": 3, "site": 2}
    assert groups.loc["poly(age, 3)", "p_value"] == pytest.approx(chi2.sf(statistic, 3), rel=1e-5)


def test_a_spline_goes_on_as_a_polynomial_beyond_its_knots():
    new = pd.DataFrame({"age": [0, 15, 45, 75]})
    spline, cubic = (Model(formula=f"y ~ {term}").fit(TABLE) for term in ("bs(age, df=3)", "poly(age, 3)"))
    assert_allclose(spline.predict_belief(new).mass, cubic.predict_belief(new).mass, atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ agee", "agee"),
        ("y ~ foo(age)", "foo"),
        ("y ~ log(age - 30)", "log"),
        ("y ~ age - 1", "intercept"),
        ("y ~ 0 + age", "intercept"),
        ("y ~ log(sex)", "sex"),
        ("y ~ age + y", "'y'"),
        ("y ~ age + (1 | site)", "formula"),
        ("y ~ bs(age, df=100000)", "df"),
    ],
)
def test_bad_formulas_get_one_sentence(formula, message):
    with pytest.raises(InputError, match=message) as raised:
        Model(formula=formula).fit(TABLE)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "term",
    [
        "open('ran', 'w')",
        "I(age.to_csv('ran'))",
        "np.save('ran', age)",
        "I([open('ran', 'w') for _ in age])",
        "{open('ran', 'w')}",
    ],
)
def test_no_other_code_runs(term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError):
        Model(formula=f"y ~ age + {term}").fit(TABLE)
    assert not list(tmp_path.iterdir())


def test_a_bad_cell_in_a_new_row_is_named():
    with pytest.raises(InputError, match="log"):
        Model(formula="y ~ log(age)").fit(TABLE).predict_belief(pd.DataFrame({"age": [30, -1]}))

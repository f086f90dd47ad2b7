"""Formulas give statsmodels' fits, and run no other code."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.stats import chi2
from statsmodels.api import families

from evsolve import EvidentialLogisticRegression as Model
from evsolve import InputError, LimitError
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
        ("y ~ age + offset(dose)", "offset"),
        ("y ~ ordered(dose)", "ordered"),
        ("y ~ C(site, Sum)", "Sum"),
        ("y ~ poly(age, dose, degree=2)", "poly"),
        ("y ~ ns(age, knots=c(5, 40))", "knots"),
        ("y ~ ns(age, dof=3)", "dof"),
        ("y ~ cut(age, c(30, 50, 90))", "none of its levels in rows"),
        ("y ~ as.numeric(site)", "as.numeric.factor"),
        ("y ~ I(age + c(1, 2))", "list"),
        ("y ~ I(site == c('a', 'b'))", "%in%"),
        ("y ~ I(site == 'A')", "no level 'A'"),
        ("y ~ I(20 < age < 40)", "chained"),
        ("y ~ I(age > 20 && dose > 1)", "&&"),
        ("y ~ I(log(age - 30) > 1)", "not finite"),
        ("y ~ mean(age)", "each row"),
        ("y ~ age + age^2", r"I\(age \*\* 2\)"),
        ("y ~ (age)**99999999", "power"),
        ("y ~ I(age %in% 1:99999999)", "sequence"),
        ("y ~ age +", "ends too soon"),
        ("y ~ " + "(" * 5000 + "age" + ")" * 5000, "nested"),
        ("log(dose) ~ age", "left side"),
        ("cbind(age, 100 - age) ~ dose", "whole numbers"),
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


def test_a_vast_expansion_is_refused():
    table = pd.DataFrame(np.eye(60)).add_prefix("x").assign(y=[0, 1] * 30)
    with pytest.raises(LimitError, match="too many terms"):
        Model(formula="y ~ .^99999999").fit(table)


def test_names_of_r_and_keywords_of_python_are_columns():
    names = {"age": "Sepal.Length", "dose": "lambda", "body mass": "T", "site": "in"}
    model = Model(formula="y ~ log(Sepal.Length) + I(lambda * T) + factor(in)").fit(
        TABLE.rename(columns=names)
    )
    theirs = glm("y ~ np.log(age) + I(dose * Q('body mass')) + site")
    assert model.max_log_likelihood_ == pytest.approx(theirs.llf)


def test_a_long_name_in_another_script():
    name = "возраст_пациента_на_момент_первого_обращения"
    assert Model(formula=f"y ~ {name}").fit(TABLE.rename(columns={"age": name})).coef_names_ == [name]


def test_samples_with_logical_columns_combine():
    table, formula = TABLE.assign(high=TABLE["dose"] > 2), "y ~ age:high + ns(age, 2):sex"
    first, second = Model(formula=formula).fit(table[:150]), Model(formula=formula).fit(table[150:])
    whole = Model(formula=formula).fit(table)
    assert_allclose(first.combine(second).predict_proba(table), whole.predict_proba(table), atol=1e-6)
    with pytest.raises(InputError, match="true and false"):
        first.combine(Model(formula=formula).fit(table.astype({"high": int})))


def test_knots_and_scales_are_learnt_with_weights_as_repeated_rows():
    formula = "y ~ ns(age, df=3) + scale(dose):age + I(age > median(age))"
    weights = np.where(TABLE["age"] > 50, 3, 1)
    weighted = Model(formula=formula).fit(TABLE, sample_weight=weights)
    repeated = Model(formula=formula).fit(TABLE.loc[TABLE.index.repeat(weights)])
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-7)


def test_a_coding_lists_the_terms_that_contain_each():
    evidence = Model(formula="y ~ age * sex + site").fit(TABLE).model_.evidence
    containing = evidence.design.coding(evidence.variables, {}).containing
    assert containing == {"age": ["age:sex"], "sex": ["age:sex"], "site": [], "age:sex": []}

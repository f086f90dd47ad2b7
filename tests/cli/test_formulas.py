"""Formulas and trials on the command line."""

import io
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from evsolve import load
from tests.command_line import evsolve as evsolve
from tests.tables.test_formulas_as_in_r import ANSWERS, REFERENCE, TABLE

DOSES = "dose,n,k\n1,20,2\n2,20,8\n3,20,15\n"


def fitted(evsolve, *options, table="t.csv"):
    outcome = evsolve(f"fit {table} --out m.evsolve", *options)
    assert outcome.status == 0, outcome.err
    return load("m.evsolve"), outcome.err


def estimates(evsolve, *options):
    outcome = evsolve("summary t.csv --mode normal --format csv", *options)
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out))["estimate"].dropna().tolist()


def test_the_reference_formulas_give_the_fits_of_r(evsolve):
    shutil.copy(REFERENCE / "formulas.csv", "t.csv")
    for answer in ANSWERS:
        model, _ = fitted(evsolve, "--formula", answer["formula"])
        assert model.max_log_likelihood_ == pytest.approx(answer["log_likelihood"], abs=1e-6), answer[
            "formula"
        ]
        assert_allclose(model.predict_proba(TABLE[:3])[:, 1], answer["first_rows"], atol=1e-6)


@pytest.mark.parametrize(
    ("terms", "same"),
    [
        ("cr(age, 2)", "age"),
        ("bs(age, knots=[50, 30])", "bs(age, knots=[30, 50])"),
        ("cr(x, df=4):z", "z + z:cr(x, df=4)"),
        ("(x + z)**99999999", "x * z"),
        ("FLAG:X", "x + flag:x"),
    ],
)
def test_two_spellings_predict_alike(evsolve, terms, same):
    TABLE[:200].to_csv("t.csv", index=False)
    TABLE[200:205].to_csv("new.csv", index=False)
    first, second = (
        evsolve("predict t.csv --at new.csv --format json --formula", f"y ~ {each}").column("mass")
        for each in (terms, same)
    )
    assert_allclose(pd.DataFrame(first), pd.DataFrame(second), atol=1e-6)


def test_removed_columns_are_neither_read_nor_remarked_on(evsolve):
    table = TABLE[["x", "age", "name", "y"]].rename(columns={"age": "Age"})
    table.assign(id=range(300), date="2020-01-31", empty="").to_csv("t.csv", index=False)
    model, remarks = fitted(evsolve, "--formula", "y ~ . - age - name - id - date - empty")
    assert model.coef_names_ == ["x"] and not re.search(r"'(Age|name|id|date|empty)'", remarks)
    assert fitted(evsolve, "--id", "name", "--formula", "y ~ . - name - date - empty")[0].n_features_in_ == 3
    evsolve("summary t.csv --formula", "y ~ x - Agee").assert_refused("'Agee'")
    evsolve("summary t.csv --formula", "y ~ (x)**99999999").assert_refused("power")


@pytest.mark.parametrize("formula", ["y ~ x + other", "y ~ ."])
@pytest.mark.parametrize("other", ["", "2020-01-31", TABLE["name"]], ids=["empty", "date", "id"])
def test_advice_beside_a_formula_can_be_followed(evsolve, formula, other):
    TABLE[["x", "y"]].assign(other=other).to_csv("t.csv", index=False)
    outcome = evsolve("summary t.csv --formula", formula)
    outcome.assert_refused("'- name'")
    assert "--features" not in outcome.err
    assert fitted(evsolve, "--formula", f"{formula} - other")[0].coef_names_ == ["x"]


@pytest.mark.parametrize(
    "formula",
    ["cbind(k, n - k) ~ dose", "k | trials(n) ~ dose", "cbind(K, n - k) ~ .", "k | trials(20) ~ dose"],
)
def test_trials_in_the_formula_give_the_fit_of_the_option(evsolve, formula):
    Path("t.csv").write_text(DOSES)
    assert_allclose(
        estimates(evsolve, "--formula", formula), estimates(evsolve, "--target", "k", "--trials", "n")
    )
    evsolve("summary t.csv --trials n --formula", formula).assert_refused("leave out --trials")


def test_a_condition_can_be_the_target(evsolve):
    TABLE.assign(old=TABLE["age"] > 40).to_csv("t.csv", index=False)
    assert_allclose(
        estimates(evsolve, "--formula", "age > 40 ~ x"), estimates(evsolve, "--formula", "old ~ x")
    )


@pytest.mark.parametrize("cells", [("0.0", "1.0"), ("0", "1")])
def test_all_or_none_is_refused_with_advice_that_works(evsolve, cells):
    Path("t.csv").write_text("dose,n,k\n1,10,{0}\n2,10,{0}\n3,10,{1}\n4,10,{1}\n".format(*cells))
    outcome = evsolve("summary t.csv --target k --trials n")
    outcome.assert_refused("counts (2 successes in 40 trials) or proportions (20 successes)")
    for left, successes in zip(re.findall(r"cbind\(.*?\)", outcome.err), (2, 20), strict=True):
        model, _ = fitted(evsolve, "--formula", f"{left} ~ dose")
        assert model.model_.evidence.training.totals.tolist() == [40 - successes, successes]


def test_percentages_are_proportions_of_the_trials(evsolve):
    Path("t.csv").write_text("dose,n,p\n1,20,10%\n2,20,40%\n3,20,75%\n")
    assert estimates(evsolve, "--target", "p", "--trials", "n")[1] == pytest.approx(1.6247, abs=1e-4)
    assert estimates(evsolve, "--formula", "p | trials(n) ~ dose")[1] == pytest.approx(1.6247, abs=1e-4)
    Path("t.csv").write_text("dose,n,p\n1,20,0%\n2,20,100%\n3,20,0%\n")
    for options in ("--target", "p", "--trials", "n"), ("--formula", "p | trials(n) ~ dose"):
        assert fitted(evsolve, *options)[0].model_.evidence.training.totals.tolist() == [40, 20]
    Path("t.csv").write_text("dose,n,p\n1,20,0%\n2,20,200%\n3,20,0%\n")
    evsolve("summary t.csv --target p --trials n").assert_refused("100%")


def test_the_levels_of_a_factor_of_numbers_rise_by_value(evsolve):
    TABLE.assign(dose=TABLE["dose"].map({0: "2.5", 5: "5", 20: "10"})).to_csv("t.csv", index=False)
    assert fitted(evsolve, "--formula", "y ~ factor(dose)")[0].coef_names_ == ["dose=5", "dose=10"]

"""Formulas give the models that R gives, and patsy where R lacks the function."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

from evsolve import EvidentialLogisticRegression as Model
from evsolve import InputError
from evsolve.inference.evidence import read_evidence

REFERENCE = Path(__file__).parents[1] / "reference"
TABLE = pd.read_csv(REFERENCE / "formulas.csv")
ANSWERS = json.loads((REFERENCE / "formulas.json").read_text())
TRAINING_ROWS = 240

# Prints, for each formula, the model matrix of all rows with the knots and levels of the training rows.
R_SCRIPT = """
library(splines)
arguments <- commandArgs(TRUE)
table <- read.csv(arguments[1], stringsAsFactors = TRUE)
formulas <- readLines(arguments[2])
for (i in seq_along(formulas)) {
  frame <- model.frame(as.formula(formulas[i]), table[seq_len(as.integer(arguments[3])), ])
  terms <- terms(frame)
  matrix <- model.matrix(terms, model.frame(terms, table, xlev = .getXlevels(terms, frame)))
  writeBin(as.vector(t(matrix)), file.path(dirname(arguments[2]), i - 1))
}
"""
TYPED_IN_R = [
    "x:z + x:g",
    "x:z + x:flag + x:g:h",
    "age:g + x:g + g:h",
    "x:z + x:relevel(g, ref = 'c')",
    "(x + z) / g",
    "g / h / x",
    "x %in% (g + h)",
    "(x + z + g + h)^3 - x:z:g",
    "(. - name - age - dose - class)^2",
    "x + (age > 40) + !flag",
    "x - 1 + 1",
    "x * (g + 1)",
    ". - name + factor(dose):x",
    "dose:x + factor(dose)",
    "relevel(factor(dose), ref = '5') + relevel(g, 2):x",
    "factor(g, levels = c('c', 'a', 'b'), labels = c('C', 'A', 'A'))",
    "factor(age %/% 20) + factor(x > 0):z + as.character(class)",
    "I(g %in% c('a', 'c')):x + I(dose %in% 1:5) + I(!class %in% c(1, 3))",
    "I(dose %in% c('5', '20')) + I(class == '1')",
    "I(g != 'a' & x > 0 | z < -1) + I(!x > 0 & flag)",
    "I(flag == TRUE):x + I(flag == F):z",
    "I(-x^2 + 2^-z) + I(2^x^2 / 100) + I(-age %% 7 * 2) + I(2 * age %% 7) + I(age %/% 10L)",
    "I(flag * x) + as.numeric(flag):z + I(flag + (x > 0))",
    "as.integer(x) + as.numeric(factor(dose)) + as.numeric(as.character(factor(class))):z",
    "ifelse(x > 0, log(x), 0) + ifelse(flag, 'yes', 'no'):z + ifelse(age > 40, TRUE, FALSE):age",
    "ifelse(age < 30, 'young', ifelse(age < 50, 'middle', 'old'))",
    "as.numeric(ifelse(x > 1, '10', ifelse(x > 0, '2', '50')))",
    "as.numeric(factor(as.character(dose))) + as.numeric(I(as.character(dose))):x",
    "cut(age, seq(0, 100, length.out = 3.5)) + round(x, 0.5):z",
    "I(x > 0 & log(x) > -1)",
    "pmin(age, 50) + pmax(x, z, 0)",
    "log(age, 2):x + log(age, base = 3) + log1p(dose) + sin(2 * pi * age / 12)",
    "round(x, 1) + round(age, -1) + floor(z) + ceiling(x) + sign(z) + plogis(x)",
    "cut(age, c(0, 30, 50, Inf)) * flag",
    "cut(age, breaks = seq(10, 90, by = 20), right = FALSE)",
    "cut(dose, c(0, 5, 20), include.lowest = TRUE, labels = c('low', 'high'))",
    "cut(age, c(0, 30, 50, 99), labels = FALSE)",
    "poly(age, 3, raw = T):flag + poly(x, deg = 2):z",
    "scale(age, scale = FALSE):g + scale(x, center = FALSE):z + scale(z, center = 1, scale = 2):age",
    "splines::ns(x, 4):z + ns(z, df = 1):age",
    "ns(age, knots = c(50, 35), Boundary.knots = c(30, 60)):x",
    "ns(age, df = 4, Boundary.knots = c(30, 60)):g",
    "ns(age, df = 4, intercept = TRUE):x",
    "ns(pmax(x, 0), df = 5) + bs(pmin(z, 0.3), df = 6)",
    "bs(x, df = 5, Boundary.knots = c(-1, 1)):z",
    "bs(age, knots = 40, degree = 1):x + bs(z, df = 5, intercept = TRUE):x",
    "bs(age, knots = c(5, 40, 200)):x",
]
# R takes these summaries afresh from new rows, so they are compared on the training rows alone.
SUMMARIES = [
    "I((age - mean(age)) / sd(age)):x + I(z > median(z))",
    "I(x / max(x) - min(x, na.rm = TRUE)):z",
    "cut(age, 3) + cut(x, quantile(x, (0:4) / 4), include.lowest = TRUE)",
    "ns(age, knots = quantile(age, c(0.3, 0.6)))",
]


def generated(factors, operators, count):
    choose = random.Random(0)

    def expression(depth):
        if depth == 0 or choose.random() < 0.2:
            return choose.choice(factors)
        text = f"{expression(depth - 1)} {choose.choice(operators)} {expression(depth - 1)}"
        return choose.choice([text, text, f"({text})"])

    return [f"{expression(2)} + {expression(1)}" for _ in range(count)]


def own_matrix(terms, rows=TRAINING_ROWS, **options):
    matrix = read_evidence(TABLE[:rows], None, formula=f"y ~ {terms}", **options).encode(TABLE)
    return np.column_stack([np.ones(len(TABLE)), matrix])


def assert_same_span(ours, theirs, terms):
    for basis, columns in (ours, theirs), (theirs, ours):
        basis, columns = (each / np.abs(each).max(axis=0).clip(1e-9) for each in (basis, columns))
        assert_allclose(basis @ np.linalg.lstsq(basis, columns)[0], columns, atol=1e-7, err_msg=terms)


def r_matrices(listed, rows, folder):
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    (folder / "script.R").write_text(R_SCRIPT)
    (folder / "formulas").write_text("".join(f"y ~ {terms}\n" for terms in listed))
    arguments = [folder / "script.R", REFERENCE / "formulas.csv", folder / "formulas", str(rows)]
    finished = subprocess.run(["Rscript", *arguments], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return [np.fromfile(folder / str(at)).reshape(len(TABLE), -1) for at in range(len(listed))]


@pytest.mark.quick
@pytest.mark.parametrize("answer", ANSWERS, ids=lambda answer: answer["formula"])
def test_fits_equal_those_of_r(answer):
    model = Model(formula=answer["formula"]).fit(TABLE)
    assert model.max_log_likelihood_ == pytest.approx(answer["log_likelihood"], abs=1e-6)
    assert_allclose(model.predict_proba(TABLE[:3])[:, 1], answer["first_rows"], atol=1e-6)
    assert len(model.coef_names_) + 1 == answer["rank"]


@pytest.mark.parametrize(("listed", "rows"), [(TYPED_IN_R, TRAINING_ROWS), (SUMMARIES, len(TABLE))])
def test_what_r_users_type_spans_the_columns_of_r(listed, rows, tmp_path):
    for terms, theirs in zip(listed, r_matrices(listed, rows, tmp_path), strict=True):
        assert_same_span(own_matrix(terms, rows), theirs, terms)


def test_generated_formulas_span_the_columns_of_r(tmp_path):
    factors = ["x", "z", "g", "h", "flag", "I(age > 40)", "factor(class)", "ns(age, 2)"]
    listed = generated(factors, ["+", "+", ":", ":", "*", "/", "%in%"], 120)
    listed += [f"({terms})^2 - x - g:h" for terms in generated(factors[:5], ["+", ":"], 30) if "h" in terms]
    for terms, theirs in zip(listed, r_matrices(listed, TRAINING_ROWS, tmp_path), strict=True):
        assert_same_span(own_matrix(terms), theirs, terms)


def test_the_columns_of_bases_are_those_of_r(tmp_path):
    listed = ["ns(age, 4)", "bs(age, 5)", "poly(age, 3)", "scale(age)", "g * x", "relevel(g, 'b')"]
    for terms, theirs in zip(listed, r_matrices(listed, TRAINING_ROWS, tmp_path), strict=True):
        assert_allclose(own_matrix(terms), theirs, atol=1e-10, err_msg=terms)


def patsy_matrix(terms):
    design = patsy.dmatrix(terms, TABLE[:TRAINING_ROWS]).design_info
    return np.asarray(patsy.dmatrix(design, TABLE))


@pytest.mark.quick
@pytest.mark.parametrize(
    "terms",
    [
        "cr(x, df=4):z",
        "cr(x, df=4):cr(z, df=4)",
        "cr(x, df=4):g + z",
        "cr(x, df=3, constraints='center'):z",
        "cr(age, knots=[50, 30])",
        "cc(x, df=4):z",
        "bs(age, df=5, include_intercept=True, lower_bound=0, upper_bound=99):z",
        "C(g, Treatment('b')):x + C(dose, Treatment(reference=5))",
        "standardize(x):z + center(age):z",
        "np.where(x > 0, z, 0) + np.minimum(x, z) + I(age // 10 % 2) + I((x > 0) & (z < 1)):age",
    ],
)
def test_functions_of_patsy_span_its_columns(terms):
    assert_same_span(own_matrix(terms), patsy_matrix(terms), terms)


def test_generated_formulas_span_the_columns_of_patsy():
    # With two numbers R has a rule of its own for contrasts, so each formula has one.
    factors = ["x", "g", "h", "flag", "I(age > 40)", "C(dose)", "cr(z, df=3)"]
    for terms in generated(factors, ["+", "+", ":", ":", "*", "/"], 60):
        terms = f"({terms}) - x:g" if len(terms) % 2 else terms
        theirs = patsy_matrix(terms)
        if "x" not in terms:
            assert_same_span(own_matrix(terms), theirs, terms)
        assert_same_span(own_matrix(terms, l2=1.0), theirs, terms)


def test_knots_may_stand_in_any_order():
    assert_allclose(own_matrix("bs(age, knots=[50, 30])"), own_matrix("bs(age, knots=[30, 50])"))


@pytest.mark.parametrize("terms", ["cr(age, 2)", "cr(age, df=1, constraints='center')", "ns(age)"])
def test_the_least_spline_is_a_line(terms):
    assert_same_span(own_matrix(terms), own_matrix("age"), terms)


@pytest.mark.parametrize("terms", ["flag:g", "cr(x, df=3):g + h", "x * flag * h", "cut(age, c(0, 40, 99)):x"])
def test_a_slight_penalty_gives_the_same_summary(terms):
    plain, penalised = (
        Model(formula=f"y ~ {terms}", l2=l2).fit(TABLE).summary(mode="normal").coefficients
        for l2 in (0, 1e-7)
    )
    assert_allclose(penalised["estimate"], plain["estimate"], atol=1e-4)


def test_a_baseline_that_would_change_the_model_is_refused():
    model = Model(formula="y ~ x:z + x:g").fit(TABLE)
    with pytest.raises(InputError, match="relevel"):
        model.summary(mode="normal", baseline_levels={"g": "b"})


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ I(as.character(dose) > 3)", "put as.numeric"),  # R compares the texts, so that 20 < 3
        ("y ~ as.numeric(I(g))", "positions of the levels"),
        ("y ~ scale(x, ddof = z)", "not a column"),
        ("I(" + " + ".join(["y"] * 400) + " > 2) ~ x", "nested too deeply"),
    ],
    ids=["text compared with a number", "wrapped category", "column as a setting", "deep left side"],
)
def test_what_cannot_be_read_as_in_r_is_refused(formula, cause):
    with pytest.raises(InputError, match=cause):
        read_evidence(TABLE, None, formula=formula)


def test_a_design_knows_the_numbers_that_are_also_levels():
    formula = "y ~ dose:x + factor(dose) + factor(age %/% 20) + factor(class) + cut(z, 2) + g"
    assert read_evidence(TABLE, None, formula=formula).design.discrete_columns == ["age", "dose"]

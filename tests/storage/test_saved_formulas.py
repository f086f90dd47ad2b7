"""Models with formulas that 0.2.0 saved give its masses, or else the right ones with a warning."""

import json
import warnings

import pytest
from numpy.testing import assert_allclose

from evsolve import EvidentialLogisticRegression as Model
from evsolve import InputError, load
from evsolve.errors import MendedWarning
from tests.fixtures.formulas.make import FOLDER, MODELS, NEW, TRAINING

pytestmark = pytest.mark.quick
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
MISREAD = {
    "logical": "interaction",
    "logical-penalised": "interaction",
    "nested": "other terms",
    "precedence": "&",
    "spline": "interaction",
    "knots": "knots",
    "tied-knots": "knots",
    "contrasts": "interaction",
    "letter-case": "other terms",
}


def masses(model):
    return model.predict_belief(NEW).mass


def load_quietly(path):
    with warnings.catch_warnings():
        warnings.simplefilter("error", MendedWarning)
        return load(path)


def assert_saves_again(model, folder):
    model.save(folder / "again.evsolve")
    again = load_quietly(folder / "again.evsolve")
    assert (again.formula, again.coef_names_) == (model.formula, model.coef_names_)
    assert_allclose(masses(again), masses(model), atol=1e-9)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in (*MISREAD, "prior")])
def test_a_sound_model_keeps_its_masses(name, tmp_path):
    model = load_quietly(FOLDER / f"{name}.evsolve")
    assert model.coef_names_ == ANSWERS[name]["names"]
    assert_allclose(masses(model), ANSWERS[name]["mass"], atol=1e-6)
    assert_saves_again(model, tmp_path)


@pytest.mark.parametrize("name", ["plain", "bases", "penalised", "python"])
def test_a_new_fit_of_a_sound_formula_is_unchanged(name):
    formula, options = MODELS[name]
    assert_allclose(masses(Model(formula=formula, **options).fit(TRAINING)), ANSWERS[name]["mass"], atol=1e-6)


@pytest.mark.parametrize("name", ["misspelt", "power", "unknown-comparison"])
def test_some_of_those_formulas_are_now_refused(name):
    with pytest.raises(InputError):
        Model(formula=MODELS[name][0]).fit(TRAINING)


@pytest.mark.parametrize("name", MISREAD)
def test_a_misread_formula_is_mended_with_a_warning(name, tmp_path):
    formula, options = MODELS[name]
    with pytest.warns(MendedWarning, match=rf"evsolve 0\.2\.0 .*{MISREAD[name]}.*masses have changed"):
        model = load(FOLDER / f"{name}.evsolve")
    assert_allclose(masses(model), masses(Model(formula=formula, **options).fit(TRAINING)), atol=1e-6)
    assert abs(masses(model) - ANSWERS[name]["mass"]).max() > 1e-4
    assert_saves_again(model, tmp_path)


def test_columns_that_a_prior_names_by_position_are_kept(tmp_path):
    with pytest.warns(MendedWarning, match=r"evsolve 0\.2\.0 .*masses are kept.*fit the model again"):
        model = load(FOLDER / "prior.evsolve")
    assert_allclose(masses(model), ANSWERS["prior"]["mass"], atol=1e-6)
    assert_saves_again(model, tmp_path)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x:flag + ns(age, 3) + cut(`z score`, c(-Inf, 0, Inf)) + relevel(g, 'b')",
        "y ~ . - name + factor(age %/% 30) + I(x > mean(x) & !flag) + ifelse(x > 1, \"it's\", 'not')",
        "I(dose > 1) ~ x + poly(age, 2, raw = T)",
    ],
)
def test_a_new_model_is_saved_whole(formula, tmp_path):
    assert_saves_again(Model(formula=formula).fit(TRAINING), tmp_path)

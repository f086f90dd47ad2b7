"""Every kind of model survives saving, and files of format 2 open with the masses that they gave."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import evsolve
from evsolve import EvidentialLogisticRegression as Logistic
from evsolve import EvidentialOrdinalRegression as Ordinal
from evsolve import EvidentialProbitRegression as Probit
from evsolve import GaussianFuzzyVector, GaussianRandomFuzzyVector
from evsolve.model import limits
from tests.samples import clinic, fit, sample

FIXTURES = Path(__file__).parents[1] / "fixtures"
TABLE = clinic(60)
NEW = TABLE[:3].assign(age=[15.0, 44.0, 80.0])


@pytest.mark.parametrize(
    "model",
    [
        Probit(formula="y ~ bs(age, df=4) + sex", soft_targets=True),
        Ordinal("probit", formula="dose ~ cr(age, df=3) + site", classes=[4, 3, 2, 1], mode="normal", l2=1.0),
        Ordinal(formula="dose ~ age", prior=GaussianFuzzyVector([-1, 0, 1, 0], np.eye(4))),
        Logistic(formula="site ~ scale(age) * sex", l2="auto"),
        Logistic(formula="y ~ poly(age, 2) + C(dose)", l1=0.3, standardize=True),
        Logistic(formula="y ~ age", prior=GaussianRandomFuzzyVector([0, 0], 1.0, 2.0), tol=0.01),
        Probit(formula="y ~ age", prior=GaussianRandomFuzzyVector([0, 0], 1.0, np.inf)),
    ],
    ids=range(7),
)
def test_round_trip(model, tmp_path):
    model.fit(TABLE).save(tmp_path / "model")
    loaded = evsolve.load(tmp_path / "model")
    assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
    assert_array_equal(loaded.model_.encode(NEW), model.model_.encode(NEW))
    assert_allclose(loaded.predict_belief(NEW).mass, model.predict_belief(NEW).mass, atol=1e-9)


@pytest.mark.quick
@pytest.mark.parametrize("name", ["ordinal", "random-prior"])
def test_format_2_opens(name):
    expected = json.loads((FIXTURES / "format-2.json").read_text())[name]
    belief = evsolve.load(FIXTURES / f"format-2-{name}.evsolve").predict_belief(expected["rows"])
    assert_allclose(belief.mass, expected["mass"], atol=2e-6 + 4 * belief.stderr.max() * (name != "ordinal"))


@pytest.mark.parametrize("options", [{}, {"kernel": "rbf", "gamma": 1.0, "l2": 1.0}])
def test_a_saved_model_opens_past_the_limit_on_memory(options, tmp_path, monkeypatch):
    X, y = sample(0, rows=30, classes=3)
    model = fit(X, y, **options)
    model.save(tmp_path / "model.evsolve")
    monkeypatch.setattr(limits, "_MOST_ENTRIES", 1)
    with pytest.raises(evsolve.LimitError):
        fit(X, y, **options)
    assert_allclose(evsolve.load(tmp_path / "model.evsolve").predict_proba(X), model.predict_proba(X))

"""Small inputs whose answers are known, each standing for a kind of fault."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from evsolve import InputError, LimitError
from tests.samples import fit, sample

pytestmark = pytest.mark.quick

X = np.arange(1.0, 9.0)[:, None]
Y = np.array([0, 0, 1, 0, 1, 0, 1, 1])
BASE = [0.043864, 0.498525, 0.457611]
VACUOUS = [0, 0, 1]


def assert_masses(model, rows, expected):
    assert_allclose(model.predict_belief(rows).mass[:, 1:], expected, atol=1e-5, rtol=0)


def test_base():
    assert_masses(fit(X, Y), [[7]], [BASE])


def test_complete_separation():
    model = fit(X[:6], [0, 0, 0, 1, 1, 1])
    assert model.separated_ and model.separation_.complete and model.max_log_likelihood_ == 0
    assert_masses(model, [[3.5], [4], [6]], [VACUOUS, [0, 0.5, 0.5], [0, 0.92231, 0.07769]])
    assert model.predict_belief([[3.2], [4], [1]]).plug_in_unique.tolist() == [False, True, True]
    assert model.predict_proba([[3.5], [4], [1]]).tolist() == [[0.5, 0.5], [0, 1], [1, 0]]
    assert model.predict([[3.4], [3.6]]).tolist() == [0, 1]
    assert model.predict([[3.5]]).tolist() == [0]


def test_quasi_separation():
    model = fit(np.c_[[0, 0, 0, 1, 1, 2, 2]], [0, 0, 0, 0, 1, 1, 1])
    assert model.separated_ and not model.separation_.complete
    assert model.max_log_likelihood_ == pytest.approx(2 * np.log(0.5), abs=1e-12)
    assert_masses(model, [[1], [2]], [[1 / 6, 1 / 6, 2 / 3], [0, 0.757105, 0.242895]])
    assert model.coef_.tolist() == [[np.inf]]
    assert_allclose(model.predict_proba([[1], [1.0001], [0.9999]]), [[0.5, 0.5], [0, 1], [1, 0]], atol=1e-9)


@pytest.mark.parametrize("mode", ["exact", "normal"])
def test_collinear_columns(mode):
    alone = fit(X, Y, mode=mode).predict_belief([[7]]).mass[0, 1:]
    assert_masses(fit(np.c_[X, X], Y, mode=mode), [[7, 7], [7, 6]], [alone, VACUOUS])


@pytest.mark.parametrize("constant", [0.0, 0.1, -3e7])
def test_no_information_in_the_features(constant):
    model = fit(np.full((10, 1), constant), [1] * 3 + [0] * 7)
    assert_masses(model, [[constant], [constant + 1]], [[0.505948, 0.153349, 0.340703], VACUOUS])


def test_more_features_than_rows():
    features, y = sample(0, rows=12, features=30)
    model = fit(features, y)
    belief = model.predict_belief(np.vstack([features, np.random.default_rng(1).normal(size=30)]))
    assert belief.mass[-1].tolist() == [0] * 7 + [1]
    assert np.isfinite(belief.mass).all() and not np.isnan(model.coef_).any()
    # Each training row is alone in its direction: it is a sample of one, whose belief has a closed form.
    assert_allclose(belief.belief()[np.arange(12), y], 2 * np.log(2) - 1, atol=4e-3)
    assert model.predict(features).tolist() == y.tolist()


@pytest.mark.parametrize(("factor", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e9), (1e100, 0), (1e-100, 0)])
def test_extreme_units(factor, shift):
    assert_masses(fit(X * factor + shift, Y), [[7 * factor + shift]], [BASE])


def test_rounding_makes_no_training_row_vacuous():
    first = X / 7 + 1e9
    features = np.c_[first, 3 * first - 0.1]
    assert_allclose(
        fit(features, Y).predict_belief(features).mass, fit(X, Y).predict_belief(X).mass, atol=1e-5
    )


@pytest.mark.parametrize("labels", [[1, 2], [False, True], ["no", "yes"]])
def test_other_labels(labels):
    model = fit(X, [labels[code] for code in Y])
    assert model.predict_belief([[7]]).classes.tolist() == labels
    assert_masses(model, [[7]], [BASE])


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("weight", [0, 3])
def test_weights(weight, soft):
    weights = np.array([1, 1, weight, 1, 1, 1, 1, 1])
    repeated = fit(X.repeat(weights, axis=0), Y.repeat(weights), soft_targets=soft)
    assert_masses(fit(X, Y, weights, soft_targets=soft), X, repeated.predict_belief(X).mass[:, 1:])


def test_columns_in_another_order():
    features, y = sample(0, classes=2)
    frame = pd.DataFrame(features, columns=["a", "b"])
    model = fit(frame, y)
    assert (model.predict_belief(frame[["b", "a"]]).mass == model.predict_belief(frame).mass).all()


def test_a_category_not_seen_in_training():
    model = fit(pd.DataFrame({"colour": ["red", "blue"] * 4}), Y)
    with pytest.raises(InputError, match=r"colour.*teal.*blue.*red"):
        model.predict_belief(pd.DataFrame({"colour": ["teal"]}))


def test_a_declared_level_without_rows_gives_ignorance():
    colours = pd.Categorical(["red", "red", "blue", "blue"] * 2, categories=["blue", "red", "teal"])
    assert_masses(fit(pd.DataFrame({"colour": colours}), Y), pd.DataFrame({"colour": ["teal"]}), [VACUOUS])


@pytest.mark.parametrize("options", [{}, {"l2": 0.01}, {"l1": 0.5}])
def test_a_fold_that_lacks_a_class(options):
    model = fit(X, Y, classes=[0, 1, 2], **options)
    belief = model.predict_belief([[7]])
    assert belief.mass.shape == (1, 8) and model.separation_.empty_classes == [2]
    assert belief.belief()[0, 2] == pytest.approx(0, abs=1e-6) and belief.plausibility()[0, 2] > 0.05
    assert model.predict_proba([[7]])[0, 2] == 0


def test_one_class_only():
    with pytest.raises(InputError, match="one class"):
        fit(X, 0 * Y)


def test_a_number_column_with_one_stray_word():
    with pytest.raises(InputError, match=r"dose.*n\.d\..*row 2"):
        fit(pd.DataFrame({"dose": [1.2, 3.4, "n.d.", 5.6]}), [0, 1, 0, 1])


def test_a_class_called_none():
    assert fit(X[:6], ["None", "Mild", "Severe"] * 2).classes_.tolist() == ["Mild", "None", "Severe"]


def test_an_identifier_as_the_target():
    with pytest.raises(LimitError, match=r"patient.*64"):
        fit(np.zeros((500, 1)), pd.Series(np.arange(500), name="patient"))

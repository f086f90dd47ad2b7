import datetime
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import evsolve
from evsolve import EvidentialLogisticRegression as Model
from evsolve import GaussianFuzzyVector, InputError

pytestmark = pytest.mark.quick

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1.evsolve"
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "dose": RNG.normal(size=45),
        "site": np.resize(["é", "b"], 45),
        "ward": pd.Categorical(RNG.choice([3, 1], 45)),
    }
)
CODES = RNG.integers(3, size=45)


def rewritten(tmp_path, members, compression=zipfile.ZIP_STORED):
    """The fixture with some members replaced."""
    with zipfile.ZipFile(FORMAT_1) as old, zipfile.ZipFile(tmp_path / "changed", "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, members.get(name, old.read(name)))
    return tmp_path / "changed"


def document(**changes):
    with zipfile.ZipFile(FORMAT_1) as archive:
        saved = json.loads(archive.read("evsolve.json"))
    changes["settings"] = saved["settings"] | changes.get("settings", {})
    return {"evsolve.json": json.dumps(saved | changes)}


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_a_file_of_format_1_opens():
    """Never write this fixture again: it stands for the files that users have."""
    model = evsolve.load(FORMAT_1)
    assert model.classes_.tolist() == ["no", "yes"]
    belief = model.predict_belief(pd.DataFrame({"site": ["north"], "x": [7]}))
    assert_allclose(belief.mass[0], [0, 0.043864, 0.498525, 0.457611], atol=1e-5)


def test_a_file_of_format_1_with_a_declared_order_and_a_prior():
    """The masses beside the fixture are those that release 0.1.0 gave, at tol=1e-5."""
    path = FORMAT_1.with_name("format-1-ordered.evsolve")
    expected = pd.read_csv(path.with_suffix(".csv"))
    model = evsolve.load(path, tol=1e-4)
    assert model.classes_.tolist() == ["high", "low", "mid"]
    belief = model.predict_belief(expected[["x"]])
    pd.testing.assert_frame_equal(belief.to_frame(), expected.drop(columns="x"), atol=4e-4)
    assert_allclose(
        belief.at_least("mid")[0], expected[["{mid}", "{high}", "{mid, high}"]].sum(axis=1), atol=4e-4
    )


@pytest.mark.parametrize(
    "options",
    [
        {"random_state": None, "tol": 5e-3},
        {"mode": "normal", "soft_targets": True, "classes": [2, 0, 1, 7]},
        {"l1": 0.3, "l2": 0.5, "random_state": np.random.default_rng(1), "tol": 5e-3},
        {"mode": "normal", "prior": GaussianFuzzyVector(np.ones(12), np.eye(12))},
    ],
)
def test_a_loaded_model_predicts_the_same(tmp_path, options):
    model = Model(**options).fit(X, CODES, np.arange(45) % 4)
    evsolve.save(model, tmp_path / "model")
    loaded = evsolve.load(tmp_path / "model")
    assert_array_equal(loaded.predict_belief(X[:2]).mass, model.predict_belief(X[:2]).mass)
    assert loaded.encoder_ == model.encoder_
    assert loaded.get_params() == model.get_params() | {"random_state": loaded.random_state}


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([1.0, 2.0]),
        np.array(["1", "2"]),
        np.array([1, "1"], dtype=object),
        np.array(["2020-01-01", "2021-01-01"], dtype="datetime64[D]"),
    ],
)
def test_labels_keep_their_types(tmp_path, labels):
    Model(classes=labels).fit(X[["dose"]].to_numpy(), labels[CODES % 2]).save(tmp_path / "model")
    loaded = evsolve.load(tmp_path / "model")
    assert loaded.classes_.dtype == labels.dtype
    assert repr(loaded.classes_.tolist()) == repr(labels.tolist())
    assert not hasattr(loaded, "feature_names_in_")


def test_a_failed_save_keeps_the_old_file(tmp_path):
    (path := tmp_path / "model").write_text("old")
    with pytest.raises(NotFittedError):
        Model().save(path)
    with pytest.raises(InputError, match="cannot be saved"):
        Model().fit(X, [datetime.date(2020, 1, 1 + code) for code in CODES]).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_truncated_or_flipped_file_is_refused_or_unharmed(tmp_path):
    whole, path, coef = FORMAT_1.read_bytes(), tmp_path / "model", evsolve.load(FORMAT_1).coef_
    for at in range(0, len(whole), 7):
        path.write_bytes(whole[:at])
        with pytest.raises(InputError, match="damaged"):
            evsolve.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            loaded = evsolve.load(path)
        except InputError:
            continue
        assert_array_equal(loaded.coef_, coef)  # the byte was a date or the like


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (document(version=4), "upgrade evsolve"),
        (document(sample_sizes=[3]), "damaged"),
        (document(settings={"l2": -1}), "damaged"),
        ({"evsolve.json": "[]"}, "damaged"),
        ({"codes.npy": npy(np.arange(8))}, "labels are not valid"),
        ({"features.npy": npy(np.full((8, 2), np.nan))}, "features are not valid"),
        ({"weights.npy": npy(np.ones(8, dtype=object))}, "damaged"),
        ({"weights.npy": npy(np.ones(8)).replace(b"(8,), }" + b" " * 12, b"(8000000000000,), }")}, "damaged"),
    ],
    ids=range(8),
)
def test_unusable_contents_are_refused(tmp_path, members, message):
    with pytest.raises(InputError, match=message):
        evsolve.load(rewritten(tmp_path, members))


def test_a_file_that_would_expand_is_refused(tmp_path):
    with pytest.raises(InputError, match="larger than the file"):
        evsolve.load(rewritten(tmp_path, {"features.npy": bytes(10**7)}, zipfile.ZIP_DEFLATED))


def test_a_missing_solver_has_a_way_out(tmp_path):
    path = rewritten(tmp_path, document(settings={"solver": "elsewhere"}))
    with pytest.raises(InputError, match="solver='auto'"):
        evsolve.load(path)
    assert_array_equal(evsolve.load(path, solver="auto").coef_, evsolve.load(FORMAT_1).coef_)
    with pytest.raises(InputError, match="cannot take 'l2'"):
        evsolve.load(path, l2=1.0)

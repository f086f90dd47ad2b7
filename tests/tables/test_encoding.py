import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import LabelEncoder

from evsolve.errors import InputError, LimitError
from evsolve.tables.encoding import Column, Encoder
from evsolve.tables.labels import MAX_CLASSES, encode_labels


@pytest.fixture
def mixed():
    return pd.DataFrame(
        {
            "age": [30, 40, 50],
            "lake": ["Oklawaha", "George", "George"],
            "adult": [True, False, True],
            "dose": pd.Categorical([2, 1, 2], categories=[3, 2, 1]),
            7: np.array([1, 2.5, 3], dtype=object),
        }
    )


def test_every_level_gets_an_indicator(mixed):
    encoder = Encoder.fit(mixed)
    assert encoder.feature_names == [
        *("age", "lake=George", "lake=Oklawaha", "adult", "dose=3", "dose=2", "dose=1", "7")
    ]
    assert encoder.spans["dose"] == slice(4, 7)
    assert encoder.transform(mixed).tolist() == [
        [30, 0, 1, 1, 0, 1, 0, 1],
        [40, 1, 0, 0, 0, 0, 1, 2.5],
        [50, 1, 0, 1, 0, 1, 0, 3],
    ]


def test_columns_are_matched_by_name(mixed):
    encoder = Encoder.fit(mixed)
    shuffled = mixed.iloc[:, ::-1].assign(extra="?")
    assert np.array_equal(encoder.transform(shuffled), encoder.transform(mixed))
    with pytest.raises(InputError, match="no column 'lake'"):
        encoder.transform(mixed.drop(columns="lake"))
    with pytest.raises(InputError, match="more than one column named 'age'"):
        encoder.transform(pd.concat([mixed, mixed["age"]], axis=1))
    with pytest.raises(InputError, match="more than one column"):
        Encoder.fit(pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_encoder_survives_json_and_pickle(mixed):
    frame = mixed.assign(band=pd.cut(mixed["age"], 2), flag=mixed["adult"].astype("category"))
    encoder = Encoder.fit(frame)
    restored = Encoder.from_dict(json.loads(json.dumps(encoder.to_dict())))
    assert repr(restored) == repr(encoder)  # repr tells 1 from True and from "1"
    assert restored.columns[3] == Column("dose", (3, 2, 1))
    assert np.array_equal(restored.transform(frame), pickle.loads(pickle.dumps(encoder)).transform(frame))


def test_a_float_frame_is_not_copied():
    frame = pd.DataFrame(np.arange(12.0).reshape(4, 3))
    assert np.shares_memory(Encoder.fit(frame).transform(frame), frame.to_numpy())


@pytest.mark.parametrize(
    "values",
    [
        [1.0, np.nan, 2.0, 1.0],
        [1.0, -np.inf, 2.0, 1.0],
        ["a", None, "b", "a"],
        [True, None, False, True],
        pd.array([1, None, 2, 1], dtype="Int64"),
        pd.Categorical(["a", None, "b", "a"]),
    ],
)
def test_missing_values_are_located(values):
    frame = pd.DataFrame({"fine": 1.0, "x": values}, index=list("pqrs"))
    with pytest.raises(InputError, match=r"NaN.*inf.* in column 'x' \(row 'q'\):"):
        Encoder.fit(frame).transform(frame)


def test_unseen_category():
    encoder = Encoder.fit(pd.DataFrame({"colour": ["red", "blue", "red"]}))
    with pytest.raises(InputError, match=r"'colour' has 'teal'.*'blue', 'red'"):
        encoder.transform(pd.DataFrame({"colour": ["red", "teal"]}))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.2, 3.4, "n.d.", 5.6], r"'x' has 'n\.d\.' in row 2"),
        (["1.2", "1.2", "n.d.", "1.2"], r"'x' has 'n\.d\.' in row 2"),
        (["1.2", "3.4", "1.2"], "numbers written as text"),
        (["ann", "bob", "cy"], "identifier: drop it from X"),
        (pd.date_range("2024-01-01", periods=3), "dates"),
        (["2024-01-02", "2024-01-02", "2024-01-03"], "dates"),
        ([1j, 2j], "Complex data"),
        ([[1], [2]], "nested"),
    ],
)
def test_unusable_columns(values, message):
    with pytest.raises(InputError, match=message):
        Encoder.fit(pd.DataFrame({"x": values}))


def test_a_declared_category_may_hold_anything():
    frame = pd.DataFrame({"x": pd.Categorical(["1", "2", "3+"])})
    assert np.array_equal(Encoder.fit(frame).transform(frame), np.eye(3))


def test_too_many_levels():
    with pytest.raises(LimitError, match="'x' has 1,001 categories"):
        Encoder.fit(pd.DataFrame({"x": [f"v{k}" for k in range(1001)] * 2}))
    frame = pd.DataFrame({"x": pd.Categorical(np.arange(300_000) % 1000)})
    with pytest.raises(LimitError, match="indicator cells"):
        Encoder.fit(frame).transform(frame)


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, lambda y: pd.Series(y, dtype="category")])
@pytest.mark.parametrize("y", [[10, 2, 10], [True, False, True], ["None", "NA", "mild"], [2.0, -1.0, 2.0]])
def test_labels_follow_scikit_learn(y, wrap):
    classes, codes = encode_labels(wrap(y))
    expected = LabelEncoder().fit(y)
    assert repr(classes.tolist()) == repr(expected.classes_.tolist())
    assert codes.dtype == np.int64
    assert codes.tolist() == expected.transform(y).tolist()


def test_declared_classes_keep_their_order_and_may_be_absent():
    classes, codes = encode_labels(["low", "low"], classes=["high", "low", "mid"])
    assert (classes.tolist(), codes.tolist()) == (["high", "low", "mid"], [1, 1])


@pytest.mark.parametrize(
    ("y", "classes", "message"),
    [
        ([0, 0, 0], None, "one class"),
        ([0.5, 1.5], None, "Unknown label type: continuous"),
        (["a", np.nan, "b"], None, "missing.* in row 1"),
        ([0, np.inf], None, "infinity"),
        ([1, "a"], None, "different types"),
        ([0, 1, 2], [0, 1], "has 2 in row 2"),
        ([0, 1], [0, 1, 1], "distinct"),
        (np.zeros((2, 2)), None, "1d array"),
    ],
)
def test_unusable_labels(y, classes, message):
    with pytest.raises(InputError, match=message):
        encode_labels(y, classes)


def test_class_limit():
    assert len(encode_labels(np.arange(MAX_CLASSES))[0]) == 64
    for y in (np.arange(500), np.linspace(0, 1, 500)):
        with pytest.raises(LimitError, match=r"'serial'.*500.*limit is 64"):
            encode_labels(y, name="serial")

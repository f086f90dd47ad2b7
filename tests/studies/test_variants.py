"""Several evidential models on the same splits, and sparse tables."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

from evsolve import EvidentialLogisticRegression as Model
from evsolve import InputError, study
from evsolve.cli import app
from evsolve.tables import matrices
from tests.samples import sample

X, Y = sample(0, 60, classes=2)
FRAME = pd.DataFrame(X, columns=["a", "b"]).assign(y=Y)
SMALL = {"training_sizes": 30, "repetitions": 2}
SCALED = make_pipeline(StandardScaler(), Model(l2=2.0))


@pytest.mark.parametrize(
    ("variant", "alone"),
    [
        (None, {"l2": "auto", "soft_targets": False}),
        ({"kernel": "rbf", "gamma": 0.5}, {"kernel": "rbf", "gamma": 0.5}),
        ({"formula": "~ b", "mode": "normal"}, {"formula": "~ b", "mode": "normal"}),
        (SCALED, {"estimator": SCALED}),
    ],
    ids=["tuned", "kernel", "formula", "pipeline"],
)
def test_a_variant_equals_a_study_of_its_own(variant, alone):
    options = SMALL | {"rivals": [], "test_rows": 20}
    together = study(FRAME[["a", "b"]], Y, variants={"tuned": variant}, **options)
    own = study(FRAME[["a", "b"]], Y, **alone, **options)
    for rule in "plug-in", "pessimistic":
        assert_allclose(together.area_samples(30, rule, "tuned"), own.area_samples(30, rule))
    assert_allclose(together.set_samples(30, "pignistic", "tuned"), own.set_samples(30, "pignistic"))

    found = together.variant_differences.query("rule == 'pessimistic'")
    gain = own.area_samples(30, "pessimistic") - together.area_samples(30, "pessimistic")
    assert found["difference"].item() == pytest.approx(gain.mean())


@pytest.mark.parametrize(
    ("options", "variants"),
    [
        ({"rivals": "ridge"}, ["tuned"]),
        ({"rivals": GaussianNB()}, ["tuned"]),
        ({"rivals": "laplace"}, []),
        ({"rivals": "ridge", "l2": "auto"}, []),
    ],
)
def test_the_tuned_model_runs_beside_tuned_rivals(options, variants):
    assert list(study(X, Y, **SMALL, **options).settings["variants"]) == variants


def test_the_tuned_model_needs_no_normal_approximation_where_a_class_is_absent():
    options = SMALL | {"classes": [0, 1, 2], "rivals": "ridge", "test_rows": 5}
    normal, exact = (study(X, Y, mode=mode, **options) for mode in ("normal", "exact"))
    assert_allclose(*(result.set_samples(30, "pignistic", "tuned") for result in (normal, exact)))


def test_a_variant_cannot_change_the_target():
    with pytest.raises(InputError, match="same target"):
        study(FRAME.assign(z=1 - Y), formula="y ~ a", variants=[{"formula": "z ~ a"}])


def test_the_command_reads_variants_and_the_conformal_level(tmp_path):
    FRAME.to_csv(path := tmp_path / "table.csv", index=False)
    arguments = (
        f"study {path} --target y --training-sizes 30 --repetitions 2 --rivals conformal --format json"
    )
    arguments += " --conformal-level 0.7 --variant tuned --variant l2=0.5,soft-targets=no,name=mine"
    document = json.loads(CliRunner().invoke(app, arguments.split(), catch_exceptions=False).stdout)
    variants = {"tuned": None, "mine": {"l2": 0.5, "soft_targets": False}}
    expected = study(X, Y, **SMALL, rivals="conformal", conformal_level=0.7, variants=variants)
    for name in "rival_differences", "variant_differences":
        pd.testing.assert_frame_equal(pd.DataFrame(document[name]), getattr(expected, name))


@pytest.mark.parametrize(("columns", "options"), [(6, {}), (6, {"components": 2}), (60, {"l2": 1.0})])
def test_a_sparse_table_gives_the_dense_ones_results(columns, options):
    random = np.random.default_rng(0)
    values = (random.normal(size=(60, columns)) + Y[:, None]) * (random.random((60, columns)) < 0.4)
    rivals = ["laplace", "ridge", "conformal", GaussianNB(), LogisticRegression(tol=1e-10)]
    options = options | SMALL | {"rivals": rivals}
    as_sparse, as_dense = (study(each, Y, **options) for each in (sparse.coo_matrix(values), values))
    pd.testing.assert_frame_equal(as_sparse.areas, as_dense.areas, atol=1e-9)
    pd.testing.assert_frame_equal(as_sparse.sets, as_dense.sets, atol=1e-9)


@pytest.mark.slow
def test_texts_with_too_many_columns_to_be_made_dense(monkeypatch):
    monkeypatch.setattr(matrices, "MAX_INDICATOR_CELLS", 10 * 9000)
    own_words = sparse.eye_array(60, 8998)
    texts = sparse.hstack([sparse.csr_array(X), own_words])
    result = study(texts, Y, **SMALL)
    assert "l2 = auto, columns not standardised" in result.description
    assert not result.notes and result.areas["area"].max() < 0.4

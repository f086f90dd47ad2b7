"""Model checks in the summary's formats, and the scores of predicted probabilities."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, roc_auc_score

from evsolve.cli import streaming
from tests.command_line import evsolve as evsolve
from tests.inference.test_model_checks import LITTERS
from tests.samples import ordered_sample, sample

SUMMARY = "summary litters.csv --target k --trials n"


def test_every_format_has_the_lack_of_fit(evsolve):
    LITTERS.to_csv("litters.csv", index=False)
    assert "--dispersion auto" in " ".join(evsolve(SUMMARY).out.split())
    assert "--dispersion auto" in evsolve(f"{SUMMARY} --format csv").err

    document = evsolve(f"{SUMMARY} --dispersion auto --format json").json
    table = pd.read_csv(io.StringIO(evsolve(f"{SUMMARY} --dispersion auto --format csv").out))
    for found in document, table.iloc[-1]:
        assert_allclose(
            [found["deviance"], found["aic"], found["dispersion"]], [44.73334, 89.18523, 5.568844], 1e-6
        )
    for check in document["checks"]:
        for cell in "statistic", "df", "p_value":
            assert_allclose(table[f"{check['check']}_{cell}"], check[cell])

    assert evsolve(f"{SUMMARY} --dispersion 2.5 --format json").json["dispersion"] == 2.5
    evsolve(f"{SUMMARY} --dispersion much").assert_refused("--dispersion must be a number")


def test_a_dispersion_widens_predicted_intervals(evsolve):
    LITTERS.to_csv("litters.csv", index=False)
    line = "predict litters.csv --target k --trials n --format json"
    widened = evsolve(f"{line} --interval --dispersion auto")
    assert widened.json["dispersion"] == pytest.approx(5.568844)
    assert (np.array(widened.column("lower")) < evsolve(f"{line} --interval").column("lower")).all()
    evsolve(f"{line} --dispersion 2").assert_refused("add --interval")


def test_csv_has_proportional_odds_for_each_term(evsolve):
    X, y = ordered_sample(0)
    pd.DataFrame(X, columns=["a", "b"]).assign(y=y).to_csv("t.csv", index=False)
    line = "summary t.csv --target y --model ordinal --format"
    p_values = [check["p_value"] for check in evsolve(f"{line} json").json["checks"]]
    table = pd.read_csv(io.StringIO(evsolve(f"{line} csv").out))
    assert_allclose(table["proportional_odds_p_value"], p_values[0])
    assert_allclose(table["proportional_odds_term_p_value"], [np.nan, np.nan, *p_values[1:]])


@pytest.mark.quick
@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_scored_over_all_chunks(evsolve, monkeypatch, n_classes):
    monkeypatch.setattr(streaming, "_chunk_length", lambda n_classes: 7)
    X, y = sample(0, rows=60, classes=n_classes)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=y, w=np.arange(60) % 3 + 1)
    frame[:40].to_csv("train.csv", index=False)
    frame.loc[59, "y"] = 7  # a class that the model lacks
    frame[40:].to_csv("test.csv", index=False)
    outcome = evsolve("predict train.csv --target y --weights w --at test.csv --tol 0.02 --format json")

    probabilities = np.array(outcome.column("plug_in"))[:-1]
    y = y[40:59]
    weights = frame["w"][40:59]
    scores = outcome.json["scores"]
    assert scores["log_loss"] == pytest.approx(log_loss(y, probabilities, sample_weight=weights))
    squares = np.square(probabilities - np.eye(n_classes)[y])
    if n_classes == 2:
        assert scores["brier"] == pytest.approx(np.average(squares[:, 1], weights=weights))
        assert scores["auc"] == pytest.approx(roc_auc_score(y, probabilities[:, 1], sample_weight=weights))
    else:
        assert scores["brier"] == pytest.approx(np.average(squares.sum(axis=1), weights=weights))
        assert "auc" not in scores
    assert "Brier score" in outcome.err


def test_rows_of_one_class_have_no_auc(evsolve):
    pd.DataFrame({"x": [2, 7], "y": "no"}).to_csv("at.csv", index=False)
    scores = evsolve("predict base.csv --target y --features x --at at.csv --format json").json["scores"]
    assert "log_loss" in scores and "auc" not in scores

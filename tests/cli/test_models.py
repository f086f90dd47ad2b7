"""Formulas, trials, ordered classes, intervals and scores on the command line."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from evsolve import EvidentialLogisticRegression, EvidentialOrdinalRegression, metrics
from tests.command_line import evsolve as evsolve
from tests.samples import clinic, ordered_sample

DOSES = pd.DataFrame(
    {"dose": range(1, 9), "n": [20, 25, 20, 30, 20, 25, 20, 20], "k": [1, 3, 5, 12, 11, 18, 17, 19]}
)
LEVELS = ["low", "mid", "high"]


def csv(outcome):
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out))


def survey():
    X, y = ordered_sample(0)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": np.array(LEVELS)[y]})
    frame.to_csv("survey.csv", index=False)
    return frame


def test_successes_out_of_trials(evsolve):
    DOSES.to_csv("t.csv", index=False)
    slope = csv(evsolve("summary t.csv --target k --trials n --format csv")).iloc[1]
    assert_allclose(slope[["estimate", "lower", "upper"]].tolist(), [0.75744, 0.55711, 0.98796], atol=1e-5)
    assert slope["odds_ratio"] == pytest.approx(np.exp(slope["estimate"]))
    model = EvidentialLogisticRegression().fit(DOSES[["dose"]], DOSES["k"], trials=DOSES["n"])
    masses = evsolve("predict t.csv --target k --trials n --format json").column("mass")
    assert_allclose(masses, model.predict_belief(DOSES).mass, atol=1e-9)


def test_proportions_point_to_trials_and_too_many_successes_are_refused(evsolve):
    DOSES.assign(k=DOSES["k"] / DOSES["n"]).to_csv("t.csv", index=False)
    evsolve("summary t.csv --target k").assert_refused("--trials")
    DOSES.assign(k=DOSES["k"] + 2).to_csv("t.csv", index=False)
    evsolve("summary t.csv --target k --trials n").assert_refused("trials")


def test_a_formula_in_an_option_a_problem_file_and_a_saved_model(evsolve):
    (frame := clinic(60)).to_csv("t.csv", index=False)
    formula = "y ~ poly(age, 2) * sex"
    Path("p.toml").write_text(
        f'[data]\nsource = "t.csv"\n[options]\nmodel = "probit"\nformula = "{formula}"\n'
    )
    assert evsolve("fit t.csv --model probit --out m.evsolve --formula", formula).status == 0
    expected = EvidentialOrdinalRegression("probit", formula=formula).fit(frame).predict_belief(frame).mass
    for source in "p.toml", "m.evsolve":
        assert_allclose(evsolve(f"predict {source} --format json").column("mass"), expected, atol=1e-7)
    evsolve("predict t.csv --formula", "y ~ agee").assert_refused("agee")


def test_ordinal_queries_and_intervals(evsolve):
    frame = survey()
    command = "predict survey.csv --target y --model ordinal"
    evsolve(command).assert_refused("--classes")
    found = csv(evsolve(f"{command} --classes low,mid,high --interval --at-least mid --format csv"))
    model = EvidentialOrdinalRegression(classes=LEVELS).fit(frame[["a", "b"]], frame["y"])
    belief, mid = model.predict_belief(frame), list(model.classes_).index("mid")
    assert_allclose(found["belief_at_least_mid"], belief.at_least("mid")[0], atol=1e-6)
    assert_allclose(found["lower_mid"], model.probability_interval(frame).lower[:, mid], atol=1e-6)
    assert_allclose(
        found["upper_at_least_mid"], model.probability_interval(frame, at_least=True).upper[:, mid], atol=1e-6
    )
    assert_allclose(found["unassigned"], 1 - belief.belief().sum(axis=1), atol=1e-6)


def test_rows_with_their_classes_are_scored(evsolve):
    frame = survey()
    frame[:30].to_csv("train.csv", index=False)
    frame[30:].to_csv("test.csv", index=False)
    outcome = evsolve("predict train.csv --target y --at test.csv --rule partial --format json")
    belief = (
        EvidentialLogisticRegression().fit(frame[["a", "b"]][:30], frame["y"][:30]).predict_belief(frame[30:])
    )
    sets = belief.partial_classification()
    assert outcome.column("decision") == sets.labels
    assert outcome.json["scores"]["u80"] == pytest.approx(metrics.u80_score(frame["y"][30:], sets))
    assert "u65" in outcome.err


@pytest.mark.parametrize(
    "kind", ["overview", "masses", "mass-maps", "simplex", "coefficients", "contours --term a --term b"]
)
@pytest.mark.slow
def test_ordinal_plots(evsolve, kind):
    survey()
    outcome = evsolve(
        f"plot {kind} survey.csv --target y --model ordinal --classes low,mid,high --points 5 --out p.svg"
    )
    assert outcome.status == 0 and "<svg" in Path("p.svg").read_text()


@pytest.mark.slow
def test_calibrated_summary_and_plot(evsolve):
    found = csv(evsolve("summary base.csv --target y --id name --calibrated --simulations 500 --format csv"))
    assert (found["calibrated_stderr"] < 0.03).all() and (found["calibrated_lower"] < found["estimate"]).all()
    outcome = evsolve(
        "plot coefficients base.csv --target y --id name --calibrated --simulations 100 --out p.svg"
    )
    assert outcome.status == 0 and "calibrated" in Path("p.svg").read_text()
    evsolve("summary base.csv --target y --id name --calibrated --l2 1").assert_refused("penalty")


def test_coverage(evsolve):
    outcome = evsolve(
        "coverage base.csv --target y --id name --training-sizes 20 --repetitions 10 --out c --format json"
    )
    assert len(outcome.json["summary"]) == 4 and "probability interval" in Path("c/coverage.html").read_text()

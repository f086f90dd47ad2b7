import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

from evsolve import EvidentialLogisticRegression, InputError, LimitError, SeparationError, study
from evsolve.belief.scores import REJECTION_RATES, error_reject_curve
from evsolve.cli import app
from evsolve.model.families import family_of
from evsolve.model.training import TrainingSet
from evsolve.studies.accuracy.splits import Components, Sampler, Table, draw_observations
from evsolve.tables.readers.examples import simulate


def table(rows=140, features=3, classes=2):
    frame = simulate(rows, features, classes)
    return frame, frame.pop("y")


def curve_of(scores, codes, weights=None, stderr=0.0):
    scores = np.array(scores, dtype=float)
    weights = np.ones(len(scores)) if weights is None else np.array(weights, dtype=float)
    return error_reject_curve(scores, np.full(scores.shape, stderr), np.array(codes), weights)


def first_split(X, y, size, seed=0):
    """The rows of a study's first training set, and the others."""
    random = np.random.default_rng([seed, size, 1])
    random.integers(2**31)
    drawn = draw_observations(np.ones(len(y)), size, random) > 0
    return X[drawn], y[drawn], X[~drawn], y[~drawn]


def first_curve(result, mode, rule):
    return result.outcomes[min(result.outcomes)][0].curves[result.methods.index((mode, rule))]


def sorted_curve(loss, wrong):
    """By the textbook, for 100 test rows without ties, at the rates 0 to 0.99."""
    return (np.asarray(wrong)[np.argsort(loss)].cumsum() / np.arange(1, 101))[::-1]


@given(st.lists(st.tuples(st.sampled_from([0.5, 0.6, 0.9]), st.integers(0, 1)), min_size=5, max_size=5))
def test_ties_give_the_mean_over_all_orders(rows):
    scores, codes = [[p, 1 - p] for p, _ in rows], [code for _, code in rows]
    pairs = [(p, 0.5 if p == 0.5 else code) for p, code in rows]
    orders = [[wrong for _, wrong in sorted(each, key=lambda pair: -pair[0])] for each in permutations(pairs)]
    expected = np.cumsum(orders, axis=1).mean(axis=0) / np.arange(1, 6)
    np.testing.assert_allclose(curve_of(scores, codes)[[80, 60, 40, 20, 0]], expected, atol=1e-12)


def test_rounding_and_monte_carlo_noise_order_nothing():
    np.testing.assert_allclose(curve_of([[0.7 + 1e-13, 0.3], [0.7, 0.3]], [0, 1]), 0.5)
    np.testing.assert_allclose(curve_of([[0.7005, 0.3], [0.7, 0.3]], [0, 1], stderr=1e-3), 0.5)
    np.testing.assert_allclose(curve_of([[0.4005, 0.4, 0.2]], [0], stderr=1e-3), 0.5)
    assert curve_of([[0.7005, 0.3], [0.7, 0.3]], [0, 1])[50] == 0


def test_close_neighbours_do_not_chain_into_one_tie():
    p = np.linspace(0.6, 1, 1000)
    curve = curve_of(np.column_stack([p, 1 - p]), (p < 0.8).astype(int), stderr=1e-3)
    np.testing.assert_allclose(curve[[0, 51]], [0.5, 0])


@pytest.mark.parametrize("mode", ["exact", "normal"])
def test_curves_follow_the_estimators_decisions(mode):
    X, y = table()
    result = study(X, y, training_sizes=40, repetitions=2, mode="both", rivals=[])
    X_train, y_train, X_test, y_test = first_split(X, y, 40)
    model = EvidentialLogisticRegression(mode=mode, soft_targets=True).fit(X_train, y_train)
    belief = model.predict_belief(X_test)
    for rule in ("plug-in", "pessimistic", "optimistic", "pignistic", "plausibility"):
        decided = belief.decide(rule)
        expected = sorted_curve(decided.expected_loss, decided.best != y_test)
        np.testing.assert_allclose(first_curve(result, mode, rule)[:-1], expected, atol=1e-12)


def test_latent_curve_follows_the_two_class_formula():
    X, y = table()
    result = study(X, y, training_sizes=40, repetitions=2, soft_targets=False, rivals=[])
    X_train, y_train, X_test, y_test = first_split(X.to_numpy(), y.to_numpy(), 40)
    model, mean = LogisticRegression(C=np.inf, tol=1e-12).fit(X_train, y_train), X_train.mean(axis=0)
    evidence = model.coef_ * (X_test - mean) + model.decision_function([mean]) / 3
    pro, con = (1 - np.exp(-np.maximum(sign * evidence, 0).sum(axis=1)) for sign in (1, -1))
    belief = np.maximum(pro * (1 - con), con * (1 - pro)) / (1 - pro * con)
    expected = sorted_curve(-belief, model.predict(X_test) != y_test)
    np.testing.assert_allclose(first_curve(result, "latent", "pessimistic")[:-1], expected, atol=1e-12)


def test_components_come_from_the_training_part_alone():
    X, y = table(features=6)
    X = X * [1, 10, 100, 1, 1, 1000]
    result = study(X, y, training_sizes=40, repetitions=2, components=2, soft_targets=False, rivals=[])
    X_train, y_train, X_test, y_test = first_split(X, y, 40)
    model = make_pipeline(StandardScaler(), PCA(2), LogisticRegression(C=np.inf, tol=1e-12))
    confidence = model.fit(X_train, y_train).predict_proba(X_test).max(axis=1)
    expected = sorted_curve(-confidence, model.predict(X_test) != y_test)
    np.testing.assert_allclose(first_curve(result, "exact", "plug-in")[:-1], expected, atol=1e-12)


def test_components_past_the_rank_are_zero():
    x = np.arange(7.0)
    features = np.column_stack([x, 3 * x, np.full(7, 0.1)])
    part = TrainingSet(features, np.zeros(7, int), np.ones(7), None, family_of("logit", 2))
    scores = Components.fit(part, np.ones(3, bool), 3).apply(features)
    assert scores[:, 0].std() == pytest.approx(np.sqrt(2))
    assert not scores[:, 1:].any()


def test_intervals_are_students_and_paired():
    result = study(*table(), training_sizes=20, repetitions=8, mode="both", rivals="ridge")
    areas = result.repetitions.pivot(index="repetition", columns=["mode", "rule"], values="area")
    row = result.areas.set_index(["mode", "rule"]).loc["exact", "optimistic"]
    paired = stats.ttest_rel(areas["exact", "optimistic"], areas["exact", "plug-in"]).confidence_interval()
    np.testing.assert_allclose([row["difference_lower"], row["difference_upper"]], paired)
    modes = result.mode_differences.set_index("rule").loc["optimistic"]
    paired = stats.ttest_rel(areas["exact", "optimistic"], areas["normal", "optimistic"])
    np.testing.assert_allclose(
        modes[["difference_lower", "difference_upper"]].tolist(), paired.confidence_interval()
    )
    against_ridge = result.rival_differences.set_index(["mode", "rule", "measure"]).sort_index()
    ours, theirs = result.set_samples(20, "pignistic", "tuned"), result.set_samples(20, "ridge", "rival")
    pairs = {"area": (areas["tuned", "pignistic"], areas["rival", "ridge"]), "u65": (ours.u65, theirs.u65)}
    for measure, pair in pairs.items():
        found = against_ridge.loc["tuned", "pignistic", measure]
        paired = stats.ttest_rel(*pair).confidence_interval()
        np.testing.assert_allclose(found[["difference_lower", "difference_upper"]].tolist(), paired)
    stated = (areas["tuned", "pessimistic"] - areas["rival", "ridge"]).mean()
    assert f"ridge ({stated:+.4f} [" in result.conclusion(20).splitlines()[2]
    curve = result.curves.query("mode == 'exact' and rule == 'optimistic'")
    assert row["area"] == pytest.approx(np.trapezoid(curve["error_rate"], REJECTION_RATES))


@pytest.mark.parametrize("options", [{}, {"test_rows": 25, "components": 2}])
def test_weights_equal_repeated_rows(options):
    X, y = table(40)
    weights = np.arange(40) % 4
    repeated = np.repeat(np.arange(40), weights)
    rivals = ["laplace", "ridge", "laplace-ridge", "conformal"]  # resamples agree only in distribution
    options = options | {"training_sizes": 25, "repetitions": 3, "rivals": rivals}
    weighted, plain = study(X, y, weights, **options), study(X.iloc[repeated], y.iloc[repeated], **options)
    pd.testing.assert_frame_equal(weighted.repetitions, plain.repetitions, atol=1e-9)


def test_training_and_test_parts_share_out_fractional_weights():
    weights = np.array([2.5, 0.3, 1.0, 4.1])
    sampler = Sampler(Table(np.eye(4), np.arange(4), weights, np.arange(4)), None, None)
    for seed in range(20):
        parts = sampler.split(4, np.random.default_rng(seed))
        assert [part.observations for part in parts] == [4, 6]
        np.testing.assert_array_equal(sum(part.weights @ part.rows for part in parts), weights)


@pytest.mark.parametrize("components", [None, 2])
def test_a_level_without_training_rows_gives_ignorance(components):
    X, y = table(40)
    X["site"] = [f"site {at // 2}" for at in range(40)]
    result = study(X, y, training_sizes=30, repetitions=2, components=components, random_state=1)
    X_train, _, X_test, _ = first_split(X, y, 30, seed=1)
    unseen = (~X_test["site"].isin(X_train["site"])).mean()
    assert result.outcomes[30][0].unidentified_share == unseen > 0
    assert "get ignorance" in result.notes[-1]


def test_total_ignorance_leaves_every_rule_to_the_plug_in():
    result = study(*table(30, 12, 3), training_sizes=6, repetitions=2, mode="both", rivals=[])
    plain = result.areas.query("rule == 'plug-in'")["error_without_rejection"].iloc[0]
    np.testing.assert_allclose(result.curves.query("rule != 'plug-in'")["error_rate"], plain)


@pytest.mark.parametrize("soft_targets", [True, False])
def test_draws_of_one_class_are_kept(soft_targets):
    X, y = np.arange(30.0)[:, None], np.arange(30) % 15 == 5
    result = study(X, y, training_sizes=5, repetitions=6, soft_targets=soft_targets)
    assert len(result.outcomes[5]) == 6
    assert "of the 6 training sets of size 5 lack a class" in result.notes[0]
    _, y_train, _, y_test = first_split(X, y, 5)
    assert not y_train.any()
    # Past the training rows plain labels leave a tie, which the soft-target fit settles.
    assert first_curve(result, "exact", "pignistic")[0] == pytest.approx(y_test.mean())


def test_normal_mode_refuses_a_separated_draw_before_any_repetition(tmp_path):
    with pytest.raises(SeparationError, match="use soft targets"):
        study(*table(), training_sizes=14, mode="both", soft_targets=False, checkpoints=tmp_path)
    assert not list(tmp_path.glob("checkpoints/*/*"))


@pytest.mark.slow
def test_parallel_results_equal_serial_ones():
    options = {"training_sizes": [20, 30], "repetitions": 2, "test_rows": 10, "mode": "both"}
    serial, parallel = (study(*table(classes=3), n_jobs=n_jobs, **options) for n_jobs in (None, 2))
    pd.testing.assert_frame_equal(serial.repetitions, parallel.repetitions, check_exact=True)
    pd.testing.assert_frame_equal(serial.sets, parallel.sets, check_exact=True)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"training_sizes": 140}, InputError, "leaves none"),
        ({"training_sizes": [0.5]}, InputError, "whole number"),
        ({"training_sizes": []}, InputError, "at least one"),
        ({"repetitions": 1}, InputError, "2 or more"),
        ({"repetitions": 10**9}, LimitError, "at most"),
        ({"test_rows": "some"}, InputError, "'all'"),
        ({"components": 4}, LimitError, "at most 3"),
        ({"conformal_level": 90}, InputError, "below 1"),
        ({"variants": "best"}, InputError, "no variant 'best'"),
        ({"variants": {"kernel": "rbf"}}, InputError, "dictionary of options"),
        ({"variants": {"rival": {"l2": 1}}}, InputError, "cannot be called"),
        ({"variants": [{"random_state": 1}]}, InputError, "cannot set"),
        ({"variants": [{"l2": -1}]}, InputError, "In the variant 'l2=-1'"),
        ({"mode": "fast"}, InputError, "'both'"),
        ({"mode": "both", "l1": 1.0}, InputError, "Hessian"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        study(*table(), **options)


def test_an_instance_supplies_its_settings():
    result = study("problems/study/simul2.toml", repetitions=2, test_rows=10, mode="normal")
    assert list(result.outcomes) == [30, 100]
    assert set(result.repetitions["test_size"]) == {10}


@pytest.mark.slow
def test_command_on_a_table_with_text(tmp_path):
    X, y = table(60)
    frame = X.assign(colour=["red", "blue"] * 30, kind=y.map({1: "<b>$x$", 2: "=1+1"}))
    frame.to_csv(path := tmp_path / "areas.csv", index=False)
    arguments = ["study", str(path), "--target", "kind", "--repetitions", "3", "--mode", "both"]
    printed = CliRunner().invoke(app, [*arguments, "--out", str(tmp_path / "out")], catch_exceptions=False)
    assert "3 random training sets of 30 out of 60" in printed.stdout
    assert "--repetitions 50" in printed.stderr
    assert "&lt;b&gt;$x$" in (tmp_path / "out" / "study.html").read_text(encoding="utf-8")
    figures = {path.stem for path in (tmp_path / "out").glob("*.pdf")}
    assert figures == {"curves-30", "differences-30", "sets-30", "rivals-30"}
    assert "conformal" in set(pd.read_csv(tmp_path / "out" / "rival_differences.csv")["rival"])
    document = json.loads(CliRunner().invoke(app, [*arguments, "--format", "json"]).stdout)
    pd.testing.assert_frame_equal(
        pd.DataFrame(document["areas"]), pd.read_csv(tmp_path / "out" / "areas.csv")
    )
    expected = study(frame.drop(columns="kind"), frame["kind"], repetitions=3, mode="both").areas
    pd.testing.assert_frame_equal(pd.DataFrame(document["areas"]), expected)

    assert isinstance(CliRunner().invoke(app, [*arguments, "--out", str(tmp_path)]).exception, InputError)
    assert list(pd.read_csv(path)) == list(frame)

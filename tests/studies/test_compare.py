"""The comparison of solvers."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from evsolve import EvidentialLogisticRegression, InputError, compare, register_solver
from evsolve.reports.compare_plots import plot_profile, time_ratios
from evsolve.solvers import registry, slsqp
from evsolve.studies.compare import clock, presolve
from evsolve.studies.compare import scores as compare_scores
from evsolve.studies.compare.cautions import about_presolve
from evsolve.studies.compare.problems import sample_problems
from evsolve.studies.compare.report import _headline, by_instance, false_claims, ranking
from evsolve.studies.compare.results import Comparison
from evsolve.studies.compare.runners import Attempt, Contender, runner_for
from tests import known

pytestmark = pytest.mark.slow

TIMINGS = ["setup_time", "solve_time", "cpu_time"]
NOT_PRESOLVED = {"presolved": False, "presolve_time": np.nan, "cpu_time": lambda rows: rows["solve_time"]}


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))


@pytest.fixture(scope="module")
def wine():
    table = known.table("wine.csv")
    features = table[["alcohol", "malic_acid"]]
    return EvidentialLogisticRegression().fit(features, table["cultivar"]), features


@pytest.fixture(scope="module")
def result(wine):
    return compare(*wine, tolerances=[1e-7], n_problems=3, budget=60, time_limit=60)


def test_every_installed_solver_meets_the_same_problems_cold_and_warm(result):
    trials = result.trials
    exact = set(trials.query("problem == 'exact'")["solver"])
    assert {"newton", "clarabel", "scs", "slsqp"} <= exact
    assert {"osqp", "highs"} <= set(trials.query("problem == 'normal'")["solver"]) - exact
    for _, rows in trials.query("problem != 'fit'").groupby(["problem", "solver", "batch"]):
        assert sorted(zip(rows["start"], rows["number"], strict=True)) == [
            (start, number) for start in ("cold", "warm") for number in range(3)
        ]
    assert trials["success"].all() and not trials["false_claim"].any()
    iterations = trials.query("problem == 'exact'").groupby(["solver", "start"])["iterations"].sum()
    assert iterations["newton", "warm"] < iterations["newton", "cold"]


def test_problems_are_not_trivial_and_their_bounds_hold_the_estimators_values(wine):
    model, features = wine
    sample = sample_problems(model.model_.fit, model.model_.encode(features), 12, 0)
    assert len(sample.members) == 12 and len({group.row for group in sample.groups}) == 6
    for group in sample.groups:
        values = model.class_possibility(features.iloc[group.row], np.exp(group.log_u))[:, group.k]
        assert ((values > 0.049) & (values < 0.951)).all()
        np.testing.assert_allclose([group.lower, group.upper], [values, values], atol=1e-7)


def test_parallel_trials_equal_serial_ones(wine, result):
    names = ["newton", "slsqp"]
    parallel = compare(
        *wine, solvers=names, tolerances=[1e-7], n_problems=3, budget=60, time_limit=60, n_jobs=2
    )
    serial = result.trials[result.trials["solver"].isin(names)].reset_index(drop=True)
    pd.testing.assert_frame_equal(parallel.trials.drop(columns=TIMINGS), serial.drop(columns=TIMINGS))


def test_solvers_that_lie_raise_hang_or_crash_are_rows(wine, tmp_path):
    def on_exact(fault):
        return lambda problem: fault(problem) if problem.kind == "exact" else slsqp.solve(problem)

    def slow(problem):
        time.sleep(0.15)
        return slsqp.solve(problem)

    def infeasible(problem):  # the right value, at a point on the wrong side of the constraints
        point = slsqp.solve(problem)[0]
        return -point if problem.kind == "normal" else point

    faults = {
        "<b>$liar^$": on_exact(lambda problem: 0 * problem.start),
        "honest": on_exact(lambda problem: (0 * problem.start, False, 7)),
        "nan": on_exact(lambda problem: problem.start * np.nan),
        "raises": on_exact(lambda problem: print("noise") or 1 / 0),
        "infeasible": infeasible,
        "slow": on_exact(slow),
        "crashes": on_exact(lambda problem: os._exit(1)),
        "hangs": lambda problem: time.sleep(600) if problem.kind == "normal" else slsqp.solve(problem),
    }
    for name, solve in faults.items():
        register_solver(name, solve)
    found = compare(*wine, solvers=list(faults), tolerances=[1e-7], n_problems=2, budget=0.1, time_limit=2)
    first = found.trials.query("number == 0 and start == 'cold'").set_index(["problem", "solver"])
    exact, normal = first.loc["exact"], first.loc["normal"]
    assert exact["status"].tolist() == [
        "solved",
        "inaccurate",
        "solved",
        "error",
        "solved",
        "solved",
        "error",
        "solved",
    ]
    assert exact["success"].tolist() == [False] * 4 + [True, True, False, True]
    assert exact.index[exact["false_claim"]].tolist() == ["<b>$liar^$", "nan"]
    assert "ZeroDivisionError" in exact.loc["raises", "detail"]
    assert normal.loc["crashes", "success"] and normal.loc["hangs", "status"] == "time limit"
    assert normal.loc["infeasible", "false_claim"]
    assert normal.loc["infeasible", "error"] == normal.loc["infeasible", "violation"] > 0.01

    summary = found.summary.query("problem == 'exact' and start == 'cold'").set_index("solver")
    assert summary.loc["slow", ["tried", "skipped", "success_rate"]].tolist() == [1, 1, 1.0]
    assert summary.loc["raises", "time"] == pytest.approx(2)
    assert "slow 1 of 5 cold" in found.notes[0] and "slow 1 of 4 warm" in found.notes[0]
    page = found.write(tmp_path).read_text()
    assert "&lt;b&gt;$liar^$" in page and "<b>" not in page


def test_scores_by_hand():
    problems = pd.DataFrame(
        {"instance": "m", "problem": "exact", "number": [0, 1, 2], "lower": 0.5, "upper": 0.5001}
    )
    outcomes = pd.DataFrame(
        {
            "solver": list("aaabbb"),
            "number": [0, 1, 2] * 2,
            "status": ["solved"] * 3 + ["inaccurate", "solved", "skipped"],
            "solve_time": [1, 2, 4, 3, 0.5, np.nan],
            "value": [0.50005, 0.5, 0.5, 0.5, 0.4, np.nan],
        }
    ).assign(problem="exact", warm=True, batch=False, tolerance=1e-7, violation=0.0, setup_time=0.0)
    trials = compare_scores.scored(
        outcomes.assign(instance="m", iterations=1, evaluations=1, hessians=0, detail="", **NOT_PRESOLVED),
        problems,
    )
    np.testing.assert_allclose(trials["error"], [0, 0, 0, 0, 0.1, np.nan])
    summary = compare_scores.summarise(trials, 12.0)
    np.testing.assert_allclose(summary[["time", "success_rate", "false_claims"]], [[2, 1, 0], [6, 0.5, 1]])
    np.testing.assert_allclose(time_ratios(trials), [1, 1, 1, 3, np.inf, np.nan])


@pytest.fixture
def cut_short():
    """`brief` is the fastest, but its budget allowed one problem of four. `whole` lies once, when cold."""
    problems = pd.DataFrame(
        {"instance": "m", "problem": "exact", "number": range(4), "lower": 0.5, "upper": 0.5}
    )
    runs = pd.MultiIndex.from_product([["brief", "whole"], [False, True], range(4)])
    outcomes = runs.to_frame(index=False, name=["solver", "warm", "number"]).assign(
        status=["solved", "skipped", "skipped", "skipped"] * 2 + ["solved"] * 8,
        solve_time=[1, np.nan, np.nan, np.nan] * 2 + [2] * 8,
        value=[0.5, np.nan, np.nan, np.nan] * 2 + [0.4] + [0.5] * 7,
    )
    outcomes = outcomes.assign(problem="exact", batch=False, tolerance=1e-7, setup_time=0.0, **NOT_PRESOLVED)
    outcomes["detail"] = np.where(outcomes["status"] == "skipped", compare_scores.OVER_BUDGET, "")
    trials = compare_scores.scored(
        outcomes.assign(violation=0.0, instance="m", iterations=1, evaluations=1, hessians=0), problems
    )
    return Comparison(trials, problems, {}, [], 5.0, {"m": ""})


def test_a_solver_cut_short_by_its_budget_keeps_its_height_but_wins_no_headline(cut_short):
    heights = {line.get_label(): line.get_ydata().max() for line in plot_profile(cut_short).lines}
    assert heights == {"brief, tried 1 of 4": 100, "whole": 100}
    assert "whole, warm" in _headline(cut_short, 1e-7)
    assert by_instance(cut_short, 1e-7)["brief"].item() == "1 s (3 skipped)"


def comparison_of(*runs):
    """Each run is a solver, an instance, and an `Attempt` for each of its problems."""
    setting = {"problem": "exact", "warm": True, "batch": False, "tolerance": 1e-7}
    outcomes = pd.DataFrame(
        {"solver": solver, "instance": instance, "number": number, **setting, **attempt._asdict()}
        for solver, instance, attempts in runs
        for number, attempt in enumerate(attempts)
    )
    problems = outcomes[["instance", "problem", "number"]].drop_duplicates().assign(lower=0.5, upper=0.5)
    return Comparison(compare_scores.scored(outcomes, problems), problems, {}, [], 5.0, {})


def solved(wall, cpu=np.nan):
    return Attempt("solved", wall, cpu, value=0.5, violation=0.0)


def test_skipping_like_problems_changes_neither_profile_nor_time_but_being_stopped_does():
    over_budget = Attempt("skipped", detail=compare_scores.OVER_BUDGET)
    stopped = [solved(4), Attempt("time limit", 5.0), Attempt("skipped"), Attempt("skipped")]
    hard = {"whole": [solved(4)] * 4, "cut": [solved(4)] + [over_budget] * 3, "hung": stopped}
    runs = [(solver, "easy", [solved(1)] * 4) for solver in (*hard, "best")]
    runs += [(solver, "hard", attempts) for solver, attempts in hard.items()]
    found = comparison_of(*runs, ("best", "hard", [solved(1)] * 4))
    whole, cut, hung, _ = (dict(line.get_xydata().tolist()) for line in plot_profile(found).lines)
    assert whole == cut == {1: 50, 4: 100, 12: 100}
    assert hung == {1: 50, 4: 62.5, 12: 62.5}
    np.testing.assert_allclose(found.overall["time"][:2], 2)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((1.0, 1.0), (1.1, 0.95), "agree within 25%"),  # a near tie may fall either way
        ((1.0, 1.0), (4.0, 2.0), "alike, but they differ: b took 2 times its CPU time"),
        ((1.0, 1.0), (1.5, 0.5), "a leads b by wall time but trails it by CPU time"),
        ((1.0, 4.0), (2.0, 2.0), "Doubt this ranking: a took 0.25 times"),  # on several threads
        ((1.0, np.nan), (2.0, np.nan), "No CPU times"),
    ],
)
def test_the_ranking_is_doubted_where_the_clocks_disagree_about_it(first, second, expected):
    assert expected in comparison_of(("a", "m", [solved(*first)]), ("b", "m", [solved(*second)])).clocks


def test_cpu_time_leaves_out_waiting_and_is_unknown_below_the_clocks_tick(monkeypatch):
    now = {"wall": 0.0, "cpu": 0.0}
    monkeypatch.setattr(clock, "perf_counter", lambda: now["wall"])
    monkeypatch.setattr(clock, "process_time", lambda: now["cpu"])
    monkeypatch.setattr(clock, "_cpu_tick", lambda: 1 / 64)
    assert clock.timed(now.update, {"wall": 3.0, "cpu": 1.0})[1] == (3.0, 1.0)
    assert np.isnan(clock.timed(now.update, {"wall": 3.001})[1].cpu)


def test_a_conic_solver_is_charged_the_presolve_of_separated_data(monkeypatch):
    x = np.random.default_rng(0).normal(size=(30, 1))
    model = EvidentialLogisticRegression().fit(x, np.where(x[:, 0] > 0.8, 2, np.arange(30) % 2)).model_
    sample = sample_problems(model.fit, model.encode(x[x[:, 0] < 0]), 2, 0)
    monkeypatch.setattr(presolve, "timed", lambda *_: (None, clock.Seconds(2000.0, 4000.0)))
    attempts = {}
    for name in "clarabel", "slsqp":
        runner = runner_for(sample, Contender(name, registry.find_backends(name)), "exact", False, False)
        attempts[name] = runner.solve(*sample.members[0], 1e-7)
    assert attempts["clarabel"].presolve_time == 1000 < attempts["clarabel"].solve_time  # a pair shares it
    assert attempts["clarabel"].cpu_time > 2000 and not attempts["slsqp"].presolved

    charged = solved(3.0).charged(clock.Seconds(1.0))
    found = comparison_of(("conic", "m", [charged]), ("other", "m", [solved(2.0)]))
    assert ranking(found, "exact", 1e-7)["time"].tolist() == ["2 s", "4 s†"]
    assert about_presolve(found.trials)[0].endswith("conic 25%.")


def test_cold_and_warm_runs_are_counted_apart(cut_short):
    shown = ranking(cut_short, "exact", 1e-7)[["solver", "start", "succeeded", "skipped", "false claims"]]
    assert shown.to_numpy().tolist() == [
        ["brief", "cold", "1 of 4", 3, 0],
        ["brief", "warm", "1 of 4", 3, 0],
        ["whole", "cold", "3 of 4", 0, 1],
        ["whole", "warm", "4 of 4", 0, 0],
    ]
    assert false_claims(cut_short).endswith(": whole 1 of 4 cold.")


def test_the_command_takes_a_module_of_ones_own_on_separated_data_with_text(tmp_path):
    table = pd.DataFrame({"x": range(12), "site": ["north", "south"] * 6, "y": ["no"] * 6 + ["yes"] * 6})
    table.to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "mine.py").write_text("from evsolve.solvers.slsqp import solve\n")
    command = (
        "compare table.csv --target y --solvers newton,mine:solve,osqp --problems 3 --format json --out out"
    )
    run = subprocess.run(
        [sys.executable, "-P", "-m", "evsolve", *command.split()],
        cwd=tmp_path,
        capture_output=True,
        check=True,
    )
    document = json.loads(run.stdout)
    assert {row["solver"] for row in document["trials"]} == {"newton", "mine:solve"}
    assert {row["problem"] for row in document["trials"]} == {"fit", "exact"}
    assert "separated" in document["notes"][0] and document["environment"]["CPU"]
    assert len(pd.read_csv(tmp_path / "out" / "trials.csv")) == len(document["trials"])
    assert "data:image/png" in (tmp_path / "out" / "report.html").read_text()
    assert (tmp_path / "out" / "profile-exact.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    "options",
    [
        {"solvers": ["absent"]},
        {"solvers": []},
        {"tolerances": [1.0]},
        {"n_problems": 0},
        {"n_problems": 10**6},
    ],
    ids=str,
)
def test_mistakes_are_refused(wine, options):
    with pytest.raises(InputError):
        compare(*wine, **options)

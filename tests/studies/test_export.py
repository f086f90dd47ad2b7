"""Exported problems, read back by a reader that shares no code with the writer, and answers to them."""

from pathlib import Path

import clarabel
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logsumexp

from evsolve import (
    EvidentialOrdinalRegression,
    EvidentialProbitRegression,
    GaussianFuzzyVector,
    InputError,
    compare,
    export,
    register_solver,
)
from evsolve.solvers import registry
from evsolve.studies.compare.instances import Posed
from tests.command_line import evsolve as evsolve
from tests.samples import fit, ordered_sample, sample

pytestmark = pytest.mark.slow

X, Y = sample(0, 30)


def solve_cbf(path):
    """The format's constraint is A x + b in a cone, and its EXP is x0 >= x1 exp(x2 / x1)."""
    lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    blocks = {
        name: [row.split() for row in rows]
        for name, *rows in map(str.splitlines, "\n".join(lines).split("\n\n"))
    }
    assert blocks["OBJSENSE"] == [["MIN"]] and {row[0] for row in blocks["VAR"][1:]} == {"F"}
    n, m = int(blocks["VAR"][0][0]), int(blocks["CON"][0][0])
    c, A, b = np.zeros(n), np.zeros((m, n)), np.zeros(m)
    assert int(blocks["CON"][0][1]) == len(blocks["CON"]) - 1
    for name, array in ("OBJACOORD", c), ("ACOORD", A), ("BCOORD", b):
        assert int(blocks[name][0][0]) == len(blocks[name]) - 1
        for *at, value in blocks[name][1:]:
            array[tuple(map(int, at))] = float(value)
    kinds = {"L=": clarabel.ZeroConeT, "L+": clarabel.NonnegativeConeT, "Q": clarabel.SecondOrderConeT}
    cones, order = [], []
    for name, size in blocks["CON"][1:]:
        rows = range(len(order), len(order) + int(size))
        cones.append(clarabel.ExponentialConeT() if name == "EXP" else kinds[name](int(size)))
        order += reversed(rows) if name == "EXP" else rows
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = 1e-10
    settings.tol_gap_rel = 1e-10
    settings.tol_feas = 1e-10
    return clarabel.DefaultSolver(
        sparse.csc_matrix((n, n)), c, sparse.csc_matrix(-A[order]), b[order], cones, settings
    ).solve()


def answers_to(folder, problems):
    points = [
        solve_cbf(folder / f"{name}.cbf").x[:size]
        for name, size in problems[["name", "variables"]].to_numpy()
    ]
    texts = [" ".join(map(repr, point)) for point in points]
    return pd.DataFrame({"name": problems["name"], "solver": "mine", "time": 0.01, "point": texts})


MODELS = {
    "plain": lambda: fit(X, Y),
    "penalised": lambda: fit(X, Y, l1=0.5, l2=0.5, soft_targets=True),
    "separated": lambda: fit(X, np.where(X[:, 0] > 0.8, 2, Y % 2)),
    "wholly separated": lambda: fit(X, X[:, 0] > 0),
    "separated ordinal": lambda: EvidentialOrdinalRegression().fit(X, np.digitize(X[:, 0], [-0.5, 0.5])),
    "separated under l1": lambda: fit(X, Y % 2, classes=[0, 1, 2], l1=0.5),
    "ordinal": lambda: EvidentialOrdinalRegression().fit(*ordered_sample(0, classes=4)),
}


@pytest.mark.parametrize("kind", MODELS)
def test_clarabel_lands_within_the_certified_bounds(kind, tmp_path):
    model = MODELS[kind]()
    export(model, X, out=tmp_path, n_problems=4)
    problems = pd.read_csv(tmp_path / "problems.csv")
    assert len(problems) >= 5 and (problems["objective_upper"] - problems["objective_lower"]).max() < 1e-6
    for row in problems.itertuples():
        assert (
            row.objective_lower - 1e-7
            <= solve_cbf(tmp_path / f"{row.name}.cbf").obj_val
            <= row.objective_upper + 1e-7
        )
    answers_to(tmp_path, problems).to_csv(tmp_path / "answers.csv", index=False)
    trials = compare(model, X, answers=tmp_path / "answers.csv", solvers=[], n_problems=4).trials
    assert len(trials) == len(problems) and trials["success"].all()
    assert problems["presolved"][0] == ("separated" in kind)
    assert trials["presolved"].tolist() == problems["presolved"].tolist()
    np.testing.assert_allclose(trials["solve_time"] - trials["presolve_time"].fillna(0), 0.01)


def test_answers_from_the_plain_arrays_are_charged_no_presolve(tmp_path):
    model = MODELS["separated"]()
    answers = answers_to(tmp_path, export(model, X, out=tmp_path, n_problems=2)[:1])
    answers = pd.concat([answers.assign(solver=form, form=form) for form in ("CSV", "cbf", "")])
    trials = compare(model, X, answers=answers, solvers=[], n_problems=2).trials
    assert trials["presolved"].tolist() == [False, True, True]
    with pytest.raises(InputError, match="form"):
        compare(model, X, answers=answers.assign(form="mps"), solvers=[], n_problems=2)


@pytest.mark.parametrize("kind", MODELS)
def test_the_point_zero_answers_nothing(kind, tmp_path):
    model = MODELS[kind]()
    problems = export(model, X, out=tmp_path, n_problems=4)
    points = [" ".join(["0"] * size) for size in problems["variables"]]
    answers = pd.DataFrame({"name": problems["name"], "solver": "idle", "time": 0.01, "point": points})
    trials = compare(model, X, answers=answers, solvers=[], n_problems=4).trials
    assert len(trials) == len(problems) and trials["false_claim"].all()


def names_of(model, rows=X):
    return [name for name, _, _ in Posed.of(model.model_, rows, 2).each()]


def test_problems_that_differ_have_other_names():
    two, last = Y % 2, np.arange(30) == 29
    models = [
        fit(X, two),
        fit(X, two ^ last),
        fit(X, 1 - two),
        fit(X + 1e-9 * last[:, None], two),
        fit(X, two).fit(X, two, np.full(30, 2.0)),
        fit(X, two).fit(X, two, 1 + 1e-9 * last),
        fit(X, two, classes=[0, 1, 2]),
        fit(X, two, soft_targets=True),
        fit(X, two, l2=1e-7),
        fit(X, two, l2=2e-7),
        fit(X, two, l2=2e-7, standardize=True),
        fit(X, two, l1=0.1),
        fit(X, two, l1=0.2),
        fit(X, two, prior=GaussianFuzzyVector(np.zeros(3), 1e-7 * np.eye(3))),
        fit(X, two, prior=GaussianFuzzyVector(np.ones(3), 1e-7 * np.eye(3))),
        EvidentialProbitRegression().fit(X, two),
    ]
    names = [name for model in models for name in names_of(model)]
    assert len(set(names)) == len(names)

    plain = names_of(models[0])
    assert names_of(fit(np.asfortranarray(X), two)) == plain
    assert set(names_of(models[0], X + 1e-9)) & set(plain) == {plain[0]}  # only the fit is the same


def test_an_answer_serves_every_instance_that_poses_its_problem(tmp_path):
    model = fit(X, Y)
    answers = answers_to(tmp_path, export(model, X, out=tmp_path, n_problems=2)[:1])
    instances = {"first": (model, X), "second": (model, X[:5])}
    trials = compare(instances, answers=answers, solvers=[], n_problems=2).trials
    assert trials["instance"].tolist() == ["first", "second"] and trials["success"].all()


def test_the_plain_arrays_state_the_same_problem(tmp_path):
    row = export(fit(X, Y), X, out=tmp_path, n_problems=2).iloc[1]
    design, counts, limits = (
        np.loadtxt(tmp_path / f"{name}.csv", delimiter=",") for name in ("design", "counts", row["name"])
    )
    point = np.array(solve_cbf(tmp_path / f"{row['name']}.cbf").x[:6])
    logits = np.column_stack([np.zeros(30), design @ point.reshape(2, 3).T])
    assert np.vdot(counts, logsumexp(logits, axis=1, keepdims=True) - logits) == pytest.approx(
        row["objective_lower"], abs=1e-6
    )
    assert (limits[:, :-1] @ point - limits[:, -1]).max() == pytest.approx(0, abs=1e-7)


def test_missing_infeasible_and_malformed_answers_fail(tmp_path):
    model = fit(X, Y)
    answers = answers_to(tmp_path, export(model, X, out=tmp_path, n_problems=6)[:7])
    answers.loc[2:4, "point"] = answers["point"][0], "1 2", "a b c d e f"
    answers.loc[5, "time"] = np.nan
    answers.drop(index=1).to_csv(path := tmp_path / "answers.csv", index=False)
    trials = compare(model, X, answers=path, solvers=[], n_problems=6).trials
    assert trials["status"].tolist() == ["solved", "missing", "solved", *["malformed"] * 3, "solved"]
    assert trials["success"].tolist() == [True, *[False] * 5, True] and trials["false_claim"][2]
    with pytest.raises(InputError, match="not posed here"):
        compare(fit(X[1:], Y[1:]), X, answers=path, solvers=[], n_problems=6)


def test_the_commands_take_a_folder_of_problems(evsolve):
    Path("set").mkdir()
    for name, classes in ("two", 2), ("three", 3):
        Path(f"set/{name}.toml").write_text(
            f"[data]\nsimulate = {{ rows = 40, features = 1, classes = {classes}, seed = 1 }}\n"
        )
    assert evsolve("export set/two.toml --out two --problems 2").status == 0
    answers_to(Path("two"), pd.read_csv("two/problems.csv")).to_csv("answers.csv", index=False)
    outcome = evsolve(
        "compare set --solvers newton --tolerances 1e-7 --problems 2 --answers answers.csv --out report"
    )
    assert outcome.status == 0 and "mine (outside)" in outcome.out
    succeeded = pd.read_csv("report/trials.csv").groupby(["instance", "solver"])["success"].mean()
    assert succeeded.to_dict() == {
        ("three", "newton"): 1,
        ("two", "newton"): 1,
        ("two", "mine (outside)"): 1,
        ("three", "mine (outside)"): 0,
    }


def test_a_users_solver_gets_the_hessian_and_its_calls_are_counted(monkeypatch):
    def five_steps(problem):
        point = problem.start
        for _ in range(5):
            point = point - np.linalg.solve(problem.hessian(point), problem.loss_and_gradient(point)[1])
        return point

    monkeypatch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))
    register_solver("five", five_steps)
    of_fit = compare(fit(X, Y, l2=3.0), X, solvers="five", tolerances=1e-7, n_problems=1).trials.iloc[0]
    assert of_fit[["problem", "success", "evaluations", "hessians"]].tolist() == ["fit", True, 5, 5]

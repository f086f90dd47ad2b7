"""Validation of the normal approximation, and of other programs' masses."""

import json
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from evsolve import EvidentialLogisticRegression, InputError, LimitError, MassFunctions, validate
from evsolve.cli import main
from evsolve.solvers.base import Chain
from evsolve.studies.validate import measurement
from evsolve.studies.validate import run as study
from evsolve.studies.validate.against import given_masses
from evsolve.studies.validate.rounding import unrounded
from tests import known

BASE = np.arange(1.0, 9)[:, None], [0, 0, 1, 0, 1, 0, 1, 1]
SEPARATED = np.arange(1.0, 7)[:, None], [0, 0, 0, 1, 1, 1]


@pytest.fixture(scope="module")
def wine():
    table = known.table("wine.csv").iloc[::4]
    features = table[["alcohol", "malic_acid"]]
    return EvidentialLogisticRegression().fit(features, table["cultivar"]), features, table["cultivar"]


@pytest.fixture(scope="module")
def precise(wine):
    """Each mode's masses at three rows, from separate runs on other draws."""
    model, features, target = wine
    return [
        clone(model)
        .set_params(mode=mode, tol=3e-5, random_state=99)
        .fit(features, target)
        .predict_belief(features[:3])
        for mode in ("exact", "normal")
    ]


def test_gaps_are_those_between_the_two_modes(wine, precise):
    result, (exact, normal) = validate(wine[0], wine[1][:3], certify=10), precise
    tables = {
        "mass": lambda b: b.mass,
        "belief": lambda b: b.belief_table(),
        "plausibility": lambda b: b.plausibility_table(),
    }
    for name, table in tables.items():
        truth = (table(normal) - table(exact))[:, 1:].ravel()
        assert (np.abs(result.sets[f"{name}_gap"] - truth) <= 4 * result.sets[f"{name}_stderr"] + 2e-4).all()
        np.testing.assert_allclose(result.sets[f"{name}_exact"], table(exact)[:, 1:].ravel(), atol=5e-3)
        assert result.sets[f"{name}_stderr"].max() <= 1e-3
    largest = np.abs(normal.plausibility() - exact.plausibility()).max()
    assert result.summary["largest_gap"][2] == pytest.approx(largest, abs=1e-3)
    assert result.rows["gap"].is_monotonic_decreasing and result.rows["gap"][0] > 0.01
    assert (
        result.certificates[["confirmed", "cvxpy_agrees"]].all(axis=None) and len(result.certificates) == 10
    )


def test_standard_errors_match_the_scatter_over_seeds(wine):
    model, features, target = wine
    runs = [
        validate(
            clone(model).set_params(random_state=seed).fit(features, target), features[:1], certify=0
        ).sets
        for seed in range(40)
    ]
    scatter = np.std([run["mass_gap"] for run in runs], axis=0, ddof=1)
    reported = np.sqrt(np.mean([run["mass_stderr"] ** 2 for run in runs], axis=0))
    assert (np.abs(np.log(reported / scatter)) < np.log(1.5)).all()


def test_draws_continue_until_the_gap_meets_tol(wine):
    result = validate(clone(wine[0]).set_params(tol=5e-5).fit(*wine[1:]), wine[1][:1], certify=0)
    assert 0 < result.sets["mass_stderr"].max() <= 5e-5


def test_two_classes_use_the_quadrature():
    result = validate(EvidentialLogisticRegression().fit(*BASE), [[7.0]])
    normal = EvidentialLogisticRegression(mode="normal").fit(*BASE).predict_belief([[7.0]])
    np.testing.assert_allclose(result.sets["mass_exact"], [0.043864, 0.498525, 0.457611], atol=1e-5)
    np.testing.assert_allclose(result.sets["mass_other"], normal.mass[0, 1:], atol=1e-12)
    assert 0 < result.sets["mass_stderr"].max() < 1e-5


def test_a_limit_near_the_gap_is_settled_by_more_draws(wine, precise):
    exact, normal = precise
    gap = max(
        np.abs(normal.mass - exact.mass).max(), np.abs(normal.belief_table() - exact.belief_table()).max()
    )
    check = partial(validate, wine[0], wine[1][:3], against=normal, certify=0)
    first, above, below = check(), check(max_gap=gap + 3e-4), check(max_gap=gap - 3e-4)
    assert first.passed is None and first.gap_bounds[1] > gap + 3e-4
    assert above.passed is True and below.passed is False and "is exceeded" in below.verdict


def test_parallel_results_equal_serial_ones(wine):
    serial, parallel = (validate(wine[0], wine[1], max_rows=12, n_jobs=jobs) for jobs in (None, 2))
    assert "12 random rows of 45" in serial.verdict
    for name in ("sets", "rows", "decisions", "certificates"):
        pd.testing.assert_frame_equal(getattr(serial, name), getattr(parallel, name), check_exact=True)


def test_rows_that_the_data_say_nothing_about_have_no_gap(wine):
    doubled = np.repeat(wine[1].to_numpy(), 2, axis=1)
    result = validate(EvidentialLogisticRegression().fit(doubled, wine[2]), [[12.0, 13.0, 2.0, 2.0]])
    assert result.rows.loc[0, ["gap", "set", "exact"]].tolist() == [0, "{1, 2, 3}", 1]


def test_separated_data_have_no_approximation_but_can_check_given_masses():
    model = EvidentialLogisticRegression().fit(*SEPARATED)
    result = validate(model, SEPARATED[0], max_gap=0.5)
    assert (result.grade, result.passed) == ("no approximation", False) and "separated" in result.verdict
    right = [[0, 0, 0.5, 0.5], [0, 0, 0.92231, 0.07769]]
    assert validate(model, [[4.0], [6.0]], against=right, max_gap=2e-5).passed
    wrong = validate(model, [[4.0], [6.0]], against=[right[0], [0, 0.92231, 0, 0.07769]])
    assert wrong.grade == "far" and wrong.rows.loc[0, "gap"] == pytest.approx(0.92231, abs=1e-5)
    assert wrong.decisions.query("row == 1")[["row", "exact", "other", "near_tie"]].to_numpy().tolist() == [
        *[[1, "1", "0", False]] * 3,
        [1, "{1}", "{0}", False],
    ]
    assert "l1" in validate(EvidentialLogisticRegression(l1=1.0).fit(*BASE), BASE[0]).verdict


def test_a_wrong_exact_solver_is_caught(wine, monkeypatch):
    attempt = Chain.attempt

    def biased(*arguments, **options):
        out = attempt(*arguments, **options)
        out.possibility **= 1.001
        return out

    monkeypatch.setattr(Chain, "attempt", biased)
    result = validate(wine[0], wine[1][:1], max_gap=0.9, certify=2)
    assert (result.grade, result.passed) == ("unconfirmed", False)


CLASSES, ROWS = np.array(["a", "b"]), pd.Index([2, 3])
MASSES = [[0, 0.1, 0.2, 0.7], [0, 0.5, 0.25, 0.25]]
SWAPPED = [[0, 0.2, 0.1, 0.7], [0, 0.25, 0.5, 0.25]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("bare.csv", "0,0.1,0.2,0.7\n0,0.5,0.25,0.25\n"),
        ("savetxt.txt", "0.0e+00 1.0e-01 2.0e-01 7.0e-01\n0 .5 .25 .25\n"),
        ("bare commas.csv", "\n0;0,1;0,2;0,7\n0;0,5;0,25;0,25\n"),
        ("pandas.csv", pd.DataFrame(MASSES).to_csv()),
        ("numbered.csv", pd.DataFrame(MASSES).to_csv(index=False)),
        ("commas.csv", "none;a;b;both\n0;0,1;0,2;0,7\n0;0,5;0,25;0,25\n"),
        ("sorted.csv", 'row,Mass {B},"mass_{b, a}",mass_{a}\n3,0.25,0.25,0.5\n2,0.2,0.7,0.1\n'),
        (
            "other.json",
            json.dumps({"classes": ["b", "a"], "predictions": [{"mass": row} for row in SWAPPED]}),
        ),
    ],
)
def test_files_of_masses(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    np.testing.assert_allclose(given_masses(tmp_path / name, CLASSES, ROWS), MASSES)


def test_masses_in_memory():
    swapped = MassFunctions(["b", "a"], SWAPPED)
    for given in MASSES, pd.DataFrame(MASSES), swapped, swapped.to_frame():
        np.testing.assert_allclose(given_masses(given, CLASSES, ROWS), MASSES)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.csv", "0,0.1,0.2,0.7\n", "1 rows, but there are 2"),
        ("m.csv", "0.1,0.2,0.7\n0.1,0.2,0.7\n", "need 4 columns"),
        ("m.csv", "0,0.1,0.2,0.7\n0,0.5,0.5\n", "same count"),
        ("m.csv", "0,0.1,0.2,0.7\n0,0.5,0.5,0.5\n", "Row 2 .* sums to 1.5"),
        ("m.csv", "0,-0.1,0.4,0.7\n0,0,0,1\n", "negative"),
        ("m.csv", "0.1,0,0.2,0.7\n0,0,0,1\n", "empty set"),
        ("m.csv", "e,a,b,ab\n0,,0.3,0.7\n0,0,0,1\n", "missing"),
        ("m.csv", '{a},{c},"{a, c}"\n0,0,1\n0,0,1\n', "no column for the set '{b}'"),
        ("m.json", '{"classes": ["a", "c"], "predictions": []}', "on the classes"),
        ("m.json", "[1, 2", "must be JSON"),
    ],
)
def test_faulty_masses_are_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        given_masses(tmp_path / name, CLASSES, ROWS)


def test_a_limit_passes_only_if_every_row_does(monkeypatch):
    model, rows = EvidentialLogisticRegression().fit(*BASE), np.linspace(0, 9, 1100)[:, None]
    given = model.predict_belief(rows).mass.copy()
    check = partial(validate, model, rows, max_gap=0.01, certify=0)
    assert check(against=given).passed is True
    sample = check(against=given, max_rows=20)
    assert sample.passed is False and "leave out max_rows" in sample.verdict

    given[1090] = [0, 1, 0, 0]
    whole = check(against=given)
    monkeypatch.setattr(study, "MAX_ENTRIES", 4 * 30)
    monkeypatch.setattr(measurement, "_BATCH_ENTRIES", 4 * 200)
    batched = check(against=given)
    assert (batched.passed, len(batched.rows), batched.rows["row"][0]) == (False, 1100, 1090)
    assert batched.verdict == whole.verdict and batched.gap_bounds == pytest.approx(whole.gap_bounds)
    pd.testing.assert_frame_equal(batched.decisions, whole.decisions)
    pd.testing.assert_frame_equal(batched.summary, whole.summary)
    assert batched.sets["row"].nunique() == 30 and 1090 in batched.sets["row"].tolist()


@pytest.mark.parametrize("n_classes", [2, 3, 7])
def test_rounding_is_not_taken_for_another_model(n_classes):
    features = np.random.default_rng(0).normal(size=(4 * n_classes, 1))
    model = EvidentialLogisticRegression(tol=5e-3 if n_classes > 3 else 1e-3)
    rows = features[:3]
    rounded = model.fit(features, np.arange(4 * n_classes) % n_classes).predict_belief(rows).mass.round(2)
    result = validate(model, rows, against=rounded, max_gap=0.03, certify=0)
    assert result.passed and result.rows["gap"][0] < 1e-9 and "2 decimals" in result.verdict
    assert validate(model, rows, against=rounded, max_gap=1e-3, certify=0).passed is False

    heaviest = rounded[0, :-1].argmax()
    rounded[0, [heaviest, -1]] += [-0.04, 0.04]
    assert 0.03 <= validate(model, rows, against=rounded, certify=0).rows["gap"][0] <= 0.08


def test_rounding_may_hide_most_of_the_mass_of_many_classes():
    mass = np.random.default_rng(0).dirichlet(np.full(2**16 - 1, 2e-3), size=2)
    mass = np.column_stack([np.zeros(2), mass])
    given = given_masses(mass.round(2), np.arange(16), ROWS)
    assert given.sum(axis=1).max() < 0.95
    np.testing.assert_allclose(unrounded(given, 2, near=mass), mass, atol=1e-12)


def test_limits_are_refused_before_any_work():
    features, labels = np.zeros((40, 1)), np.arange(40)
    with pytest.raises(LimitError, match="16 classes"):
        validate(EvidentialLogisticRegression().fit(features, labels % 17), features)
    with pytest.raises(LimitError, match="at most 32 rows"):
        validate(EvidentialLogisticRegression().fit(features, labels % 16), features, max_rows=40)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    generator = np.random.default_rng(1)
    table = pd.DataFrame({"x": generator.normal(size=40), "site": generator.choice(["north", "south"], 40)})
    table["y"] = generator.choice(["=1+1", "<i>$b^$", "c, d"], 40)
    table.assign(name=[f"=p{row}" for row in range(40)]).to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *arguments: None)

    def command(name, options, table="rows.csv --target y --id name"):
        monkeypatch.setattr(sys, "argv", ["evsolve", name, *table.split(), *options.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    return command


def test_the_command_sets_its_status_and_keeps_text_as_text(run, tmp_path):
    status, text = run("validate", "--max-gap 0.0001 --max-rows 4 --out out")
    assert status == 1 and "is exceeded" in " ".join(text.split())
    page = (tmp_path / "out" / "report.html").read_text()
    assert "data:image/png" in page and "<i>" not in page
    assert pd.read_csv(tmp_path / "out" / "rows.csv")["row"].str.startswith("'=p").all()
    status, text = run("validate", "--max-gap 0.5 --certify 2 --format json")
    assert status == 0 and json.loads(text)["passed"] is True
    assert run("validate", "--out .")[0] == 2 and len(pd.read_csv(tmp_path / "rows.csv")) == 40
    assert run("validate", "--out none", "example:iris")[0] == 0
    assert run("validate", "--max-gap 0.5", "example:iris")[0] == 1


@pytest.mark.parametrize("file", ["masses.json", "masses.csv"])
def test_the_command_reads_what_predict_writes(run, file):
    run("predict", f"--out {file}")
    status, text = run("validate", f"--against {file} --max-rows 5 --certify 0 --format json")
    assert status == 0 and json.loads(text)["rows"][0]["gap"] < 1e-9


def test_a_table_of_each_classs_belief_and_plausibility():
    X, y = np.arange(12.0)[:, None], np.arange(12) % 3
    model = EvidentialLogisticRegression().fit(X, y)
    exact = model.predict_belief(X[:3])
    names = [f"{kind}_{k}" for kind in ("belief", "plausibility") for k in range(3)]
    given = pd.DataFrame(np.hstack([exact.belief(), exact.plausibility()]), columns=names)
    given.loc[1, "plausibility_2"] += 0.1
    result = validate(model, X[:3], against=given[names[::-1]])
    worst = result.rows.iloc[0]
    assert (worst["row"], worst["quantity"], worst["set"]) == (1, "plausibility", "{2}")
    assert worst["gap"] == pytest.approx(0.1, abs=3e-3) and "12 training rows" in result.about

"""Files as people save them, and the known cases, through `evsolve predict`."""

import sys
import unicodedata
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from evsolve.solvers import registry
from tests import command_line

pytestmark = pytest.mark.quick

evsolve = command_line.evsolve
PREDICT = "predict t.csv --target y"
BASE = pd.DataFrame({"x": range(1, 9), "y": [0, 0, 1, 0, 1, 0, 1, 1]})
AT_SEVEN = [0, 0.043864, 0.498525, 0.457611]
NUMERIC = BASE.assign(x=BASE.x * 1.25 - 3, durée=[0.5, 2.25, 1.5, 3.0, 0.75, 1.0, 2.5, 1.75])
MIXED = NUMERIC.assign(city=["Zürich", "São Paulo"] * 4, y=BASE.y.map({0: "guéri", 1: "malade"}))
FORMS = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "detached accents": lambda text: unicodedata.normalize("NFD", text),
    "stray spaces": lambda text: text.replace(separator(text), f" {separator(text)} ").replace("\n", " \n"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n", 3) + 2 * separator(text) + "\n",
    "title": lambda text: "Étude 2024\n\n" + text,
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
}


def separator(text):
    return ";" if ";" in text else ","


@pytest.mark.parametrize("sample", [NUMERIC, MIXED], ids=["numeric", "mixed"])
@pytest.mark.parametrize("forms", [*([name] for name in FORMS), list(FORMS)], ids=str)
@pytest.mark.slow
def test_the_same_data_saved_differently_give_the_same_output(evsolve, sample, forms):
    def outputs(text):
        Path("t.csv").write_bytes(text.encode())
        results = [evsolve(f"{PREDICT} {more}") for more in ("", "--at t.csv --format json")]
        assert [result.status for result in results] == [0, 0]
        return [result.out for result in results]

    text = sample.to_csv(index=False, lineterminator="\n")
    clean = outputs(text)
    for name in forms:
        text = FORMS[name](text)
    assert outputs(text) == clean


def test_results_count_data_rows_and_messages_count_lines(evsolve):
    Path("t.csv").write_text("Title\n\nx,y\n1,0\n\n,1\n3,1\n4,0\n")
    evsolve(PREDICT).assert_refused("line 6")
    for more in "", "--at t.csv":
        assert evsolve(f"{PREDICT} --drop-missing --format json {more}").column("row") == [1, 3, 4]


@pytest.mark.parametrize(
    ("table", "classes"),
    [
        (BASE.assign(x=BASE.x * 1e9), [0, 1]),
        (BASE.assign(x=BASE.x * 1e-9), [0, 1]),
        (BASE.assign(x=BASE.x + 1e9), [0, 1]),
        (BASE.assign(again=BASE.x), [0, 1]),
        (BASE.assign(y=BASE.y + 1), [1, 2]),
        (BASE.assign(y=BASE.y == 1), [False, True]),
        (BASE.assign(y=BASE.y.map({0: "Mild", 1: "None"})), ["Mild", "None"]),
    ],
)
def test_units_labels_and_an_unnamed_index_leave_the_masses(evsolve, table, classes):
    table.to_csv("t.csv")
    result = evsolve(f"{PREDICT} --format json")
    assert result.json["classes"] == classes and "row index" in result.err
    assert_allclose(result.column("mass")[6], AT_SEVEN, atol=1e-5)


def test_columns_are_matched_by_name_and_new_categories_are_refused(evsolve):
    MIXED.to_csv("t.csv", index=False)
    MIXED.iloc[:, ::-1].to_csv("at.csv", index=False)
    expected = evsolve(f"{PREDICT} --format json").json
    found = evsolve(f"{PREDICT} --at at.csv --format json").json
    assert found.pop("scores")["rows"] == len(MIXED) and found == expected
    MIXED.assign(city="Lyon").to_csv("at.csv", index=False)
    result = evsolve(f"{PREDICT} --at at.csv")
    assert result.status == 2 and all(word in result.err for word in ("'city'", "'Lyon'", "'Zürich'"))


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"x": range(4), "y": 0}, ["one class"]),
        ({"x": [1.2, 3.4, "n.d.", 5.6], "y": [0, 1] * 2}, ["'x'", "'n.d.'", "line 4"]),
        ({"name": [f"p{at}" for at in range(40)], "y": [0, 1] * 20}, ["'name'", "--id", "--features"]),
        ({"x": 1, "y": range(500)}, ["'y'", "64"]),
    ],
)
def test_known_refusals(evsolve, columns, words):
    pd.DataFrame(columns).to_csv("t.csv", index=False)
    result = evsolve(PREDICT)
    for word in words:
        result.assert_refused(word)


def test_only_a_solver_named_on_the_command_line_is_imported(evsolve, monkeypatch):
    known = dict(registry._REGISTRY)
    monkeypatch.setattr(registry, "_REGISTRY", dict(known))
    monkeypatch.syspath_prepend(Path.cwd())
    BASE.to_csv("t.csv", index=False)
    Path("own.py").write_text("from evsolve.solvers.slsqp import solve\n")
    Path("t.toml").write_text('[data]\nsource = "t.csv"\ntarget = "y"\n[options]\nsolver = "own:solve"\n')
    assert evsolve("fit t.csv --target y --solver own:solve --out model").status == 0

    monkeypatch.setattr(registry, "_REGISTRY", dict(known))
    del sys.modules["own"]
    for source in "model", "t.toml":
        evsolve(f"predict {source}").assert_refused("own:solve")
    assert "own" not in sys.modules
    result = evsolve("predict model --solver own:solve --format json")
    assert list(result.json["solver_counts"]) == ["own:solve"]
    assert_allclose(result.column("mass")[6], AT_SEVEN, atol=1e-5)

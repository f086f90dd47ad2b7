"""Every command states the level of its intervals, and every list option takes CSV quoting."""

import io
import re
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from evsolve.cli.values import names
from tests import command_line
from tests.inference.test_summaries import CELLS, IN_R, SAMPLING, X, Y

pytestmark = pytest.mark.slow

evsolve = command_line.evsolve

BASE = "base.csv --target y --features x"
ANSWERS = ["No", "Yes, a bit", "Yes, a lot"]
LISTED = 'No,"Yes, a bit","Yes, a lot"'
COMMANDS = [
    f"summary {BASE}",
    f"predict {BASE} --interval",
    f"coverage {BASE} --repetitions 2 --test-rows 1 --mode exact",
    "counts 91 49 37",
]


def read(outcome):
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_format_states_the_level(evsolve, command):
    assert "90% level" in " ".join(evsolve(f"{command} --level 0.9").out.split())
    assert evsolve(f"{command} --format json").json["level"] == 0.95
    if not command.startswith("coverage"):
        assert (read(evsolve(f"{command} --level 0.9 --format csv"))["level"] == 0.9).all()
    other = "--alpha" if command.startswith("counts") else "--possibility"
    evsolve(f"{command} --level 0.9 {other} 0.1").assert_refused("not both")
    evsolve(f"{command} --level 95").assert_refused("--level must")


def test_a_coverage_report_states_the_level(evsolve):
    evsolve(f"{COMMANDS[2]} --level 0.9 --out report")
    assert "90% level" in Path("report/coverage.html").read_text(encoding="utf-8")
    for name in "summary", "repetitions":
        assert set(pd.read_csv(f"report/{name}.csv")["level"].dropna()) == {0.9}


def test_a_level_goes_only_where_a_cut_is_taken(evsolve):
    assert evsolve(f"plot probability {BASE} --points 5 --level 0.9 --out p.svg").status == 0
    assert "90% level" in Path("p.svg").read_text(encoding="utf-8")
    evsolve(f"plot masses {BASE} --level 0.9 --out p.svg").assert_refused("does not take --level")
    evsolve(f"predict {BASE} --level 0.9").assert_refused("add --interval")


def test_the_probability_stands_beside_its_interval(evsolve):
    command = f"predict {BASE} --model ordinal --classes no,yes --interval --at-least yes"
    shown = re.findall(r"(\d\.\d+) \[(\S+), (\S+)\]", evsolve(command).out.splitlines()[1])
    first = read(evsolve(f"{command} --format csv")).iloc[0]
    expected = [
        [first[f"{quantity}_{name}"] for quantity in ("plug_in", "lower", "upper")]
        for name in ("no", "yes", "at_least_yes")
    ]
    assert_allclose([list(map(float, cell)) for cell in shown], expected, atol=5e-4)


def test_a_term_inside_an_interaction(evsolve):
    CELLS.to_csv("cells.csv", index=False)
    command = "summary cells.csv --model ordinal --weights n --formula y~g*x"
    assert re.search(r"^x \+ g:x +3 ", evsolve(command).out, re.MULTILINE)
    groups = read(evsolve(f"{command} --baseline-level g=b --format csv")).dropna(subset="df")
    assert_allclose(groups["statistic"], IN_R["ordinal"][2], atol=1e-6)
    assert groups["tested_with"].fillna("").tolist() == ["g:x", "g:x", ""]


@pytest.mark.parametrize("command", ["summary", "predict --interval"])
@pytest.mark.parametrize("kind", ["table", "csv", "json"])
def test_sampling_weights(evsolve, command, kind):
    pd.DataFrame({"x": X[:, 0], "y": Y, "w": SAMPLING}).to_csv("survey.csv", index=False)
    found = evsolve(f"{command} survey.csv --target y --weights w --format {kind}")
    assert "not whole numbers" in found.out + found.err
    assert not re.search(r"p_value|% level|[:,] ?0\.95\b", found.out + found.err)


def test_counts_refuse_sampling_weights_whose_totals_are_whole(evsolve):
    Path("survey.csv").write_text("y,w\na,1.5\na,2.5\nb,3\n")
    found = evsolve("counts survey.csv --column y --weights w")
    assert found.status == 2 and "Error: The weights must be whole numbers" in found.err


def test_digits(evsolve):
    Path("pay.csv").write_text("dollars,n,k\n0,100000,50000\n100000,100000,60000\n")
    shown = evsolve("summary pay.csv --target k --trials n").out
    assert re.search(r"<1e-300 +<1e-300 +1\.00000405 \[1\.00000388, 1\.00000423\]", shown)


def test_a_penalty_in_huge_units(evsolve):
    Path("huge.csv").write_text("x,y\n1e12,a\n2e12,a\n3e12,b\n4e12,b\n")
    slope = evsolve("summary huge.csv --target y --l1 1 --format json").json["coefficients"][1]
    assert slope["upper"] == pytest.approx(3.841459 / 2)  # where the penalty alone reaches the cut


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        (LISTED, ANSWERS),
        ('a, "b, c" ', ["a", "b, c"]),
        ('5",6"', ['5"', '6"']),
        ('"""a"""', ['"a"']),
        ("", []),
    ],
)
def test_lists_take_csv_quoting(listed, expected):
    assert names(listed) == expected


@pytest.fixture
def answers(evsolve):
    columns = {"age, years": CELLS["x"], "y": [ANSWERS[k] for k in CELLS["y"]], "n": CELLS["n"]}
    pd.DataFrame(columns).to_csv("answers.csv", index=False)
    return "answers.csv --target y --weights n --model ordinal"


def test_labels_with_commas(evsolve, answers):
    lists = ["--classes", LISTED, "--features", '"age, years"']
    assert evsolve(f"predict {answers} --format json", *lists).json["classes"] == ANSWERS
    assert '"Yes, a bit": ' in evsolve(f"summary {answers}", *lists).out
    assert evsolve("counts 5 6 7 --format json --classes", LISTED).json["classes"] == ANSWERS
    evsolve(f"predict {answers} --classes", 'No,"Yes').assert_refused("double quotes")
    drawn = evsolve(f"plot masses {answers} --points 5 --out m.svg --along", '"age, years"', *lists)
    assert drawn.status == 0


@pytest.mark.parametrize("quoted", [False, True])
def test_sets_of_labels_with_commas_are_read_back(evsolve, answers, quoted):
    masses = read(evsolve(f"predict {answers} --format csv --classes", LISTED))
    spelling = r'"\1"' if quoted else r"\1"
    masses.columns = [re.sub('"?(Yes, a ...)"?', spelling, name) for name in masses]
    masses.to_csv("masses.csv", index=False)
    assert evsolve(f"validate {answers} --against masses.csv --max-gap 1e-4 --classes", LISTED).status == 0

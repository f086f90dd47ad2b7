"""`evsolve effects`, and the plots of effects."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from evsolve import EvidentialLogisticRegression
from evsolve.reports import plots
from tests import command_line

pytestmark = pytest.mark.slow

evsolve = command_line.evsolve

TRIAL = pd.DataFrame(
    {
        "sex": list("MMMFFF"),
        "dose": [1, 2, 4] * 2,
        "n": 20,
        "dead": [4, 9, 15, 2, 6, 12],
        "lab": list("aabbab"),
    }
)
FIT = "trial.csv --target dead --trials n --features sex,dose"
NUMBERS = ["estimate", "lower", "upper"]


@pytest.fixture
def model(evsolve):
    TRIAL.to_csv("trial.csv", index=False)
    return EvidentialLogisticRegression().fit(TRIAL[["sex", "dose"]], TRIAL["dead"], trials=TRIAL["n"])


def test_columns_are_named_in_any_letter_case(evsolve, model):
    TRIAL[["sex"]].to_csv("people.csv", index=False)
    for options in (
        "--along {dose} --by {sex} --over people.csv",
        "--along {dose} --effective 0.5 --hold {sex}=F",
    ):
        as_in_file = evsolve(f"effects {FIT} {options.format(dose='dose', sex='sex')}")
        in_capitals = evsolve(f"effects {FIT} {options.format(dose='DOSE', sex='Sex')}")
        assert in_capitals.status == 0 and in_capitals.out == as_in_file.out
    assert evsolve(f"plot masses {FIT} --along DOSE --points 5 --out masses.svg").status == 0


def test_every_format_agrees_with_the_library(evsolve, model):
    expected = model.effects("dose", [1, 4], contrast="odds ratio", by="sex", level=0.9)
    command = f"effects {FIT} --along dose --values 1,4 --contrast odds-ratio --by sex --level 0.9"
    document = evsolve(f"{command} --format json").json
    assert document["level"] == 0.9
    from_csv = pd.read_csv(io.StringIO(evsolve(f"{command} --format csv").out))
    for table in pd.DataFrame(document["effects"]), from_csv:
        assert table["sex"].tolist() == expected["sex"].tolist()
        assert_allclose(table[[*NUMBERS, "p_value"]], expected[[*NUMBERS, "p_value"]], rtol=1e-6)
    assert f"{expected['lower'][0]:.5g}" in evsolve(command).out


def test_other_rows_and_effective_values_of_a_saved_model(evsolve, model):
    evsolve(f"fit {FIT} --out trial.evsolve")
    TRIAL[["sex", "lab"]].to_csv("rows.csv", index=False)
    document = evsolve("effects trial.evsolve --along dose --over rows.csv --by lab --format json").json
    assert_allclose(
        pd.DataFrame(document["effects"])[NUMBERS], model.effects("dose", by="lab", over=TRIAL)[NUMBERS]
    )
    document = evsolve(
        "effects trial.evsolve --along dose --effective 0.5,0.9 --hold sex=M --format json"
    ).json
    expected = model.effective_value("dose", [0.5, 0.9], {"sex": "M"})
    assert_allclose(pd.DataFrame(document["effects"])[NUMBERS], expected[NUMBERS], rtol=1e-6)


def test_open_and_unbounded_results_are_put_in_words(evsolve):
    Path("t.csv").write_text("x,y,n\n1,1,10\n2,2,10\n3,2,10\n")
    assert (
        "two half-lines: up to"
        in evsolve("effects t.csv --target y --trials n --along x --effective 0.5").out
    )
    Path("t.csv").write_text("x,y\n1,0\n2,0\n5,1\n6,1\n")
    assert "open: the data fit" in evsolve("effects t.csv --target y --along x --values 3").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"effects {FIT} --along dose --hold sex=M", "--hold is for --effective"),
        (f"effects {FIT} --along dose --effective 50", "probabilities such as"),
        (f"effects {FIT} --along dose --effective 0.5 --by sex", "does not take --by"),
        (f"effects {FIT} --along dose --by lab", "--over"),
        (f"plot effects {FIT} --contrast ratio --out a.png", "does not take --contrast"),
        (f"plot forest {FIT} --by sex --out a.png", "--by is for effects"),
    ],
)
def test_a_mistake_gets_one_sentence(evsolve, model, line, message):
    outcome = evsolve(line)
    assert outcome.status == 2 and message in outcome.err.splitlines()[-1]


def test_both_plots_are_written(evsolve, model):
    for options in "effects --along sex", "forest --contrast difference":
        assert evsolve(f"plot {options} {FIT} --out figure.svg").status == 0
        assert Path("figure.svg").stat().st_size


def test_the_curves_and_the_shares_are_the_tables(model):
    (ax,) = plots.plot_effects(model, "dose", by="sex", points=5)
    expected = model.effects("dose", np.linspace(1, 4, 5), by="sex").query("sex == 'F'")
    assert_allclose(ax.lines[0].get_ydata(), expected["estimate"])
    band, shares = ax.collections[:2]
    assert_allclose(np.unique(band.get_paths()[0].vertices[:, 1]), np.unique(expected[["lower", "upper"]]))
    assert_allclose(shares.get_offsets(), [[1, 0.1], [2, 0.3], [4, 0.6]])


def test_a_forest_has_an_arrow_for_an_infinite_end():
    model = EvidentialLogisticRegression().fit({"$arm$": list("aabb")}, [0, 0, 2, 3], trials=[5] * 4)
    ax = plots.plot_forest(model)
    assert [line.get_marker() for line in ax.lines[1:]] == ["None", ">"]
    lower = model.summary().coefficients["odds_ratio_lower"][1]
    assert f"∞ ({lower:.3g} to ∞)" in [text.get_text() for text in ax.texts]
    assert ax.get_yticklabels()[0].get_text() == r"\$arm\$=b"

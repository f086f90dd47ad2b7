import io
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from evsolve import from_counts
from evsolve.inference.counts import METHODS
from tests import command_line

evsolve = command_line.evsolve


@pytest.mark.parametrize("method", METHODS)
def test_numbers_and_a_column_agree_with_the_library(evsolve, method):
    Path("t.csv").write_text("y,n\nb,3\na,5\nb,4\n")
    expected = from_counts([5, 7], method=method).mass
    for source in "5 7", "5,7", "5, 7", "t.csv --column y --weights n":
        assert_allclose(evsolve(f"counts {source} --method {method} --format json").json["mass"], expected)


def test_the_lectures_rain(evsolve):
    command = "counts 48 17 19 11 6 9 --ordered --classes a,b,c,d,e,=f --at-least e --at-most a"
    assert evsolve(command).out.splitlines()[-2].split() == ["at", "least", "e", "0.0550", "0.3205"]
    frame = pd.read_csv(io.StringIO(evsolve(f"{command} --format csv").out)).set_index("name")
    assert frame.mass.sum() == pytest.approx(1) and frame.loc["'=f", "count"] == 9
    assert frame.loc["at most a", "belief"] == pytest.approx(frame.loc["a", "lower"])


def test_a_hundred_ordered_classes(evsolve):
    document = evsolve("counts --ordered --at-least 1 --format json", *range(100)).json
    assert "mass" not in document and document["queries"][0]["belief"] == 1
    assert sum(focal["mass"] for focal in document["focal_sets"]) == pytest.approx(1)


def test_declared_classes_set_the_order_and_may_be_unseen(evsolve):
    document = evsolve("counts base.csv --target y --ordered --classes yes,maybe,no --format json").json
    assert (document["classes"], document["count"]) == (["yes", "maybe", "no"], [4, 0, 4])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("3 -1", "negative"),
        ("3 1.5", "whole numbers"),
        ("0 0", "all zero"),
        ("3 four", "whole numbers or one table"),
        ("1,200 300", "thousands separator"),
        ("3 4 --bogus", "No such option"),
        ("3 4 --classes a,a", "different name"),
        ("3 4 --at-least 1", "--ordered"),
        ("3 4 --ordered --at-most 9", "not one of the classes"),
        ("3 4 --method idm --alpha 0.1", "--alpha is for"),
        ("3 4 --weights w", "only be used with a table"),
        ("base.csv --target y --ordered", "--classes"),
    ],
)
def test_a_mistake_gets_one_sentence(evsolve, line, message):
    evsolve(f"counts {line}").assert_refused(message)

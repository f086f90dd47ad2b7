"""`evsolve summary`, `plot` and `reproduce`."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

from evsolve import EvidentialLogisticRegression as Model
from evsolve import InputError
from evsolve.cli import app
from evsolve.studies.reproduce import tables as reproduce

pytestmark = pytest.mark.slow

WINE = ["example:wine", "--target", "cultivar", "--features", "alcohol,malic_acid"]
DOSES = pd.DataFrame(
    {
        "=dose": [0, 0, 0, 1, 1, 1, 1, 2, 2],
        "size": ["<=2", "<=2", ">2", "<=2", "<=2", ">2", ">2", "<=2", ">2"],
        "cured": ["no", "no", "no", "no", "yes", "no", "yes", "yes", "yes"],
    }
)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def doses(tmp_path):
    DOSES.to_csv(tmp_path / "doses.csv", index=False)
    return [tmp_path / "doses.csv", "--target", "cured"]


def test_summary_formats_agree_with_python(doses):
    model = Model().fit(DOSES.iloc[:, :2], DOSES.cured)
    expected = model.summary(possibility=0.2, baseline="yes", baseline_levels={"size": ">2"})
    options = [*doses, "--possibility", 0.2, "--baseline", "yes", "--baseline-level", "size=>2"]
    assert run("summary", *options).stdout == f"{expected}\n"

    document = json.loads(run("summary", *options, "--format", "json").stdout, parse_constant=pytest.fail)
    assert (document["baseline"], document["baseline_levels"]) == ("yes", {"size": ">2"})
    slope = document["coefficients"][1]
    assert slope["lower"] == "-inf" and slope["upper"] == pytest.approx(expected.coefficients.upper[1])

    table = pd.read_csv(io.StringIO(run("summary", *options, "--format", "csv").stdout))
    assert table.term.tolist() == ["(intercept)", "'=dose", "size=<=2", "size"]
    np.testing.assert_allclose(table.lower[:3], expected.coefficients.lower)
    assert table.lower[1] == -np.inf and table.df[3] == 1


def test_summary_of_a_saved_model(tmp_path):
    run("fit", *WINE, "--out", tmp_path / "wine.evsolve")
    assert run("summary", tmp_path / "wine.evsolve").stdout == run("summary", *WINE).stdout != ""


@pytest.mark.parametrize(
    "kind, options",
    [
        ("overview", ["--along", "malic_acid,alcohol"]),
        ("masses", ["--along", "alcohol", "--hold", "malic_acid=2"]),
        ("plausibility-maps", ["--mode", "normal"]),
        ("simplex", ["--hold", "alcohol=12.85", "--u", "0.2,0.5,0.3"]),
        ("coefficients", ["--term", "alcohol", "--baseline", "2"]),
        ("contours", ["--term", "alcohol", "--term", "malic_acid", "--class", "3"]),
    ],
)
def test_plot_writes_a_picture(tmp_path, kind, options):
    run("plot", kind, *WINE, *options, "--points", 7, "--out", tmp_path / "picture.png")
    assert [path.name for path in tmp_path.iterdir()] == ["picture.png"]
    assert np.ptp(imread(tmp_path / "picture.png")[..., :3], axis=2).max() > 0.5  # something in colour


@pytest.mark.parametrize(
    "kind, options, message",
    [
        ("probability", [], "needs two classes"),
        ("simplex", ["--along", "alcohol"], "does not take --along"),
        ("simplex", ["--hold", "alcohol"], "COLUMN=VALUE"),
        ("simplex", ["--u", "a,b"], "three numbers"),
        ("masses", ["--out", "picture.docx"], "must end in"),
    ],
)
def test_a_failed_plot_leaves_the_old_file(tmp_path, kind, options, message):
    (tmp_path / "old.png").write_text("old")
    with pytest.raises(InputError, match=message):
        run("plot", kind, *WINE, "--out", tmp_path / "old.png", *options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def gaps(comparison, columns=None):
    """The distance of each published number from ours, and half a unit of its last digit."""
    pairs = comparison.rows.iloc[:, 1:columns].to_numpy().reshape(-1, 2)
    return np.array([(abs(float(a) - b), 0.5 * 10.0 ** -len(a.partition(".")[2])) for a, b in pairs if a]).T


def test_the_sources_are_reproduced():
    example, table, patients, lower, rain, masses = reproduce.comparisons(reproduce.wine_model(), None)
    assert gaps(example)[0].max() < 0.004 and gaps(table)[0].max() < 0.0075
    for distance, rounding in gaps(patients), gaps(lower, 3), gaps(rain), gaps(masses)[:, :-1]:
        assert (distance <= rounding).all()
    assert masses.rows.iloc[-1, -1] == pytest.approx(0.3205, abs=5e-5)


def test_table_1_and_its_figures(data_folder):
    from evsolve.studies.reproduce.figures import chdage_figures

    model = reproduce.chdage_model(data_folder / "chdage.csv")
    distance, rounding = gaps(reproduce.table_1(model))
    assert (distance <= rounding).all()
    assert [len(figure.axes) for _, figure in chdage_figures(model)] == [1, 2, 3, 1]


def test_reproduce_without_chdage(tmp_path, monkeypatch):
    monkeypatch.delenv("EVSOLVE_DATA", raising=False)
    monkeypatch.chdir(tmp_path)
    result = run("reproduce", "--out", "figures")
    assert "Table 2" in result.stdout and "Table 1" not in result.stdout and "aplore3" in result.stderr
    assert sorted(path.name[7:9] for path in (tmp_path / "figures").iterdir()) == ["07", "09", "11", "12"]

"""What the plots draw is what the model computes."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from evsolve import EvidentialLogisticRegression as Model
from evsolve import InputError
from evsolve.errors import LimitError
from evsolve.reports import plots
from evsolve.reports.plots.section import Section
from evsolve.reports.style import new_figure
from evsolve.tables import matrices
from evsolve.tables.readers.examples import load_example

pytestmark = pytest.mark.quick

ROW = {"alcohol": 12.85, "malic_acid": 1.6}


@pytest.fixture(scope="module")
def wine():
    frame = load_example("wine")
    return Model().fit(frame[list(ROW)], frame.cultivar)


@pytest.fixture(scope="module")
def patients():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"age": random.normal(50, 9, 60), "site": ["b", "b", "a"] * 20, "smoker": np.arange(60) % 4 > 0}
    )
    return frame, Model().fit(frame, frame.age + 9 * random.logistic(size=60) > 50)


def curves(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def test_coefficient_curves(patients):
    model, (_, given) = patients[1], new_figure()
    assert plots.plot_coefficients(model, ["age"], points=9, axes=given) == [given]
    for name, mode in ("exact", "exact"), ("normal approximation", "normal"):
        values, drawn = curves(given)[name].T
        np.testing.assert_allclose(drawn, model.coefficient_possibility("age", values, mode=mode), atol=1e-9)
        assert drawn.max() == pytest.approx(1) and max(drawn[0], drawn[-1]) < 0.01


def test_other_features_are_held_at_stated_typical_values(patients):
    frame, model = patients
    ax = plots.plot_masses(model, "age", points=7)
    ages, drawn = curves(ax)["all classes (ignorance)"].T
    expected = model.predict_belief(pd.DataFrame({"age": ages, "site": "b", "smoker": True})).ignorance
    np.testing.assert_allclose(drawn, expected, atol=1e-9)
    assert [text.get_text() for text in ax.texts] == ["At site = b, smoker = 1."]

    theta, drawn = curves(plots.plot_probability(model, {"site": "a"}, points=9))["exact"].T
    row = {"age": frame.age.mean(), "site": "a", "smoker": True}
    np.testing.assert_allclose(drawn, model.probability_possibility(row, theta), atol=1e-8)


def test_masses_of_a_category_sum_to_one_at_each_level(patients):
    bars = plots.plot_masses(patients[1], "site").containers
    np.testing.assert_allclose(np.sum([each.datavalues for each in bars], axis=0), [1, 1])


def test_contours_lie_at_their_levels(patients):
    model, pair = patients[1], ["(intercept)", "age"]
    exact = plots.plot_contours(model, pair).collections[0]
    for level, path in zip((0.9, 0.7, 0.5, 0.3, 0.1), exact.get_paths(), strict=True):
        np.testing.assert_allclose(model.coefficient_possibility(pair, path.vertices[::9]), level, atol=0.015)


@pytest.mark.parametrize(
    "u, levels", [(None, (0.9, 0.7, 0.5, 0.3, 0.1)), ((0.164, 0.536, 0.3), (0.93, 0.249))]
)
def test_simplex_contours_lie_at_their_levels(wine, u, levels):
    exact = plots.plot_simplex(wine, ROW, u=u).collections[0]
    for level, path in zip(levels, exact.get_paths(), strict=True):
        x, y = path.vertices[::9].T
        third = y * 2 / np.sqrt(3)
        theta = np.column_stack([1 - x - third / 2, x - third / 2, third])
        np.testing.assert_allclose(wine.probability_possibility(ROW, theta), level, atol=0.015)


def test_maps_put_each_class_where_it_is_believed(wine):
    believed, _ = plots.plot_overview(wine, points=11)
    for bands, point in zip(believed.collections, [(14.8, 1.0), (11.2, 1.5), (13.2, 6.1)], strict=False):
        assert [path.contains_point(point) for path in bands.get_paths()] == [False, False, True]
    titles = [ax.get_title() for ax in plots.plot_mass_maps(wine, points=5)]
    assert len(titles) == 7 and titles[3] == "Mass of {1, 2}"
    assert len(plots.plot_plausibility_maps(wine, points=5)) == 3


def test_separated_data_have_no_normal_curve():
    model = Model().fit(np.array([[0, 0, 0, 1, 1, 2, 2.0]]).T, [0, 0, 0, 0, 1, 1, 1])
    slope = curves(plots.plot_coefficients(model, points=9)[1])
    assert "normal approximation" not in slope
    assert (np.diff(slope["exact"][:, 1]) > 0).all() and slope["exact"][-1, 1] > 0.95


def test_users_text_stays_text_and_global_settings_stay(tmp_path):
    before = dict(matplotlib.rcParams)
    frame = pd.DataFrame({"$\\bad{$\x1b": np.arange(8.0), "_b": [0, 3, 1, 2, 5, 2, 1, 1.0]})
    model = Model(l2=1.0).fit(frame, np.array(["_low", "$\\high$"])[[0, 0, 1, 0, 1, 0, 1, 1]])
    figure, picture = plots.plot_overview(model, points=5)[0].figure, io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(picture, format="svg")
    shown = {text.strip("\u200b") for text in ElementTree.fromstring(picture.getvalue()).itertext()}
    assert {"$\\bad{$\\x1b", "_low", "$\\high$"} <= shown
    plots.save_figure(plots.plot_probability(model, points=5).figure, tmp_path / "curve.PDF")
    assert (tmp_path / "curve.PDF").read_bytes().startswith(b"%PDF")
    assert dict(matplotlib.rcParams) == before


def test_plots_that_do_not_fit_the_model(wine, patients):
    two, repeated = patients[1], Model().fit(np.arange(8.0).repeat(2).reshape(8, 2), [0, 1] * 4)
    for draw, message in [
        (lambda: plots.plot_masses(repeated), "linearly related"),
        (lambda: plots.plot_contours(repeated, ["x0", "x1"]), "equally well"),
        (lambda: plots.plot_simplex(two), "needs three classes"),
        (lambda: plots.plot_probability(wine), "plot the simplex"),
        (lambda: plots.plot_overview(two, ["age", "site"]), "is a category"),
        (lambda: plots.plot_overview(two, ["age", "age"]), "one axis"),
        (lambda: plots.plot_masses(two, "height"), "no feature 'height'"),
        (lambda: plots.plot_probability(two, {"age": "old"}), "finite number"),
        (lambda: plots.plot_probability(two, {"site": "c"}), "choose from 'a', 'b'"),
        (lambda: plots.plot_contours(two, ["age"]), "exactly two"),
        (lambda: plots.plot_masses(two, points=10**9), "points can be at most"),
    ]:
        with pytest.raises(InputError, match=message):
            draw()


def test_a_section_of_sparse_rows_is_that_of_the_dense_ones_and_never_makes_them_dense(monkeypatch):
    random = np.random.default_rng(0)
    X = (random.random((40, 300)) < 0.1) * random.integers(1, 3, (40, 300)).astype(float)
    X[:, 299] = np.arange(40) % 4 > 0
    y = np.arange(40) % 2
    weights = random.integers(1, 4, 40)
    plain = Section(Model(l2=1.0).fit(X, y, weights).model_, ["x0"], None)
    model = Model(l2=1.0).fit(sparse.csr_array(X), y, weights).model_
    monkeypatch.setattr(matrices, "MAX_INDICATOR_CELLS", X.size - 1)
    section = Section(model, ["x0"], None)
    assert section.held == pytest.approx(plain.held) and section.held["x299"] == 1
    np.testing.assert_array_equal(section.grid("x0", 5, 0.1), plain.grid("x0", 5, 0.1))
    with pytest.raises(LimitError, match="fewer points"):
        section.rows(np.zeros(10**6))


def test_a_table_of_one_row_holds_the_features(wine):
    assert Section(wine.model_, [], pd.DataFrame([ROW])).held == ROW
    with pytest.raises(InputError, match="one row, not a table of 2"):
        plots.plot_simplex(wine, pd.DataFrame([ROW, ROW]))

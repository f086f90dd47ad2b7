"""Awkward models that earlier releases saved, against the masses that those releases gave.

`fixtures/releases/make.py` made them.
"""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import evsolve
from evsolve import EvidentialLogisticRegression as Logistic
from evsolve import MendedWarning
from evsolve.storage.archive import read_archive, write_archive
from evsolve.tables.matrices import dense
from tests.command_line import evsolve as command  # noqa: F401

RELEASES = Path(__file__).parents[1] / "fixtures" / "releases"
RECORDS = {
    f"{path.parent.name}/{name}": record
    for path in sorted(RELEASES.glob("*/masses.json"))
    for name, record in json.loads(path.read_text()).items()
}

# Files whose masses a fault made wrong or kept from their release, with words of the warning.
# They are of 0.1.0 unless they say otherwise.
MENDED = {
    "0.2.0/ordinal-empty-class-separated": "middle class has no training rows",
    "0.2.0/standardize-constant": "'zero' never varied",
    "year-to-5": "holds information",
    "sum-to-10-digits": "holds information",
    "sum-to-10-digits-separated": "holds information",
    "sum-soft": "holds information",
    "timestamps": "holds information",
    "sum-in-float32": "took the rounding",
    "far-from-zero-l1": "last digits",
    "faintly-separated-normal": "opens in exact mode",
    "cell-1e20": "so far from",
    "cell-minus-1e20": "so far from",
    "cell-1e100": "so far from",
    "cell-minus-1e100": "so far from",
    "cell-1e14-three": "so far from",
    "cell-1e14-l1": "so far from",
    "cell-1e14-separated": "so far from",
    "cells-1e12-and-1e24": "so far from",
}
# Files of 0.1.0 with such data, where it happened to be right. Loading cannot know that, and warns.
SPARED = [
    "cell-1e14",
    "cell-minus-1e14",
    "cell-1e14-l2",
    "cell-1e14-normal",
    "row-1e14",
    "far-from-zero",
    "last-digits",
]
REFUSED_TODAY = ["year-to-6", "year-to-6-combined", "sum-to-12-digits-separated", "cell-minus-1e14"]


def opened(name, **settings):
    """The model, and the text of the warnings that loading gave."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MendedWarning)
        model = evsolve.load(RELEASES / f"{name}.evsolve", **settings)
    return model, " ".join(str(each.message) for each in caught)


@pytest.mark.parametrize("name", RECORDS)
def test_a_file_gives_its_masses_or_says_why_not(name, tmp_path):
    record, case = RECORDS[name], name.removeprefix("0.1.0/")
    rows = pd.DataFrame(record["rows"])
    model, said = opened(name)
    if not hasattr(model, "feature_names_in_"):
        rows = rows.to_numpy()
    belief = model.predict_belief(rows)
    assert_allclose(belief.mass.sum(axis=1), 1)
    if case in MENDED:
        assert MENDED[case] in said
    else:
        assert bool(said) == (case in SPARED)
        if "mass" in record:
            error = 1e-5 + 4 * (record["stderr"] + belief.stderr.max())
            assert_allclose(belief.reordered(record["classes"]).mass, record["mass"], atol=error, rtol=0)

    model.save(tmp_path / "again")
    with warnings.catch_warnings():
        warnings.simplefilter("error", MendedWarning)
        again = evsolve.load(tmp_path / "again")
    assert_array_equal(dense(again.model_.evidence.variables), dense(model.model_.evidence.variables))
    assert_array_equal(again.predict_belief(rows).mass, belief.mass)


@pytest.mark.parametrize("case", [case for case, words in MENDED.items() if words == "so far from"])
def test_far_values_give_the_masses_of_values_near_enough_to_fit(case):
    """At the far training rows too, which must be brought nearer in the same way."""
    model, _ = opened(f"0.1.0/{case}", tol=0.01)
    evidence = model.model_.evidence
    far = pd.DataFrame(evidence.variables, columns=["a", "c"])
    near = far.clip(-1e7, 1e7)
    refit = Logistic(**model.get_params()).fit(near, evidence.classes[evidence.training.codes])
    rows = [0, 7, 39]
    belief, expected = model.predict_belief(far.iloc[rows]), refit.predict_belief(near.iloc[rows])
    error = 2e-5 + 4 * (belief.stderr.max() + expected.stderr.max())
    assert_allclose(belief.mass, expected.mass, atol=error, rtol=0)


def test_thresholds_no_longer_cross_round_an_empty_class():
    """At a = 0 the relative likelihood is 4p(1 - p). Its integral is the empty class's plausibility."""
    name = "0.2.0/ordinal-empty-class-separated"
    with pytest.warns(MendedWarning, match="middle class"):
        model = evsolve.load(RELEASES / f"{name}.evsolve")
    earlier = evsolve.MassFunctions(RECORDS[name]["classes"], RECORDS[name]["mass"])
    assert earlier.plausibility(1) > 0.7
    belief = model.predict_belief(pd.DataFrame(RECORDS[name]["rows"]))
    assert_allclose(belief.plausibility(1), 2 / 3, atol=2e-6)


def test_a_standardised_constant_column_says_nothing_of_other_values():
    name = "0.2.0/standardize-constant"
    with pytest.warns(MendedWarning, match="never varied"):
        model = evsolve.load(RELEASES / f"{name}.evsolve")
    earlier = evsolve.MassFunctions(RECORDS[name]["classes"], RECORDS[name]["mass"])
    belief = model.predict_belief(pd.DataFrame(RECORDS[name]["rows"]))
    assert_allclose(belief.mass[0], earlier.mass[0], atol=1e-5)
    assert (earlier.ignorance[1:] < 0.9).all()
    assert_array_equal(belief.ignorance[1:], 1)


@pytest.mark.parametrize("case", REFUSED_TODAY)
def test_data_that_a_new_fit_refuses_serve_other_calls(case):
    model, _ = opened(f"0.1.0/{case}")
    rows = pd.DataFrame(RECORDS[f"0.1.0/{case}"]["rows"])
    evidence = model.model_.evidence
    with pytest.raises((evsolve.CollinearityError, evsolve.LimitError)):
        Logistic().fit(evidence.variables, evidence.training.codes)

    assert_allclose(model.predict_proba(2 * rows).sum(axis=1), 1)  # these rows break any collinearity
    assert "(intercept)" in str(model.summary())
    with pytest.raises((evsolve.CollinearityError, evsolve.LimitError)):
        model.combine(model)


@pytest.mark.parametrize("case", ["cell-1e14", "cell-minus-1e14"])
def test_a_far_value_allows_the_approximation_and_its_product(case):
    model, _ = opened(f"0.1.0/{case}", mode="normal")
    rows = pd.DataFrame(RECORDS[f"0.1.0/{case}"]["rows"])
    assert_allclose(model.combine(model).predict_proba(rows), model.predict_proba(rows), atol=1e-5)


def test_normal_mode_is_refused_where_it_is_asked_for_and_does_not_exist():
    assert opened("0.1.0/faintly-separated-normal")[0].mode == "exact"
    with pytest.raises(evsolve.SeparationError):
        opened("0.1.0/faintly-separated-normal", mode="normal")


def test_a_command_gives_the_warning_as_a_note(command):  # noqa: F811
    shutil.copy(RELEASES / "0.1.0" / "year-to-5.evsolve", "old.evsolve")
    outcome = command("predict old.evsolve")
    assert outcome.status == 0 and "that is mended" in outcome.err and "mended" not in outcome.out


@pytest.mark.parametrize("case", ["auto", "auto-separated", "auto-ordinal"])
def test_a_chosen_penalty_is_kept_and_not_chosen_again(case, tmp_path):
    document, arrays = read_archive(RELEASES / "0.2.0" / f"{case}.evsolve")
    assert opened(f"0.2.0/{case}")[0].l2_ == document["chosen_l2"]

    write_archive(tmp_path / "other", document | {"chosen_l2": np.pi}, arrays)
    model = evsolve.load(tmp_path / "other", mode="normal")
    model.predict_belief(pd.DataFrame(RECORDS[f"0.2.0/{case}"]["rows"]))
    model.save(tmp_path / "again")
    again = evsolve.load(tmp_path / "again")
    assert (again.l2, again.l2_) == ("auto", np.pi)

"""Every shortcut against the plain computation, on every family and on degenerate data."""

from contextlib import contextmanager
from itertools import product
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import beta
from sklearn.metrics.pairwise import rbf_kernel

from evsolve import EvidentialOrdinalRegression, GaussianFuzzyVector
from evsolve.inference import spanning
from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.predictive.reductions import own_group, subspace
from evsolve.inference.profiles.cut import Cut
from evsolve.model.families import MODELS, softmax_expansion
from evsolve.solvers.newton import batched, lockstep, working_set
from tests import plain
from tests.samples import simplex

pytestmark = pytest.mark.slow

LEVEL = np.exp(-2.0)
N_FURTHER = 14


class Case(NamedTuple):
    seed: int = 0
    n_rows: int = 24
    n_classes: int = 3
    tied: bool = False  # whether the number column has one value
    empty_class: int | None = None  # its position, round the classes
    odd_level: str | None = None  # a level that is "empty", or has "one class"
    separated: bool = False
    wide: bool = False  # whether there are further number columns
    weights: str | None = None
    soft_targets: bool = False
    penalty: str | None = None


CASES = st.builds(
    Case,
    seed=st.integers(0, 10_000),
    n_rows=st.sampled_from([7, 24]),
    n_classes=st.integers(2, 4),
    tied=st.sampled_from([False, False, True]),
    empty_class=st.none() | st.integers(0, 3),
    odd_level=st.sampled_from([None, "empty", "one class"]),
    separated=st.sampled_from([False, False, True]),
    wide=st.sampled_from([False, False, True]),
    weights=st.sampled_from([None, "counts", "fractions", "heavy"]),
    soft_targets=st.sampled_from([False, False, True]),
    penalty=st.sampled_from([None, None, "l2", "weak l2", "standardised", "l1", "prior"]),
)


EXAMPLES = [
    Case(seed=0, n_rows=7, tied=True, empty_class=1, odd_level="one class"),
    Case(seed=2, n_rows=7, tied=True, empty_class=1, odd_level="one class"),
    Case(seed=4, empty_class=1, penalty="prior"),
    Case(n_classes=2, weights="heavy"),
    Case(weights="heavy"),
    Case(odd_level="one class"),
    Case(seed=2, empty_class=0, odd_level="empty", separated=True, penalty="weak l2"),
    Case(n_classes=2),
    Case(penalty="l1"),
    Case(seed=1, n_rows=60, n_classes=2, wide=True, odd_level="one class"),
    Case(wide=True, penalty="weak l2", weights="counts"),
]


def fitted(model, case, **further):
    """The model of a case, and rows at each level of its category."""
    rng = np.random.default_rng(case.seed)
    n_rows = case.n_rows
    n_classes = 2 if model == "probit" else case.n_classes
    x = rng.normal(size=n_rows)
    group = rng.permutation(n_rows) % (2 if case.odd_level == "empty" else 3)
    labels = np.arange(n_classes)
    if case.empty_class is not None:
        labels = np.delete(labels, case.empty_class % n_classes)
    latent = x if case.separated else x + 2 * rng.normal(size=n_rows)
    y = labels[latent.argsort().argsort() * len(labels) // n_rows]
    if case.odd_level == "one class":
        y[group == 2] = labels[-(case.seed % 2)]
    weights = {
        None: None,
        "counts": rng.integers(1, 6, n_rows),
        "fractions": rng.uniform(0.2, 1.0, n_rows),
        "heavy": rng.integers(2_000, 20_000, n_rows),
    }[case.weights]

    options = {
        "l2": {"l2": 1.0},
        "weak l2": {"l2": 0.01},
        "standardised": {"l2": 1.0, "standardize": True},
        "l1": {"l1": 0.5},
        "prior": {"prior": spread_prior(model, n_classes, 4 + N_FURTHER if case.wide else 4)},
        "strong l1": {"l1": 3.0},
        "l1 and l2": {"l1": 0.5, "l2": 1.0, "standardize": True},
        None: {},
    }[case.penalty]
    options |= {"classes": range(n_classes), "soft_targets": case.soft_targets}
    table = pd.DataFrame({"x": x, "group": pd.Categorical(group, range(3))})
    rows = pd.DataFrame({"x": rng.normal(size=3), "group": range(3)})
    if case.wide:
        for column in range(N_FURTHER):
            table[f"z{column}"] = rng.normal(size=n_rows) / (1 + column)
            rows[f"z{column}"] = rng.normal(size=3) / (1 + column)
    if case.tied:
        table["x"] = rows["x"] = 1.0
    return FittedModel.train(table, y, weights, model=model, **options, **further), rows


def spread_prior(model, n_classes, n_slopes):
    """It holds an ordinal model's thresholds apart, even round a class without rows."""
    if model.startswith("ordinal"):
        mode = np.append(np.arange(n_classes - 1) * 3.0, np.zeros(n_slopes))
    else:
        mode = np.zeros((n_slopes + 1) * (n_classes - 1))
    return GaussianFuzzyVector(mode, 4 * np.eye(len(mode)))


@contextmanager
def on_small_tables():
    """Let small tables take the shortcuts of long and of wide ones."""
    with (
        patch.object(softmax_expansion, "_FEWEST_ROWS", 0),
        patch.multiple(subspace, _FEWEST_COLUMNS=N_FURTHER, _LEAST_WORK=0, _MOST_KEPT=1.0),
        patch.object(own_group, "_FEWEST_COLUMNS", 3),
        patch.object(batched, "_DEAR_HESSIAN", N_FURTHER),
    ):
        yield


def with_examples(test):
    for case in EXAMPLES:
        test = example(case=case)(test)
    return test


def check_shortcuts(name, case):
    with on_small_tables():
        model, rows = fitted(name, case)
        family = model.fit.family
        belief = model.beliefs(rows.iloc[[0, 1, 2, 0]])
    assert_array_equal(belief.mass[0], belief.mass[3])
    best = model.predictor.best(model.encode(rows), np.arange(family.n_classes))
    assert_array_equal(best, belief.plug_in[:3].argmax(axis=1))
    intervals = model.intervals(rows, Cut.of(possibility=LEVEL)) if family.n_outcomes == 2 else None

    for at in (case.seed % 2, 2):
        x, u = rows.iloc[[at]], simplex(case.seed, 12, family.n_outcomes)
        found = model.predictor.possibility(model.encode(x), np.log(u))
        assert_allclose(found, plain.possibilities(model, x, u), atol=2e-7, rtol=0)
        if intervals is None:
            gap = np.abs(belief.belief()[at] - plain.single_beliefs(model, x))
            assert (gap <= 5 * belief.summary_stderr.belief[at] + 3e-4).all()
            continue
        assert_allclose(belief.mass[at], plain.masses_on_a_line(model, x), atol=2e-4, rtol=0)
        for k in (0, -1):
            assert intervals.upper[at, k] == pytest.approx(
                plain.upper_probability(model, x, k, LEVEL), abs=1e-5
            )


@pytest.mark.parametrize("name", list(MODELS))
@settings(max_examples=15, phases=[Phase.explicit, Phase.generate])
@given(case=CASES)
@with_examples
def test_shortcuts_give_the_plain_answers(name, case):
    check_shortcuts(name, case)


@pytest.mark.parametrize("name", ["logit", "ordinal-probit"])  # each family's kernels compile anew
@settings(max_examples=6, phases=[Phase.generate])
@given(case=CASES, penalty=st.sampled_from(["l1", "strong l1", "l1 and l2"]))
def test_working_sets_give_the_plain_answers(name, case, penalty):
    with patch.object(working_set, "_FEWEST_COEFFICIENTS", 0):
        check_shortcuts(name, case._replace(penalty=penalty))


@settings(max_examples=4, phases=[Phase.explicit, Phase.generate])
@given(case=CASES)
@example(case=Case(n_classes=4, wide=True, penalty="weak l2"))
def test_problems_in_lockstep_give_the_plain_answers(case):
    """So few evaluations are allowed that some problems are left to be solved singly."""
    limits = {"_FEWEST_PARAMETERS": 0, "_FEWEST_PROBLEMS": 0, "_UPDATE_ENTRIES": 0, "_LOWEST_LIMIT": 10}
    with patch.multiple(lockstep, _ROWS_PER_PARAMETER=np.inf, **limits):
        model, rows = fitted("logit", case)
        check_same_answers(model, rows, model, rows, case.seed)


def check_same_answers(model, rows, other, other_rows, seed):
    """Compare a model's possibilities with the plain ones of another, which should be the same model."""
    u = simplex(seed, 6, model.fit.family.n_outcomes)
    for at in range(len(rows)):
        found = model.predictor.possibility(model.encode(rows.iloc[[at]]), np.log(u))
        assert_allclose(found, plain.possibilities(other, other_rows.iloc[[at]], u), atol=2e-7, rtol=0)


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=5, phases=[Phase.generate])
@given(case=CASES, penalty=st.sampled_from(["l2", "weak l2", "standardised"]))
def test_the_span_gives_the_plain_answers_of_the_columns(name, case, penalty):
    case = case._replace(n_rows=7, wide=True, penalty=penalty)
    on_columns, rows = fitted(name, case)
    with patch.object(spanning, "_FEWEST_COLUMNS", 0):
        model, _ = fitted(name, case)
    assert on_columns.evidence.span is None
    assert model.evidence.span is not None
    check_same_answers(model, rows, on_columns, rows, case.seed)


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=5, phases=[Phase.generate])
@given(case=CASES, penalty=st.sampled_from(["l2", "weak l2"]))
def test_a_kernel_gives_the_plain_answers_of_its_features(name, case, penalty):
    model, rows = fitted(name, case._replace(penalty=penalty), kernel="rbf", gamma=0.7)
    evidence = model.evidence
    every_row = np.vstack([evidence.variables, evidence.variables_of(rows)])
    values, vectors = np.linalg.eigh(rbf_kernel(every_row, gamma=0.7))
    features = pd.DataFrame(vectors[:, values > 1e-14] * np.sqrt(values[values > 1e-14]))
    training = evidence.training
    options = evidence.options | {"kernel": None, "gamma": "auto", "model": name}
    explicit = FittedModel.train(features[: -len(rows)], training.codes, training.weights, **options)
    check_same_answers(model, rows, explicit, features[-len(rows) :], case.seed)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_an_empty_middle_class_beside_a_row_of_one_class(link):
    for a, c, others in product((1, 2, 5), (1, 3), (1, 2)):
        X, y = [[0]] * (a + c) + [[1]] * others, [0] * a + [2] * c + [0] * others
        belief = EvidentialOrdinalRegression(link, classes=[0, 1, 2]).fit(X, y).predict_belief([[0]])
        p = a / (a + c)
        assert belief.plausibility()[0, 1] == pytest.approx(
            beta(a + 1, c + 1) / p**a / (1 - p) ** c, abs=2e-6
        )

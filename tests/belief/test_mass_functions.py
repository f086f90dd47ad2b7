import pickle
import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from evsolve.belief import ClassSummary, MassFunctions, MassTables, PredictiveBelief, latent_belief
from evsolve.errors import InputError, LimitError

EXAMPLE = [0, 0.3, 0.1, 0.2, 0.05, 0, 0.15, 0.2]


def random_masses(rows, n_classes, seed=0):
    mass = np.random.default_rng(seed).dirichlet(np.full(2**n_classes - 1, 0.5), rows)
    return np.pad(mass, ((0, 0), (1, 0)))


def plain_dempster(first, second):
    joint = np.zeros(len(first))
    for a, b in product(range(len(first)), repeat=2):
        joint[a & b] += first[a] * second[b]
    joint[0] = 0
    return joint / joint.sum()


class Vacuous:
    """Deferred tables that record the largest block asked for."""

    def __init__(self, n_classes):
        self.width, self.largest = 2**n_classes, 0

    def __call__(self, rows):
        self.largest = max(self.largest, len(rows))
        mass = np.zeros((len(rows), self.width))
        mass[:, -1] = 1
        return MassTables.exact(mass)


def vacuous_prediction(rows, n_classes, tables):
    even = np.full((rows, n_classes), 1 / n_classes)
    summary = ClassSummary(0 * even, np.ones_like(even), even, np.ones(rows))
    index, plug_in = pd.RangeIndex(100, 100 + rows), np.eye(n_classes)[np.arange(rows) % n_classes]
    masses = MassFunctions.from_summary(np.arange(n_classes), summary, summary.zeros(), tables, index)
    belief = PredictiveBelief.of(masses, plug_in, np.ones(rows, bool), np.arange(rows))
    belief.solver_counts = {"newton": 3}
    return belief


def test_one_mass_function_worked_by_hand():
    m = MassFunctions(["a", "b", "c"], EXAMPLE)
    assert_allclose(m.belief(), [0.3, 0.1, 0.05])
    assert_allclose(m.plausibility(), [0.7, 0.65, 0.4])
    assert_allclose(m.pignistic(), np.array([0.4, 0.275, 0.125]) + 0.2 / 3)
    assert_allclose(m.normalized_plausibility(), np.array([0.7, 0.65, 0.4]) / 1.75)
    assert m.at_least("b") == pytest.approx((0.3, 0.7))
    assert (m.ignorance, m.belief("a"), m.mass.shape) == (0.2, 0.3, (8,))
    assert m.to_frame().loc[0, "{a, b}"] == 0.2
    assert m.to_frame("class")["plausibility"].loc[0, "c"] == pytest.approx(0.4)
    assert_allclose(m.to_array(["c", "a", "b"]), [0, 0.05, 0.3, 0, 0.1, 0.15, 0.2, 0.2])


def test_every_set_agrees_with_the_definitions():
    labels, mass, sets = [1, "1", None, (2, 3)], random_masses(5, 4), np.arange(16)
    m = MassFunctions(labels, mass)
    for a in sets:
        subset = [label for k, label in enumerate(labels) if a >> k & 1]
        belief, plausibility = mass[:, sets & ~a == 0].sum(axis=1), mass[:, sets & a > 0].sum(axis=1)
        assert_allclose([m.belief(subset), m.belief_table()[:, a]], [belief] * 2, atol=1e-14)
        assert_allclose(
            [m.plausibility(subset), m.plausibility_table()[:, a]], [plausibility] * 2, atol=1e-14
        )


def test_rows_and_pickles_keep_their_values():
    mass = random_masses(6, 3)
    m = MassFunctions(["a", "b", "c"], mass, mass / 100, mass / 50)
    for rows in (2, -1, slice(1, None, 2), slice(0), [4, 0], np.arange(6) > 3):
        part = pickle.loads(pickle.dumps(m[rows]))
        assert_array_equal(part.mass, mass[rows])
        assert_array_equal(part.plausibility_stderr, mass[rows][..., ::-1] / 50)
        assert_array_equal(part.pignistic(), m.pignistic()[rows])
    assert len(list(m)) == 6


def test_labels_cannot_send_control_codes_through_repr():
    assert "\x1b" not in repr(MassFunctions(["\x1b[2J", "b"], [0, 0.5, 0.5, 0]))


@pytest.mark.parametrize(
    ("classes", "mass", "cause"),
    [
        ([0, 1], [0, 0.5, 0.5], "4 columns"),
        ([0, 1], [0, -0.1, 0.6, 0.5], "negative"),
        ([0, 1], [0.1, 0.2, 0.2, 0.5], "empty set"),
        ([0, 1], [0, 0.2, 0.2, 0.5], "sum to 1"),
        ([0, 1], [0, np.nan, 0.5, 0.5], "finite"),
        ([0, 0], [0, 0, 0, 1], "twice"),
    ],
)
def test_invalid_masses_are_refused(classes, mass, cause):
    with pytest.raises(InputError, match=cause):
        MassFunctions(classes, mass)


def test_a_deferred_batch_is_read_in_blocks():
    tables = Vacuous(16)
    batch = vacuous_prediction(1025, 16, tables)
    with pytest.raises(LimitError, match="slice the rows"):
        _ = batch.mass
    assert_array_equal(batch[:40].belief([0, 1]), np.zeros(40))
    assert tables.largest == 16
    part = pickle.loads(pickle.dumps(batch[10:20][[3, 1]]))
    assert (part.mass[:, -1].tolist(), part.draws.tolist(), part.index.tolist()) == (
        [1, 1],
        [13, 11],
        [113, 111],
    )


def test_64_classes_work_from_the_summary():
    batch = vacuous_prediction(3, 64, None)
    assert_array_equal(batch.plausibility([63]), np.ones(3))
    assert_array_equal(batch.decide("plug-in").position, [0, 1, 2])
    assert batch.decide("pessimistic", 0.5).rejected.all() and batch.interval_dominance().kept.all()
    assert batch.to_frame("class").shape == (3, 193)
    for query in (
        lambda: batch.mass,
        lambda: batch.belief([0, 1]),
        batch.to_frame,
        lambda: batch.combine(batch),
    ):
        with pytest.raises(LimitError, match="16 classes"):
            query()


def test_expected_losses_agree_with_the_definitions():
    mass, loss = random_masses(30, 3), np.random.default_rng(1).uniform(0, 5, (3, 3))
    m = MassFunctions(["a", "b", "c"], mass)
    inside = [[k for k in range(3) if a >> k & 1] for a in range(1, 8)]
    for given, matrix in ((loss, loss), (None, 1 - np.eye(3))):
        expected = {
            rule: mass[:, 1:] @ [pick(matrix[a], axis=0) for a in inside]
            for rule, pick in (("optimistic", np.min), ("pessimistic", np.max), ("pignistic", np.mean))
        }
        expected["plausibility"] = m.normalized_plausibility() @ matrix
        for rule, values in expected.items():
            cost = np.median(values.min(axis=1))
            decisions = m.decide(rule, cost, given)
            assert_array_equal(decisions.position, values.argmin(axis=1))
            assert_allclose(decisions.expected_loss, values.min(axis=1))
            assert_array_equal(decisions.labels.mask, values.min(axis=1) > cost)
        beaten = (expected["pessimistic"][:, :, None] < expected["optimistic"][:, None, :]).any(axis=1)
        assert_array_equal(m.interval_dominance(given).kept, ~beaten)
    shuffled = pd.DataFrame(loss, m.classes, m.classes).iloc[[1, 2, 0], [2, 0, 1]]
    assert_allclose(m.decide("pignistic", loss=shuffled).expected_loss, (m.pignistic() @ loss).min(axis=1))


def test_ties_go_to_the_first_class_and_rejection_is_no_label():
    m = MassFunctions([None, -1], [0, 0.4, 0.4 + 1e-10, 0.2 - 1e-10])
    assert m.decide("pessimistic", reject_cost=0.6).labels is None
    assert m.decide("pessimistic", reject_cost=0.5).labels is np.ma.masked
    assert m.interval_dominance().labels == [None, -1]
    for arguments in (["plug-in"], ["best"], ["pignistic", -1], ["pignistic", None, np.eye(3)]):
        with pytest.raises(InputError):
            m.decide(*arguments)


def test_dempster_matches_the_double_sum_and_the_labels():
    first, second = (MassFunctions(["a", "b", "c"], random_masses(4, 3, seed)) for seed in (0, 1))
    reordered = MassFunctions(["c", "a", "b"], second.to_array(["c", "a", "b"]))
    expected = [plain_dempster(*pair) for pair in zip(first.mass, second.mass, strict=True)]
    assert_allclose(first.combine(reordered).mass, expected, atol=1e-14)
    assert_allclose(first[2].combine(second).mass[2], expected[2], atol=1e-14)
    assert_allclose(first[2].combine(second[2]).mass, expected[2], atol=1e-14)
    with pytest.raises(InputError, match="4 and 2 rows"):
        first.combine(second[:2])


def test_dempster_near_and_at_total_conflict():
    first, second = ([0, 1, 0, 0, 1e-20, 0, 0, 0], [0, 0, 1, 0, 1e-20, 0, 0, 0])
    assert MassFunctions(range(3), first).combine(MassFunctions(range(3), second)).belief(2) == 1
    with pytest.raises(InputError, match="total conflict"):
        MassFunctions([0, 1], [0, 1, 0, 0]).combine(MassFunctions([0, 1], [0, 0, 1, 0]))


def test_a_large_combination_stays_deferred():
    rng = np.random.default_rng(0)
    batch = latent_belief(rng.normal(size=(300, 2)), rng.normal(size=(12, 2)), np.zeros(12))
    combined, squared = batch.combine(batch), batch.plausibility() ** 2
    assert_allclose(
        combined.normalized_plausibility(), squared / squared.sum(axis=1, keepdims=True), atol=1e-12
    )
    assert_allclose(pickle.loads(pickle.dumps(combined))[299].mass, batch[299].combine(batch[299]).mass)


def test_combined_standard_errors_bound_the_real_scatter():
    rng = np.random.default_rng(0)
    noisy = [MassFunctions(range(3), rng.multinomial(10**5, EXAMPLE, 2000) / 10**5) for _ in range(2)]
    source = MassFunctions(range(3), EXAMPLE, noisy[0].mass.std(axis=0))
    bound, scatter = source.combine(source), noisy[0].combine(noisy[1])
    for claimed, values in ((bound.stderr, scatter.mass), (bound.belief_stderr, scatter.belief_table())):
        assert (values.std(axis=0) <= claimed + 1e-14).all() and claimed.max() < 0.01


def test_latent_belief_is_the_combination_of_simple_mass_functions():
    rng = np.random.default_rng(0)
    features, slopes, offsets = rng.normal(size=(1, 3)), rng.normal(size=(4, 3)), rng.normal(size=4)
    weights = (slopes - slopes.mean(axis=0)) * features + (offsets - offsets.mean())[:, None] / 3
    expected = np.eye(16)[15]
    for (k, _), weight in np.ndenumerate(weights):
        simple = np.zeros(16)
        simple[[1 << k if weight > 0 else 15 - (1 << k), 15]] = 1 - np.exp(-abs(weight)), np.exp(-abs(weight))
        expected = plain_dempster(expected, simple)
    latent = latent_belief(features, slopes, offsets)[0]
    assert_allclose(latent.mass, expected, atol=1e-14)
    assert_allclose(
        np.hstack(latent.summary), np.hstack(MassFunctions(range(4), expected).summary), atol=1e-14
    )


@pytest.mark.parametrize(("scale", "n_classes"), [(1, 40), (1e4, 5), (1e200, 3)])
def test_latent_plausibilities_are_the_softmax_at_any_scale(scale, n_classes):
    rng = np.random.default_rng(0)
    features, slopes = rng.normal(size=(9, 6)), scale * rng.normal(size=(n_classes, 6))
    logits = features @ slopes.T
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    latent = latent_belief(features, slopes, np.zeros(n_classes))
    assert_allclose(latent.normalized_plausibility(), odds / odds.sum(axis=1, keepdims=True), atol=1e-10)
    if n_classes <= 16:
        assert_allclose(latent.mass.sum(axis=1), 1)


def test_importing_needs_only_numpy():
    code = "import sys, evsolve.belief; print({'pandas', 'scipy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

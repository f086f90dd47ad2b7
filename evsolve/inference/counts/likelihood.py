"""The likelihood-based predictive belief function of multinomial counts (Denœux, 2024, Example 1).

For a point u of the simplex, the possibility of class k is the greatest relative likelihood of a θ with
θ_k / u_k ≥ θ_l / u_l for all l. That problem needs no solver: k is pooled with the classes whose
ratio n_l / u_l is highest, θ is proportional to u within the pool, and the others keep their frequencies.
Only the average over u is numerical, and with two classes that has a closed form too.
"""

import numpy as np
from scipy.special import betainc, xlogy
from scipy.stats import binom

from evsolve._util.arrays import Floats, Ints
from evsolve.belief import MassFunctions
from evsolve.belief.labels import Labels
from evsolve.belief.subsets import orbits
from evsolve.inference.predictive.estimates import Estimates, of_masses, set_count
from evsolve.inference.predictive.monte_carlo import MonteCarlo


def likelihood_belief(classes: Labels, counts: Floats, tol: float, seed: int) -> MassFunctions:
    """Return the mass function of the next observation, with standard errors of at most `tol`."""
    # Working in order of the counts, and averaging over equal ones, makes the order of the classes moot.
    order = np.argsort(counts, kind="stable")
    estimates = _estimates(counts[order], tol, seed)

    n_classes = len(counts)
    summary, summary_stderr = estimates.summaries(n_classes)
    tables = None
    if set_count(n_classes):
        tables = estimates.tables(n_classes)
    batch = MassFunctions.from_summary(classes[order], summary, summary_stderr, tables)
    return batch[0].reordered(classes)


def _estimates(counts: Floats, tol: float, seed: int) -> Estimates:
    """Average over the simplex: exactly for two classes, and otherwise by quasi-Monte Carlo."""
    frequencies = counts[None] / counts.sum()
    if len(counts) == 2:
        mean = of_masses(_two_classes(counts)[None], frequencies)
        return Estimates(mean, np.zeros_like(mean), np.zeros(1, dtype=np.int64))

    def possibility(rows: Ints, log_u: Floats) -> Floats:
        return class_possibility(counts, np.exp(log_u[0]))[None]

    return _symmetric(MonteCarlo(possibility, None, frequencies, counts, tol, seed).run(), counts)


def _symmetric(estimates: Estimates, counts: Floats) -> Estimates:
    """Average the quantities that equal counts make equal. The mean of their errors bounds the new one."""
    groups = _groups_of_equal_quantities(counts)
    mean = _group_means(estimates.mean[0], groups)[None]
    stderr = _group_means(estimates.stderr[0], groups)[None]

    # Rounding in the mean must not take a class's plausibility below its frequency.
    n_classes = len(counts)
    plausibility = mean[:, n_classes : 2 * n_classes]
    np.maximum(plausibility, counts / counts.sum(), out=plausibility)
    return Estimates(mean, stderr, estimates.draws)


def _groups_of_equal_quantities(counts: Floats) -> Ints:
    """Number the quantities of an `Estimates`, alike where exchanging classes of equal counts swaps them."""
    _, class_groups = np.unique(counts, return_inverse=True)
    ignorance = np.zeros(1, dtype=np.int64)
    sections = [class_groups, class_groups, class_groups, ignorance]  # belief, plausibility, pignistic
    if set_count(len(counts)):
        set_groups = orbits(class_groups)
        sections += [set_groups, set_groups]  # mass, belief

    groups = []
    n_groups = 0
    for section in sections:
        groups.append(n_groups + section)
        n_groups += section.max() + 1
    return np.concatenate(groups)


def _group_means(values: Floats, groups: Ints) -> Floats:
    """Replace each value by the mean of its group."""
    means = np.bincount(groups, values) / np.bincount(groups)
    return means[groups]


def _two_classes(counts: Floats) -> Floats:
    """Return the four masses in binary order. Their integrals are incomplete beta functions."""
    total = counts.sum()
    frequency = counts / total
    other_counts = counts[::-1]
    ignorance = 1 / ((total + 1) * binom.pmf(counts.min(), total, frequency.min()))
    class_alone = frequency - ignorance * betainc(counts + 1, other_counts + 1, frequency)
    return np.array([0.0, *np.maximum(class_alone, 0.0), ignorance])


def class_possibility(counts: Floats, u: Floats) -> Floats:
    """Return the possibility of each class at points `u` inside the simplex, both (n_draws, n_classes)."""
    # 1. At each point, rank the classes by the ratio of their frequency to u, the highest first.
    frequency = counts / counts.sum()
    order = np.argsort(-frequency / u, axis=1)
    frequency = frequency[order]
    u = np.take_along_axis(u, order, axis=1)
    ratio = frequency / u

    # 2. Pool each class with the leading ones. A pool has three sums: of frequency, of u, of divergence.
    own = np.stack([frequency, u, xlogy(frequency, ratio)])
    leading = np.cumsum(own, axis=2) - own
    n_pooled = _leading_classes_to_pool(frequency, u, ratio, leading[0], leading[1])
    draws = np.arange(len(u))[:, None]
    pooled_frequency, pooled_u, divergence = leading[:, draws, n_pooled] + own

    # 3. The log-likelihood lost for each observation is what pooling takes from the divergence.
    loss = divergence - xlogy(pooled_frequency, pooled_frequency / pooled_u)
    loss[:, 0] = 0.0  # the first class is drawn at the observed frequencies themselves
    ranked_possibility = np.exp(-counts.sum() * np.maximum(loss, 0.0))
    possibility = np.empty_like(loss)
    np.put_along_axis(possibility, order, ranked_possibility, axis=1)
    return possibility


def _leading_classes_to_pool(
    frequency: Floats, u: Floats, ratio: Floats, leading_frequency: Floats, leading_u: Floats
) -> Ints:
    """Bisect for the fewest leading classes whose pool with each class leaves no greater ratio outside it.

    The classes are ranked by `ratio`. The `leading_` arrays hold the sums over the classes before each.
    """
    n_draws, n_classes = u.shape
    draws = np.arange(n_draws)[:, None]
    low = np.zeros(u.shape, dtype=np.int64)
    high = np.broadcast_to(np.arange(n_classes), u.shape)
    for _ in range(n_classes.bit_length()):
        middle = (low + high) // 2
        pooled_frequency = leading_frequency[draws, middle] + frequency
        pooled_u = leading_u[draws, middle] + u
        enough = pooled_frequency >= ratio[draws, middle] * pooled_u
        low = np.where(enough, low, np.minimum(middle + 1, high))
        high = np.where(enough, middle, high)
    return high

"""The likelihood-based predictive belief function of multinomial counts (Example 1, for any K).

For a point u of the simplex, the possibility of class k is the greatest relative likelihood of a θ with
θ_k / u_k ≥ θ_l / u_l for all l, by (34). That problem needs no solver: k is pooled with the classes whose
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
    # Working in order of the counts, and averaging over equal ones, makes the order of the classes moot.
    order, n_classes = np.argsort(counts, kind="stable"), len(counts)
    counts = counts[order]
    shares = counts[None] / counts.sum()
    if n_classes == 2:
        mean = of_masses(_two_classes(counts)[None], shares)
        found = Estimates(mean, np.zeros_like(mean), np.zeros(1, dtype=np.int64))
    else:

        def possibility(rows: Ints, log_u: Floats) -> Floats:
            return class_possibility(counts, np.exp(log_u[0]))[None]

        found = _symmetric(MonteCarlo(possibility, None, shares, counts, tol, seed).run(), counts)
    tables = found.tables(n_classes) if set_count(n_classes) else None
    return MassFunctions.from_summary(classes[order], *found.summaries(n_classes), tables)[0].reordered(
        classes
    )


def _symmetric(found: Estimates, counts: Floats) -> Estimates:
    """Average the quantities that equal counts make equal. The mean of their errors bounds the new one."""
    of_class = np.unique(counts, return_inverse=True)[1]
    groups = [of_class] * 3 + [np.zeros(1, dtype=np.int64)]
    groups += [orbits(of_class)] * 2 if set_count(len(counts)) else []
    starts = np.cumsum([0, *(group.max() + 1 for group in groups[:-1])])
    group = np.concatenate([each + start for each, start in zip(groups, starts, strict=True)])
    mean, stderr = ((np.bincount(group, part[0]) / np.bincount(group))[None, group] for part in found[:2])
    plausibility = mean[:, len(counts) : 2 * len(counts)]
    np.maximum(plausibility, counts / counts.sum(), out=plausibility)  # whatever the mean's rounding
    return Estimates(mean, stderr, found.draws)


def _two_classes(counts: Floats) -> Floats:
    """(27), whose integrals are incomplete beta functions."""
    total, share = counts.sum(), counts / counts.sum()
    ignorance = 1 / ((total + 1) * binom.pmf(counts.min(), total, share.min()))
    alone = share - ignorance * betainc(counts + 1, counts[::-1] + 1, share)
    return np.array([0.0, *np.maximum(alone, 0.0), ignorance])


def class_possibility(counts: Floats, u: Floats) -> Floats:
    """(draws, K) possibilities of the classes at points u (draws, K) inside the simplex."""
    share = counts / counts.sum()
    order = np.argsort(-share / u, axis=1)
    share, u = share[order], np.take_along_axis(u, order, axis=1)
    ratio, draw = share / u, np.arange(len(u))[:, None]
    own = np.stack([share, u, xlogy(share, ratio)])
    ahead = np.cumsum(own, axis=2) - own
    # Bisect on how many leading classes join the pool: the fewest that leave no greater ratio outside it.
    low, high = np.zeros_like(order), np.broadcast_to(np.arange(len(counts)), order.shape)
    for _ in range(len(counts).bit_length()):
        middle = (low + high) // 2
        enough = ahead[0, draw, middle] + share >= ratio[draw, middle] * (ahead[1, draw, middle] + u)
        low, high = np.where(enough, low, np.minimum(middle + 1, high)), np.where(enough, middle, high)
    pooled_share, pooled_u, separate = ahead[:, draw, high] + own
    loss = separate - xlogy(pooled_share, pooled_share / pooled_u)
    loss[:, 0] = 0.0
    possibility = np.empty_like(loss)
    np.put_along_axis(possibility, order, np.exp(-counts.sum() * np.maximum(loss, 0.0)), axis=1)
    return possibility

"""The likelihood-based predictive belief function of multinomial counts (Example 1, for any K).

For a point u of the simplex, the possibility of class k is the greatest relative likelihood of a θ with
θ_k / u_k ≥ θ_l / u_l for all l, by (34). That problem needs no solver: k is pooled with the classes whose
ratio n_l / u_l is highest, θ is proportional to u within the pool, and the others keep their frequencies.
Only the average over u is numerical, and with two classes that has a closed form too.
"""

import numpy as np
from scipy.special import betainc, xlogy
from scipy.stats import binom, qmc

from evsolve.arrays import Floats, Ints
from evsolve.belief import MAX_FULL_CLASSES, ClassSummary, MassFunctions, MassTables
from evsolve.belief.labels import Labels
from evsolve.belief.subsets import members, orbits, subset_sums
from evsolve.errors import SolverError

REPLICATES = 16
BLOCK = 1024
MAX_BLOCKS = 1024


def likelihood_belief(classes: Labels, counts: Floats, tol: float, random_state: int) -> MassFunctions:
    if len(counts) == 2:
        return MassFunctions(classes, _two_classes(counts))
    # Working in order of the counts, and averaging over equal ones, makes the order of the classes moot.
    order = np.argsort(counts, kind="stable")
    rank, group = np.argsort(order), np.unique(counts[order], return_inverse=True)[1]
    full = len(counts) <= MAX_FULL_CLASSES
    engines = [
        qmc.Sobol(len(counts) - 1, rng=rng) for rng in np.random.default_rng(random_state).spawn(REPLICATES)
    ]
    totals, n_blocks = np.zeros(1), 0
    while n_blocks < MAX_BLOCKS:
        more = max(1, n_blocks)  # Sobol points are balanced at powers of two
        totals = totals + np.array([_block_sums(engine, counts[order], more, full) for engine in engines])
        n_blocks += more
        means = totals / (n_blocks * BLOCK)
        if full:
            columns = members(len(counts)) @ (1 << rank)
            mass = _averaged(means, orbits(group))[:, columns]
            tables = MassTables(mass.mean(axis=0), _stderr(mass), _stderr(subset_sums(mass)))
            if max(tables.stderr.max(), tables.belief_stderr.max()) <= tol:
                return MassFunctions(classes, *tables)
        else:
            values = _averaged(means, group)[..., rank]
            if _stderr(values).max() <= tol:
                return MassFunctions.from_summary(
                    classes, _summary(values.mean(axis=0)), _summary(_stderr(values)), None
                )[0]
    raise SolverError(
        f"{REPLICATES * BLOCK * MAX_BLOCKS:,} draws did not reach tol={tol:g}; ask for a larger one."
    )


def _two_classes(counts: Floats) -> Floats:
    """(27), whose integrals are incomplete beta functions."""
    total, share = counts.sum(), counts / counts.sum()
    ignorance = 1 / ((total + 1) * binom.pmf(counts.min(), total, share.min()))
    alone = share - ignorance * betainc(counts + 1, counts[::-1] + 1, share)
    return np.array([0.0, *alone, ignorance])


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
    return _in_class_order(np.exp(-counts.sum() * np.maximum(loss, 0.0)), order)


def _block_sums(engine: qmc.Sobol, counts: Floats, n_blocks: int, full: bool) -> Floats:
    """Sums over new draws: of the (2**K,) masses if `full`, else of the (4, K) summary."""
    sums = np.zeros(1 << len(counts) if full else (4, len(counts)))
    for _ in range(n_blocks):
        possibility = class_possibility(counts, _on_simplex(engine.random(BLOCK)))
        # A possibility distribution is a mass function on the nested sets of its most possible classes.
        order = np.argsort(-possibility, axis=1)
        levels = np.take_along_axis(possibility, order, axis=1)
        mass = -np.diff(levels, axis=1, append=0.0)
        if full:
            sums += np.bincount(np.cumsum(1 << order, axis=1).ravel(), mass.ravel(), len(sums))
            continue
        pignistic = np.cumsum((mass / np.arange(1, len(counts) + 1))[:, ::-1], axis=1)[:, ::-1]
        sums[0] += np.bincount(order[:, 0], mass[:, 0], len(counts))
        sums[1] += possibility.sum(axis=0)
        sums[2] += _in_class_order(pignistic, order).sum(axis=0)
        sums[3] += mass[:, -1].sum()
    return sums


def _on_simplex(points: Floats) -> Floats:
    """Stick breaking. Sobol points lie on a grid of step 2**-30, and half a step keeps them off 0."""
    log_kept = np.log(points + 2.0**-31) / np.arange(points.shape[1], 0, -1)
    left = np.exp(np.cumsum(log_kept, axis=1) - log_kept)
    return np.column_stack([-left * np.expm1(log_kept), np.exp(log_kept.sum(axis=1))])


def _in_class_order(ranked: Floats, order: Ints) -> Floats:
    values = np.empty_like(ranked)
    np.put_along_axis(values, order, ranked, axis=1)
    return values


def _averaged(values: Floats, group: Ints) -> Floats:
    """Each entry of the last axis replaced by the mean of its group."""
    sums = np.apply_along_axis(lambda row: np.bincount(group, row), -1, values)
    return (sums / np.bincount(group))[..., group]


def _stderr(replicates: Floats) -> Floats:
    return replicates.std(axis=0, ddof=1) / np.sqrt(len(replicates))


def _summary(values: Floats) -> ClassSummary:
    return ClassSummary(values[0:1], values[1:2], values[2:3], values[3, :1])

"""A reproducible sample of a model's problems that need real work, each with its certified answer."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve.belief.labels import Labels
from evsolve.inference.predictive.draws import independent_draws
from evsolve.model.fitted import Fit
from evsolve.model.problems import RowProblem, Status
from evsolve.solvers.base import Chain
from evsolve.solvers.certificates import Certifier
from evsolve.solvers.external.backends import NormalProposal, normal_multipliers
from evsolve.solvers.external.checked import normal_bounds, normal_problems
from evsolve.solvers.registry import SolverChoice

# Outside this range a solver could be right by returning the maximiser, or any point far away.
POSSIBILITY_RANGE = (0.05, 0.95)
MAX_PROBLEMS = 10_000
_GROUP = 2  # problems that share a row and a class: the fewest that let one start another
_SCREENS = (0, 64, 256, 1024, 4096)  # the draws are searched in stages that end here
_SCREEN_TOLERANCE = 1e-4
_MOST_FRUITLESS_ROWS = 50  # rows without a suitable problem, after which the search stops
_LARGEST_EXPONENT = 700.0  # whose exponential is finite


class Group(NamedTuple):
    """The exact problems of one row and class, one for each draw, with bounds on their possibilities."""

    row: int  # its position among the rows given
    x: Floats  # in internal coordinates
    k: int  # the outcome whose possibility is sought
    log_u: Floats  # (problems, K)
    lower: Floats
    upper: Floats
    query: int  # which of the row's queries `x` is: an ordinal model has one for each threshold

    def label(self, fit: Fit, classes: Labels) -> Any:
        """Name the outcome whose possibility is sought."""
        return fit.family.outcome_label(classes, self.query, self.k)


@dataclass(frozen=True)
class Sample:
    """The sampled problems of one fit."""

    fit: Fit
    groups: list[Group]
    seed: int

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of problem that are posed."""
        if not self.groups:
            return ("fit",)
        if no_approximation(self.fit):
            return ("fit", "exact")
        return ("fit", "exact", "normal")

    @property
    def members(self) -> list[tuple[Group, int]]:
        """The group and the draw of each problem, in the order of the problems' numbers."""
        return [(group, draw) for group in self.groups for draw in range(len(group.log_u))]


def certified_answers(sample: Sample, labels: pd.Index, classes: Labels) -> pd.DataFrame:
    """Return a table of the problems, with a lower and an upper bound on each one's answer."""
    # The fit's answer is a relative likelihood too: 1, up to the error in the likelihood's maximum.
    fit = sample.fit
    loss_lower, loss_upper = Certifier(fit).least_loss
    lower = np.exp(fit.loss - loss_upper)
    upper = np.exp(min(fit.loss - loss_lower, _LARGEST_EXPONENT))
    rows = [("fit", 0, None, None, lower, upper)]
    for kind in sample.kinds[1:]:
        for number, (group, draw) in enumerate(sample.members):
            if kind == "normal":
                root, violation = normal_problems(fit, group.x, group.k, group.log_u[[draw]])
                lower, upper = normal_certificates(root, violation)
            else:
                lower = group.lower[draw]
                upper = group.upper[draw]
            rows.append((kind, number, labels[group.row], group.label(fit, classes), lower, upper))
    frame = pd.DataFrame(rows, columns=["problem", "number", "row", "class", "lower", "upper"], dtype=object)
    return frame.astype({"problem": str, "number": int, "lower": float, "upper": float})


def row_labels(X: Any, n_rows: int) -> pd.Index:
    """Return a DataFrame's own index, or else the rows' positions."""
    if isinstance(X, pd.DataFrame):
        return X.index.to_flat_index()
    return pd.RangeIndex(n_rows)


def no_approximation(fit: Fit) -> str | None:
    """Return why this fit has no normal approximation, or None if it has one."""
    if not fit.likelihood.smooth:
        return "an l1 penalty has no Hessian"
    if fit.separation is not None:
        return "the data are separated"
    if fit.likelihood.layout.has_bounds and not fit.likelihood.totals.all():
        return "a class has no rows"
    if not fit.regular:
        return "the data are so nearly separated that the information is singular"
    return None


def sample_problems(fit: Fit, features: Floats, count: int, seed: int) -> Sample:
    """Sample and certify up to `count` of the exact problems that predicting these encoded rows poses."""
    generator = np.random.default_rng(seed)
    certifier = Certifier(fit)
    chain = SolverChoice.of("auto", "exact", fit.family.conic).chain(fit)
    candidates = generator.permutation(np.flatnonzero(fit.coordinates.identified(features)))
    group_size = max(_GROUP, math.ceil(count / max(len(candidates), 1)))
    queries = np.random.default_rng(seed).integers(fit.family.n_queries, size=len(features))
    draws = np.vstack(list(independent_draws(fit.likelihood.n_outcomes, seed, _SCREENS[-1])))

    groups: list[Group] = []
    still_wanted = count
    n_fruitless = 0
    for row in candidates.tolist():
        if not still_wanted or n_fruitless > _MOST_FRUITLESS_ROWS:
            break
        query = int(queries[row])
        x = fit.queries(features[row : row + 1])[query]
        k, log_u = _screen(chain, x, draws, min(group_size, still_wanted), generator)
        if not len(log_u):
            n_fruitless += 1
            continue
        problem = RowProblem(fit.likelihood, x, k)
        bounds = np.array([certifier.certify(problem, point)[:2] for point in log_u])
        groups.append(Group(row, x, k, log_u, bounds[:, 0], bounds[:, 1], query))
        still_wanted -= len(log_u)
    return Sample(fit, groups, seed)


def _screen(
    chain: Chain, x: Floats, draws: Floats, count: int, generator: np.random.Generator
) -> tuple[int, Floats]:
    """Return a class, and up to `count` draws at which its possibility lies in `POSSIBILITY_RANGE`."""
    least, most = POSSIBILITY_RANGE
    stages = []
    for start, stop in pairwise(_SCREENS):
        solutions = chain.attempt(x[None], draws[None, start:stop], _SCREEN_TOLERANCE)
        possibility = np.where(solutions.unanswered, 0.0, solutions.possibility)[0]
        stages.append((possibility > least) & (possibility < most))
        suitable = np.vstack(stages)  # (draws so far, classes)
        n_found = np.minimum(suitable.sum(axis=0), count)
        if n_found.max() == count:
            break
    best_classes = np.flatnonzero(n_found == n_found.max())
    k = int(generator.choice(best_classes))
    return k, draws[np.flatnonzero(suitable[:, k])[:count]]


def normal_certificates(root: Floats, violation: Floats) -> tuple[float, float]:
    """Return bounds on one approximate problem's possibility, from an active-set solution of its dual."""
    multipliers = normal_multipliers(root, violation)
    proposal = NormalProposal(-root.T @ multipliers, multipliers, Status.SOLVED, 0)
    lower, upper = normal_bounds(root, violation, proposal)
    return lower.item(), upper.item()


def value_and_violation(fit: Fit, group: Group, draw: int, coef: Floats) -> tuple[float, float]:
    """Return the relative likelihood at a solver's point, and the logits by which it is infeasible."""
    row_constraints = fit.likelihood.constraints(group.x, group.k, group.log_u[draw])
    matrix, bounds = fit.likelihood.within_domain(*row_constraints)
    violation = (matrix @ coef - bounds).max(initial=0.0)
    return relative_likelihood(fit, coef), float(violation)


def normal_value_and_violation(root: Floats, violation: Floats, w: Floats) -> tuple[float, float]:
    """Return the possibility at a point `w` of an approximate problem, and by how much it is infeasible."""
    return float(np.exp(-w @ w / 2)), float((root @ w + violation).max(initial=0.0))


def relative_likelihood(fit: Fit, coef: Floats) -> float:
    """Return the likelihood at `coef`, divided by that at the fit."""
    return float(np.exp(fit.loss - fit.likelihood.loss_and_gradient(coef)[0]))

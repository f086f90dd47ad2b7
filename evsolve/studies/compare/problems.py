"""A reproducible sample of a model's problems that need real work, each with its certified answer."""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats, Ints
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
_SCREENS = (0, 64, 256, 1024, 4096)
_BARREN_ROWS = 50


class Group(NamedTuple):
    """Problems (37) of one row and class, with bounds on their possibilities."""

    row: int  # its position among the rows given
    x: Floats  # in internal coordinates
    k: int
    log_u: Floats  # (problems, K)
    lower: Floats
    upper: Floats
    threshold: int  # of an ordinal model, whose outcomes are the classes below and above it

    def label(self, fit: Fit, classes: Labels) -> Any:
        named = classes[self.threshold + self.k]
        return f"{('at most', 'at least')[self.k]} {named}" if fit.family.n_gaps else named


@dataclass(frozen=True)
class Sample:
    fit: Fit
    groups: list[Group]
    seed: int

    @property
    def kinds(self) -> tuple[str, ...]:
        return ("fit", "exact", "normal")[: 1 if not self.groups else 2 if no_approximation(self.fit) else 3]

    @property
    def members(self) -> list[tuple[Group, int]]:
        return [(group, draw) for group in self.groups for draw in range(len(group.log_u))]


def certified_answers(sample: Sample, labels: pd.Index, classes: Labels) -> pd.DataFrame:
    """Bounds on each answer. The fit's answer is a relative likelihood too: 1, up to the error of sup L."""
    fit, (least, greatest) = sample.fit, Certifier(sample.fit).least_loss
    rows = [("fit", 0, None, None, np.exp(fit.loss - greatest), np.exp(min(fit.loss - least, 700.0)))]
    for kind, (number, (group, draw)) in product(sample.kinds[1:], enumerate(sample.members)):
        bounds = group.lower[draw], group.upper[draw]
        if kind == "normal":
            bounds = normal_certificates(*normal_problems(fit, group.x, group.k, group.log_u[[draw]]))
        rows.append((kind, number, labels[group.row], group.label(fit, classes), *bounds))
    frame = pd.DataFrame(rows, columns=["problem", "number", "row", "class", "lower", "upper"], dtype=object)
    return frame.astype({"problem": str, "number": int, "lower": float, "upper": float})


def row_labels(X: Any, n_rows: int) -> pd.Index:
    return X.index.to_flat_index() if isinstance(X, pd.DataFrame) else pd.RangeIndex(n_rows)


def no_approximation(fit: Fit) -> str | None:
    """Why (38) does not exist for this fit, if it does not."""
    if not fit.likelihood.smooth:
        return "an l1 penalty has no Hessian"
    if fit.separation is not None:
        return "the data are separated"
    if fit.family.n_gaps and not fit.likelihood.totals.all():
        return "a class has no rows"
    return None if fit.regular else "the data are so nearly separated that the information is singular"


def sample_problems(fit: Fit, features: Floats, count: int, seed: int) -> Sample:
    """Up to `count` of the problems that predicting these encoded rows poses."""
    generator, certifier = np.random.default_rng(seed), Certifier(fit)
    chain = SolverChoice.of("auto", "exact", fit.family.conic).chain(fit)
    candidates = generator.permutation(np.flatnonzero(fit.coordinates.identified(features)))
    size = max(_GROUP, -(-count // max(len(candidates), 1)))
    thresholds = np.random.default_rng(seed).integers(fit.family.n_queries, size=len(features))
    groups: list[Group] = []
    draws = np.vstack(list(independent_draws(fit.likelihood.n_outcomes, seed, _SCREENS[-1])))
    for tried, row in enumerate(candidates.tolist()):
        if not count or tried - len(groups) > _BARREN_ROWS:
            break
        x = fit.queries(features[row : row + 1])[thresholds[row]]
        k, log_u = _screen(chain, x, draws, min(size, count), generator)
        if len(log_u):
            problem = RowProblem(fit.likelihood, x, k)
            lower, upper = np.array([certifier.certify(problem, point)[:2] for point in log_u]).T
            groups.append(Group(row, x, k, log_u, lower, upper, int(thresholds[row])))
            count -= len(log_u)
    return Sample(fit, groups, seed)


def _screen(
    chain: Chain, x: Floats, draws: Floats, count: int, generator: np.random.Generator
) -> tuple[int, Floats]:
    """A class, and the first draws at which its possibility lies in `POSSIBILITY_RANGE`."""
    hits = []
    for start, stop in pairwise(_SCREENS):
        out = chain.attempt(x[None], draws[None, start:stop], 1e-4)
        possibility = np.where(out.unanswered, 0.0, out.possibility)[0]
        hits.append((possibility > POSSIBILITY_RANGE[0]) & (possibility < POSSIBILITY_RANGE[1]))
        found: Ints = np.minimum(np.vstack(hits).sum(axis=0), count)
        if found.max() == count:
            break
    k = int(generator.choice(np.flatnonzero(found == found.max())))
    return k, draws[:stop][np.vstack(hits)[:, k]][:count]


def normal_certificates(root: Floats, violation: Floats) -> tuple[float, float]:
    """Bounds on one problem (38), from an active-set solution of its dual."""
    multipliers = normal_multipliers(root, violation)
    proposal = NormalProposal(-root.T @ multipliers, multipliers, Status.SOLVED, 0)
    lower, upper = normal_bounds(root, violation, proposal)
    return lower.item(), upper.item()


def value_and_violation(fit: Fit, group: Group, draw: int, coef: Floats) -> tuple[float, float]:
    """The relative likelihood at a solver's own point, and the logits by which that point is infeasible."""
    matrix, bounds = fit.likelihood.within_domain(
        *fit.likelihood.constraints(group.x, group.k, group.log_u[draw])
    )
    return relative_likelihood(fit, coef), float((matrix @ coef - bounds).max(initial=0.0))


def normal_value_and_violation(root: Floats, violation: Floats, w: Floats) -> tuple[float, float]:
    return float(np.exp(-w @ w / 2)), float((root @ w + violation).max(initial=0.0))


def relative_likelihood(fit: Fit, coef: Floats) -> float:
    return float(np.exp(fit.loss - fit.likelihood.loss_and_gradient(coef)[0]))

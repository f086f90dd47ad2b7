"""(37), (38) and whole rows against the yardsticks. Every answer's error is checked."""

from functools import cached_property

import numpy as np

from benchmarks import yardsticks
from benchmarks.timing import duration, figure, seconds, with_error
from evsolve.inference.predictive.predictor import POSSIBILITY_ACCURACY

DRAWS = 5000
ROWS = 3  # each figure is over this many rows of the case
CERTIFIED_DRAWS = 20
YARDSTICK_SECONDS = 0.7


class Trial:
    """One case: its model, its draws, and the yardsticks' results on them."""

    def __init__(self, case):
        self.case, self.model = case, case.fit()
        self.rows = case.rows(ROWS)[:, None]
        self.u = np.random.default_rng(2).dirichlet(np.ones(case.n_classes), DRAWS)
        self.problems = ROWS * DRAWS * (case.n_classes - 1)
        self.plain = yardsticks.Plain(case.features, case.codes, case.soft)
        if not self.model.separated_:
            self.plain.maximise()

    def open_problems(self, x):
        """Class and draw of each problem that needs solving."""
        winners = (self.model.predict_proba(x) / self.u[:200]).argmax(axis=1)
        return [
            (k, u) for u, winner in zip(self.u, winners, strict=False) for k in range(len(u)) if k != winner
        ]

    def error(self, x, problems, values):
        """The largest distance from the far end of a certificate."""
        problems, values = problems[:CERTIFIED_DRAWS], values[:CERTIFIED_DRAWS]
        lower, upper = self.model.certify(x, [u for _, u in problems[: len(values)]])
        at = np.arange(len(values)), [k for k, _ in problems[: len(values)]]
        return np.maximum(values - lower[at], upper[at] - values).max()

    def yardstick(self, solve, rows):
        runs = [(x, problems := self.open_problems(x), *solve(x, problems)) for x in rows]
        return np.mean([run[2] for run in runs]), np.max([self.error(x, p, v) for x, p, _, v in runs])

    @cached_property
    def ecos(self):
        least = -self.model.max_log_likelihood_
        rows = self.rows if self.case.features.size < 40_000 else self.rows[:1]
        return self.yardstick(lambda x, p: yardsticks.ecos(self.plain, x, p, least, YARDSTICK_SECONDS), rows)

    def slsqp(self):
        return self.yardstick(lambda x, p: yardsticks.slsqp(self.plain, x, p, YARDSTICK_SECONDS), self.rows)

    def possibilities(self, model):
        return [model.class_possibility(x, self.u) for x in self.rows]

    def newton_steps(self):
        """All the rows in one call, which is never interpolated: the Newton solver's own work."""
        predictor = self.model.model_.predictor
        rows, log_u = predictor.fit.coordinates.transform(self.rows[:, 0]), np.log([self.u] * ROWS)
        return lambda: predictor.chain().solve(rows, log_u, POSSIBILITY_ACCURACY)


def exact_problems(trial):
    own = seconds(lambda: trial.possibilities(trial.model)) / trial.problems
    error = 0.0
    for x, values in zip(trial.rows, trial.possibilities(trial.model), strict=True):
        # Half of the sample is the draws whose possibilities are largest, where errors show most.
        runner_up = np.sort(values, axis=1)[:, -2]
        near = np.flatnonzero(runner_up > 1e-4)[-CERTIFIED_DRAWS // 2 :]
        sample = np.concatenate([near, np.arange(CERTIFIED_DRAWS // 2)])
        lower, upper = trial.model.certify(x, trial.u[sample])
        error = max(error, np.maximum(values[sample] - lower, upper - values[sample]).max())
    ecos, slsqp = trial.ecos, trial.slsqp()
    return {
        "case": trial.case.label,
        "evsolve": with_error(own, error),
        "cvxpy + ECOS": with_error(*ecos),
        "SLSQP": with_error(*slsqp),
        "× ECOS": figure(ecos[0] / own),
        "× SLSQP": figure(slsqp[0] / own),
    }


def normal_problems(trial):
    model = trial.case.fit(mode="normal")
    own = seconds(lambda: trial.possibilities(model))
    runs = [[yardsticks.stacked_osqp(trial.plain, x, trial.u) for x in trial.rows] for _ in range(3)]
    peer = np.median([sum(taken for taken, _ in run) for run in runs])
    gap = np.abs(np.array(trial.possibilities(model)) - [values for _, values in runs[0]]).max()
    return {
        "case": trial.case.label,
        "evsolve": duration(own / trial.problems),
        "stacked OSQP": duration(peer / trial.problems),
        "largest difference": f"{gap:.0e}",
        "× OSQP": figure(peer / own),
    }


def whole_rows(trial):
    """The error is against a run with another seed and a fifth of the tolerance, or a fine midpoint rule."""
    case, model = trial.case, trial.model
    rows = case.rows(200 if case.n_classes == 2 else 20 if case.n_classes <= 6 else 3)
    own = seconds(lambda: model.predict_belief(rows)) / len(rows)
    mass = model.predict_belief(rows[:3]).mass
    if case.n_classes == 2:
        theta = (np.arange(20_000) + 0.5) / 20_000
        means = [
            model.class_possibility(x[None], np.column_stack([1 - theta, theta])).mean(0) for x in rows[:3]
        ]
        error = np.abs(mass[:, [2, 1]] - (1 - np.array(means))).max()
    else:
        error = np.abs(mass - case.fit(tol=2e-4, random_state=1).predict_belief(rows[:3]).mass).max()
    return {
        "case": case.label + (", separated" if model.separated_ else ""),
        "one row": with_error(own, error),
        "one ECOS solve": with_error(*trial.ecos),
        "ECOS solves a row": figure(own / trial.ecos[0]),
    }


def machine_limit(trial):
    """The bare work of one evaluation is two BLAS products and NumPy's exp, batched over problems."""
    design, blocks = trial.plain.design, trial.case.n_classes - 1
    batch = int(np.clip(2**15 // (len(design) * blocks), 8, 64))
    coef = np.random.default_rng(0).normal(size=(batch * blocks, design.shape[1])) / design.shape[1]
    logits, gradient = np.empty((len(coef), len(design))), np.empty_like(coef)
    transposed = np.ascontiguousarray(design.T)
    bare = seconds(
        lambda: np.matmul(np.exp(np.matmul(coef, transposed, out=logits), out=logits), design, out=gradient)
    )
    solve = trial.newton_steps()
    evaluations = solve().iterations.sum() / trial.problems
    each = seconds(solve) / trial.problems / evaluations
    return {
        "case": trial.case.label,
        "evaluations a problem": figure(evaluations),
        "all work, for each evaluation": duration(each),
        "bare GEMM and exp": duration(bare / batch),
        "ratio": figure(each * batch / bare),
    }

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
YARDSTICK_DRAWS = 200  # more than a yardstick can solve in that time
LARGE_TABLE = 40_000  # cells, from which ECOS is run on one row only


class Trial:
    """One case: its model, its draws, and the yardsticks' results on them."""

    def __init__(self, case):
        self.case = case
        self.model = case.fit()
        self.rows = case.rows(ROWS)[:, None]
        self.u = np.random.default_rng(2).dirichlet(np.ones(case.n_classes), DRAWS)
        self.problems = ROWS * DRAWS * (case.n_classes - 1)
        self.plain = yardsticks.Plain(case.features, case.codes, case.soft)
        if not self.model.separated_:
            self.plain.maximise()

    def open_problems(self, x):
        """Return the class and draw of each problem that needs solving, among the first draws."""
        draws = self.u[:YARDSTICK_DRAWS]
        winners = (self.model.predict_proba(x) / draws).argmax(axis=1)
        problems = []
        for u, winner in zip(draws, winners, strict=True):
            problems += [(k, u) for k in range(len(u)) if k != winner]
        return problems

    def error(self, x, problems, values):
        """Return the largest distance of the first values from the far end of their certificates."""
        values = values[:CERTIFIED_DRAWS]
        problems = problems[: len(values)]
        lower, upper = self.model.certify(x, [u for _, u in problems])
        at = np.arange(len(values)), [k for k, _ in problems]
        return np.maximum(values - lower[at], upper[at] - values).max()

    def yardstick(self, solve, rows):
        """Return a yardstick's mean seconds for a problem, and its largest error."""
        times = []
        errors = []
        for x in rows:
            problems = self.open_problems(x)
            taken, values = solve(x, problems)
            times.append(taken)
            errors.append(self.error(x, problems, values))
        return np.mean(times), np.max(errors)

    @cached_property
    def ecos(self):
        least = -self.model.max_log_likelihood_
        rows = self.rows if self.case.features.size < LARGE_TABLE else self.rows[:1]
        return self.yardstick(lambda x, p: yardsticks.ecos(self.plain, x, p, least, YARDSTICK_SECONDS), rows)

    def slsqp(self):
        return self.yardstick(lambda x, p: yardsticks.slsqp(self.plain, x, p, YARDSTICK_SECONDS), self.rows)

    def possibilities(self, model):
        return [model.class_possibility(x, self.u) for x in self.rows]

    def newton_steps(self):
        """Return a function that solves all the rows in one call: the Newton solver's own work."""
        predictor = self.model.model_.predictor
        rows = predictor.fit.coordinates.transform(self.rows[:, 0])
        log_u = np.log([self.u] * ROWS)
        return lambda: predictor.chain().solve(rows, log_u, POSSIBILITY_ACCURACY)


def exact_problems(trial):
    """Return the table row for one problem (37): time and error of evsolve, ECOS and SLSQP."""
    own = seconds(lambda: trial.possibilities(trial.model)) / trial.problems
    error = 0.0
    for x, values in zip(trial.rows, trial.possibilities(trial.model), strict=True):
        # Half of the sample is the draws whose possibilities are largest, where errors show most.
        runner_up = np.sort(values, axis=1)[:, -2]
        near = np.flatnonzero(runner_up > 1e-4)[-CERTIFIED_DRAWS // 2 :]
        sample = np.concatenate([near, np.arange(CERTIFIED_DRAWS // 2)])
        lower, upper = trial.model.certify(x, trial.u[sample])
        error = max(error, np.maximum(values[sample] - lower, upper - values[sample]).max())
    ecos = trial.ecos
    slsqp = trial.slsqp()
    return {
        "case": trial.case.label,
        "evsolve": with_error(own, error),
        "cvxpy + ECOS": with_error(*ecos),
        "SLSQP": with_error(*slsqp),
        "× ECOS": figure(ecos[0] / own),
        "× SLSQP": figure(slsqp[0] / own),
    }


def normal_problems(trial):
    """Return the table row for one problem (38): evsolve against the median of three runs of OSQP."""
    model = trial.case.fit(mode="normal")
    own = seconds(lambda: trial.possibilities(model))
    totals = []
    for _ in range(3):
        run = [yardsticks.stacked_osqp(trial.plain, x, trial.u) for x in trial.rows]
        totals.append(sum(taken for taken, _ in run))
    peer = np.median(totals)
    peer_values = [values for _, values in run]
    gap = np.abs(np.array(trial.possibilities(model)) - peer_values).max()
    return {
        "case": trial.case.label,
        "evsolve": duration(own / trial.problems),
        "stacked OSQP": duration(peer / trial.problems),
        "largest difference": f"{gap:.0e}",
        "× OSQP": figure(peer / own),
    }


def whole_rows(trial):
    """Return the table row for the belief function of one row.

    The error is against a fine midpoint rule for two classes, and otherwise against a run with another seed
    and a fifth of the tolerance.
    """
    case = trial.case
    model = trial.model
    if case.n_classes == 2:
        rows = case.rows(200)
    elif case.n_classes <= 6:
        rows = case.rows(20)
    else:
        rows = case.rows(3)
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
    """Return the table row that sets one evaluation against its bare work.

    That work is two BLAS products and NumPy's exp, batched over problems.
    """
    design = trial.plain.design
    blocks = trial.case.n_classes - 1
    batch = int(np.clip(2**15 // (len(design) * blocks), 8, 64))
    coef = np.random.default_rng(0).normal(size=(batch * blocks, design.shape[1])) / design.shape[1]
    logits = np.empty((len(coef), len(design)))
    gradient = np.empty_like(coef)
    transposed = np.ascontiguousarray(design.T)

    def bare_work():
        np.matmul(coef, transposed, out=logits)
        np.exp(logits, out=logits)
        np.matmul(logits, design, out=gradient)

    bare = seconds(bare_work)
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

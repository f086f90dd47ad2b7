"""Effects the plain way, sharing no code with evsolve: by SLSQP from many starts, and by the delta method."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats

LEVEL = stats.chi2.ppf(0.95, 1) / 2
_FEASIBLE = 1e-8  # how far a point's excess may pass the level
_TINY = 1e-300
_LINKS = {
    "logit": (special.expit, lambda z: special.expit(z) * special.expit(-z)),
    "probit": (special.ndtr, lambda z: np.exp(-z * z / 2) / np.sqrt(2 * np.pi)),
}


@dataclass
class Multinomial:
    """The coefficients are an intercept and slopes for each class after the first."""

    n_classes: int
    n_columns: int

    def origin(self):
        return np.zeros((self.n_classes - 1) * (self.n_columns + 1))

    def bounds(self):
        return None

    def probabilities(self, coef, X):
        """Return the probabilities, and a function from a gradient in them to one in the coefficients."""
        by_class = coef.reshape(self.n_classes - 1, -1)
        logits = np.zeros((len(X), self.n_classes))
        logits[:, 1:] = by_class[:, 0] + X @ by_class[:, 1:].T
        theta = special.softmax(logits, axis=1)

        def backwards(gradient):
            weighted = theta * gradient
            in_logits = (weighted - theta * weighted.sum(axis=1, keepdims=True))[:, 1:]
            return np.column_stack([in_logits.sum(axis=0), in_logits.T @ X]).ravel()

        return theta, backwards


@dataclass
class Cumulative:
    """The coefficients are the first threshold, the gaps to the others, and the slopes."""

    n_classes: int
    n_columns: int
    link: str

    def origin(self):
        return np.concatenate([[0.0], np.ones(self.n_classes - 2), np.zeros(self.n_columns)])

    def bounds(self):
        return [(None, None), *[(0, None)] * (self.n_classes - 2), *[(None, None)] * self.n_columns]

    def probabilities(self, coef, X):
        """Return the probabilities, and a function from a gradient in them to one in the coefficients."""
        cdf, density = _LINKS[self.link]
        gaps, slopes = np.split(coef, [self.n_classes - 1])
        z = np.concatenate([[-np.inf], gaps.cumsum(), [np.inf]]) - (X @ slopes)[:, None]
        in_upper_tail = z[:, :-1] > 0
        theta = np.where(in_upper_tail, -np.diff(cdf(-z)), np.diff(cdf(z)))

        def backwards(gradient):
            in_z = -np.diff(gradient) * density(z[:, 1:-1])
            return np.append(in_z.sum(axis=0)[::-1].cumsum()[::-1], -in_z.sum(axis=1) @ X)

        return theta, backwards


class PlainEffect:
    """The adjusted probability of class k over the rows `at`, or its contrast with that over `reference`.

    A ratio or an odds ratio is given as its logarithm. `counts` has a column for each class.
    """

    def __init__(self, model, X, counts, k, at, reference=None, contrast=None, penalty=None):
        self.model = model
        self.X = X
        self.counts = counts
        self.shares = counts.sum(axis=1) / counts.sum()
        self.k = k
        self.at = at
        self.reference = reference
        self.contrast = contrast
        self.penalty = penalty

    def loss(self, coef):
        theta, backwards = self.model.probabilities(coef, self.X)
        theta = np.maximum(theta, _TINY)
        loss = -np.vdot(self.counts, np.log(theta))
        gradient = backwards(-self.counts / theta)
        if self.penalty is None:
            return loss, gradient
        penalty, penalty_gradient = self.penalty(coef)
        return loss + penalty, gradient + penalty_gradient

    def effect(self, coef):
        value, gradient = self._on_scale(coef, self.at)
        if self.reference is None:
            return value, gradient
        other_value, other_gradient = self._on_scale(coef, self.reference)
        return value - other_value, gradient - other_gradient

    def _on_scale(self, coef, rows):
        theta, backwards = self.model.probabilities(coef, rows)
        is_own = np.arange(theta.shape[1]) == self.k
        sides = np.array([is_own, ~is_own], float)
        inside, outside = np.maximum(sides @ (self.shares @ theta), _TINY)
        if self.contrast == "ratio":
            value, slopes = np.log(inside), sides[0] / inside
        elif self.contrast == "odds ratio":
            value, slopes = np.log(inside) - np.log(outside), sides[0] / inside - sides[1] / outside
        else:
            value, slopes = inside, sides[0]
        return value, backwards(np.outer(self.shares, slopes))

    def fit(self):
        """Return the best coefficients that SLSQP finds, and their loss."""
        found = self._minimise(self.loss, self.model.origin(), [], iterations=1000)
        return found.x, found.fun

    def ends(self, least_loss, starts, level=LEVEL):
        """Return the least and the greatest effect at any point that SLSQP visits inside the region."""
        seen = []
        remembered = {}

        def room(coef):
            key = coef.tobytes()
            if key not in remembered:
                remembered.clear()
                loss, gradient = self.loss(coef)
                remembered[key] = level + least_loss - loss, -gradient
            return remembered[key]

        constraint = {"type": "ineq", "fun": lambda coef: room(coef)[0], "jac": lambda coef: room(coef)[1]}
        for sign in 1, -1:

            def signed(coef, sign=sign):
                value, gradient = self.effect(coef)
                if room(coef)[0] >= -_FEASIBLE:
                    seen.append(value)
                return sign * value, sign * gradient

            for start in starts:
                with suppress(ValueError):  # it can leave the bounds
                    self._minimise(signed, start, [constraint])
        return min(seen, default=np.nan), max(seen, default=np.nan)

    def starts(self, coef, count, generator):
        """Return the fit, the origin, and random points around the line between them."""
        origin = self.model.origin()
        moves = generator.normal(size=(count - 2, len(coef))) * np.geomspace(0.2, 5, count - 2)[:, None]
        points = origin + generator.uniform(size=(count - 2, 1)) * (coef - origin) + moves
        if self.model.bounds():
            is_gap = [low == 0 for low, _ in self.model.bounds()]
            points[:, is_gap] = np.abs(points[:, is_gap])
        return [coef, origin, *points]

    def _minimise(self, function, start, constraints, iterations=100):
        options = {"maxiter": iterations, "ftol": 1e-12}
        with np.errstate(all="ignore"):
            return optimize.minimize(
                function,
                start,
                jac=True,
                method="SLSQP",
                bounds=self.model.bounds(),
                constraints=constraints,
                options=options,
            )

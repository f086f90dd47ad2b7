"""Possibility priors on the coefficients: (22), its Laplace counterpart, and a Gaussian fuzzy vector."""

from dataclasses import dataclass

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.belief import GaussianFuzzyVector
from evsolve.belief.precision import spectrum_of
from evsolve.errors import InputError
from evsolve.model.coordinates import Coordinates


@dataclass(frozen=True)
class Prior:
    """Penalties in the user's units. They spare the intercepts and favour no class.

    `gaussian` is on the paper's β: for each class after the first, its intercept and then its slopes.
    """

    l2: float = 0.0
    l1: float = 0.0
    gaussian: GaussianFuzzyVector | None = None

    def __bool__(self) -> bool:
        return bool(self.l2 or self.l1 or self.gaussian is not None)

    def blocks(self, n_classes: int) -> int:
        """How many classes carry coefficients. Under l1 all do, since its centre has no closed form."""
        return n_classes if self.l1 and n_classes > 2 else n_classes - 1

    def functionals(self, n_classes: int, n_features: int) -> Floats:
        """(terms, features + 1): the combinations of a class's coefficients that quadratic terms hold."""
        rows = [np.empty((0, n_features + 1))]
        if self.l2:
            rows.append(np.sqrt(self.l2) * np.eye(n_features + 1)[1:])
        if self.gaussian is not None:
            rows.append(self._gaussian_terms(n_classes, n_features)[0].reshape(-1, n_features + 1))
        return np.concatenate(rows)

    def quadratic_terms(self, n_classes: int, coordinates: Coordinates) -> tuple[Floats, Floats]:
        """`root` and `shift` of the penalty |root @ coef - shift|^2 / 2 in internal coordinates."""
        blocks = self.blocks(n_classes)
        roots, shifts = [np.empty((0, blocks * coordinates.rank))], [np.empty(0)]
        if self.l2:
            contrasts: np.ndarray = np.eye(blocks)
            if 2 < n_classes == blocks + 1:  # the best shift common to all classes centres their slopes
                contrasts = np.linalg.cholesky(contrasts - 1 / n_classes).T
            roots.append(np.sqrt(self.l2) * np.kron(contrasts, coordinates.to_user[1:]))
            shifts.append(np.zeros(len(roots[-1])))
        if self.gaussian is not None:
            root, shift = self._gaussian_terms(n_classes, len(coordinates.scale))
            differences = against_class(n_classes, 0)[:, n_classes - blocks :]
            roots.append(root @ np.kron(differences, coordinates.to_user))
            shifts.append(shift)
        return np.concatenate(roots), np.concatenate(shifts)

    def l1_weights(self, n_classes: int, coordinates: Coordinates) -> Floats:
        """The multiplier of each internal coefficient's absolute value."""
        weights = np.zeros((self.blocks(n_classes), coordinates.rank))
        if self.l1:
            weights[:, 1:] = self.l1 / coordinates.scale
        return weights.ravel()

    def _gaussian_terms(self, n_classes: int, n_features: int) -> tuple[Floats, Floats]:
        assert self.gaussian is not None
        mode, precision = np.atleast_1d(self.gaussian.mode), np.atleast_2d(self.gaussian.precision)
        expected = (n_classes - 1) * (n_features + 1)
        if len(mode) != expected:
            raise InputError(
                f"The prior has {len(mode)} coordinates but the model has {expected}: an intercept and "
                f"{n_features} slopes for each class after the first."
            )
        root = spectrum_of(precision).root.T
        return root, root @ mode


def against_class(n_classes: int, k: int) -> Floats:
    """(K - 1, K): maps a value for each class to the other classes' differences from class k."""
    identity = np.eye(n_classes)
    return (identity - identity[k])[identity[k] == 0]

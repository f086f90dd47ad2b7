"""scikit-learn's positive definite kernels, each in two steps, so that many widths can share the first."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform

from evsolve._util.arrays import Floats
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.tables.matrices import Matrix, dense, row_squares
from evsolve.tables.span.scaling import Scaling

_DEGREE = 3  # of the polynomial kernel, as in scikit-learn
_NEAR = 1e-3  # a squared distance, as a share of the squared lengths


class Kernel(ABC):
    """An inner product between rows. The rows that its methods take are results of `Scaling.apply`."""

    has_gamma = True
    takes_negatives = True
    ignores_origin = False  # whether the model stays the same when a constant is added to a column

    @abstractmethod
    def compare(self, scaling: Scaling, rows: Matrix, others: Matrix) -> Floats:
        """Return the distances or products (rows, others) on which the kernel depends."""

    def compare_with_itself(self, scaling: Scaling, rows: Matrix) -> Floats:
        """Return what `compare` gives for each row and itself."""
        return scaling.squares(rows)

    def values(self, compared: Floats, gamma: float | None) -> Floats:
        """Return the kernel's values, given the result of `compare`."""
        return compared

    def typical_size(self, compared: Floats, shares: Floats) -> float:
        """Return the size of the training rows' comparisons. Useful values of gamma are near its inverse."""
        return float(shares @ compared.diagonal())


class Linear(Kernel):
    """x · y"""

    has_gamma = False
    ignores_origin = True

    def compare(self, scaling: Scaling, rows: Matrix, others: Matrix) -> Floats:
        return scaling.products(rows, others)


class Polynomial(Kernel):
    """(γ x · y + 1)³"""

    def compare(self, scaling: Scaling, rows: Matrix, others: Matrix) -> Floats:
        return scaling.products(rows, others)

    def values(self, compared: Floats, gamma: float | None) -> Floats:
        assert gamma is not None
        with np.errstate(over="ignore"):  # the span refuses infinite values
            return (gamma * compared + 1) ** _DEGREE


class Cosine(Kernel):
    """x · y / (|x| |y|), and 0 for a row of zeros."""

    has_gamma = False

    def compare(self, scaling: Scaling, rows: Matrix, others: Matrix) -> Floats:
        lengths = np.outer(np.sqrt(scaling.squares(rows)), np.sqrt(scaling.squares(others)))
        products = scaling.products(rows, others)
        return np.divide(products, lengths, out=np.zeros_like(products), where=lengths > 0)

    def compare_with_itself(self, scaling: Scaling, rows: Matrix) -> Floats:
        return np.where(scaling.squares(rows) > 0, 1.0, 0.0)


class OfDistance(Kernel):
    """exp(-γ d(x, y)), for some measure d of distance."""

    def compare_with_itself(self, scaling: Scaling, rows: Matrix) -> Floats:
        return np.zeros(rows.shape[0])

    def values(self, compared: Floats, gamma: float | None) -> Floats:
        assert gamma is not None
        return np.exp(-gamma * compared)

    def typical_size(self, compared: Floats, shares: Floats) -> float:
        """Return the geometric mean of the positive distances, which a few far rows hardly move."""
        apart = compared > 0
        share_apart = shares @ apart @ shares
        if not share_apart:
            return 0.0
        logarithms = np.log(compared, out=np.zeros_like(compared), where=apart)
        return float(np.exp(shares @ logarithms @ shares / share_apart))


class Gaussian(OfDistance):
    """d is the squared Euclidean distance."""

    ignores_origin = True

    def compare(self, scaling: Scaling, rows: Matrix, others: Matrix) -> Floats:
        if not scaling.is_sparse:
            return _distances(rows, others, "sqeuclidean")
        lengths = scaling.squares(rows)[:, None] + scaling.squares(others)
        distances = lengths - 2 * scaling.products(rows, others)
        # The formula loses the digits of a distance that is small beside the rows' lengths.
        near, near_others = np.nonzero(distances < _NEAR * lengths)
        differences = rows[near] - others[near_others]
        distances[near, near_others] = row_squares(differences)
        return distances


class Laplacian(OfDistance):
    """d is the sum of the absolute differences."""

    ignores_origin = True

    def compare(self, scaling: Scaling, rows: Matrix, others: Matrix) -> Floats:
        if not scaling.is_sparse:
            return _distances(rows, others, "cityblock")
        from sklearn.metrics.pairwise import manhattan_distances

        return manhattan_distances(rows, others)


class ChiSquared(OfDistance):
    """d is the sum of (x - y)² / (x + y), for counts or shares."""

    takes_negatives = False

    def compare(self, scaling: Scaling, rows: Matrix, others: Matrix) -> Floats:
        from sklearn.metrics.pairwise import additive_chi2_kernel

        if rows.min() < 0 or scaling.remainder.any():
            raise InputError(
                message(
                    "The kernel 'chi2' takes no negative values, such as standardising makes; "
                    "give it counts or shares, with {}.",
                    option("standardize", False),
                )
            )
        return -additive_chi2_kernel(dense(rows), dense(others))


def _distances(rows: Floats, others: Floats, metric: str) -> Floats:
    """Return the distances (rows, others). Among the rows themselves, each pair is computed once."""
    if rows is others:
        return squareform(pdist(rows, metric))
    return cdist(rows, others, metric)


KERNELS: dict[str, Kernel] = {
    "rbf": Gaussian(),
    "laplacian": Laplacian(),
    "poly": Polynomial(),
    "polynomial": Polynomial(),
    "cosine": Cosine(),
    "chi2": ChiSquared(),
    "linear": Linear(),
}
INDEFINITE_KERNELS = ("sigmoid", "additive_chi2")  # scikit-learn's others

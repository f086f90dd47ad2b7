"""The quadratic program (38)."""

import cvxpy as cp


class NormalProgram:
    """The normal approximation (38) for a stack of draws of one class k.

    The logits of the other classes against k are z = ẑ + root @ w, where root @ root.T is U I⁻¹ U', so that
    (38a) is |w|². `violation` holds ẑ_l - ln(u_l / u_k), a column a draw.
    """

    def __init__(self, n_classes: int, draws: int) -> None:
        self.w = cp.Variable((n_classes - 1, draws))
        self.root = cp.Parameter((n_classes - 1, n_classes - 1))
        self.violation = cp.Parameter((n_classes - 1, draws))
        self.constraint = self.root @ self.w + self.violation <= 0
        self.problem = cp.Problem(cp.Minimize(cp.sum_squares(self.w) / 2), [self.constraint])

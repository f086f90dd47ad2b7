"""The cvxpy statement of each problem."""

"""Other people's solvers, and the checks of their answers."""

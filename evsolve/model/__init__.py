"""The likelihood, its priors and the problems posed on it."""

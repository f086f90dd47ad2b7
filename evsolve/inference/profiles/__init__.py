"""Possibility distributions of coefficients and probabilities."""

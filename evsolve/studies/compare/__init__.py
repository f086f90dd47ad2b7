"""Solvers timed on the same problems."""

"""Solvers of the problems, behind one interface."""

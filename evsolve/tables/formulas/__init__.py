"""Formulas, read as R reads them. Nothing in them is run as code."""

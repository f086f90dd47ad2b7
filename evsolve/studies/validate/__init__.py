"""Approximate masses against exact ones."""

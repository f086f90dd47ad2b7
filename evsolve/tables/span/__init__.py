"""Coordinates in the span of the training rows, for wide tables and for kernels."""

"""The jobs of validating an approximation, comparing solvers and running an accuracy study."""

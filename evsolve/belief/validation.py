"""Checks of the masses and standard errors that a user gives."""

import numpy as np
from numpy.typing import ArrayLike

from evsolve._util.arrays import Floats
from evsolve.belief.labels import finite_floats
from evsolve.belief.storage import MassTables, check_full_frame
from evsolve.belief.subsets import subset_sums
from evsolve.errors import InputError

SUM_TOLERANCE = 1e-5  # lets in masses that were printed with six decimals
ROUNDING = 1e-12


def checked_tables(
    n_classes: int, mass: Floats, stderr: ArrayLike | None, belief_stderr: ArrayLike | None
) -> MassTables:
    """Return a user's masses and errors as tables. Errors that are left out are bounded from the others."""
    shape = mass.shape
    mass = _checked_masses(n_classes, mass)
    if stderr is None:
        if belief_stderr is None:
            return MassTables.exact(mass)
        # A mass is a sum of its subsets' beliefs with signs, so their errors at most add up.
        belief_errors = _checked_errors(belief_stderr, "belief_stderr", shape)
        return MassTables(mass, subset_sums(belief_errors), belief_errors)

    mass_errors = _checked_errors(stderr, "stderr", shape)
    if belief_stderr is None:
        # A belief is the sum of its subsets' masses, and also one minus the sum of all the others.
        of_subsets = subset_sums(mass_errors)
        of_other_sets = of_subsets[:, -1:] - of_subsets
        return MassTables(mass, mass_errors, np.minimum(of_subsets, of_other_sets))
    return MassTables(mass, mass_errors, _checked_errors(belief_stderr, "belief_stderr", shape))


def _checked_masses(n_classes: int, mass: Floats) -> Floats:
    """Return the masses with a row axis, after removing what rounding did to their signs and sums."""
    check_full_frame(n_classes)
    n_sets = 1 << n_classes
    if mass.ndim not in (1, 2) or mass.shape[-1] != n_sets:
        raise InputError(
            f"mass needs {n_sets} columns, one for each set of {n_classes} classes, "
            f"but has shape {mass.shape}."
        )
    mass = np.atleast_2d(mass)
    if (mass < -ROUNDING).any():
        raise InputError(f"Masses cannot be negative, but one is {mass.min():.3g}.")
    if (mass[:, 0] > ROUNDING).any():
        raise InputError("The empty set (column 0) must have no mass; normalise the mass function first.")
    mass = np.maximum(mass, 0.0)
    mass[:, 0] = 0.0

    totals = mass.sum(axis=1)
    discrepancy = np.abs(totals - 1)
    wrong_rows = np.flatnonzero(discrepancy > SUM_TOLERANCE)
    if len(wrong_rows):
        row = wrong_rows[0]
        raise InputError(f"Masses must sum to 1, but those of row {row} sum to {totals[row]:.7g}.")
    mass /= np.where(discrepancy > ROUNDING, totals, 1.0)[:, None]
    return mass


def _checked_errors(errors: ArrayLike, name: str, shape: tuple[int, ...]) -> Floats:
    """Return a table of standard errors with a row axis."""
    table = finite_floats(errors, name)
    if table.shape != shape or (table < 0).any():
        raise InputError(f"{name} must have the shape of mass, {shape}, and no negative entry.")
    return np.atleast_2d(table)

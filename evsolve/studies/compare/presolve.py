"""The presolve that conic solvers get on separated data, and the time that they are charged for it."""

from evsolve.studies.compare.clock import Seconds, timed
from evsolve.studies.compare.problems import Group, Sample


def presolve_time(sample: Sample, group: Group | None) -> Seconds | None:
    """Return one problem's share of the time of its presolve, or None if the problem is left whole.

    One presolve serves all the problems of a group. No group means the fit, whose separation is not known.
    """
    fit = sample.fit
    if fit.separation is None:
        return None
    from evsolve.programs.reduction import of_the_fit, under_inequalities

    # The first call of each may import the solver of linear programs, so the second is timed.
    if group is None:
        if of_the_fit(fit.likelihood) is None:
            return None
        _, seconds = timed(of_the_fit, fit.likelihood)
        return seconds
    matrix, _ = fit.likelihood.constraints(group.x, group.k, group.log_u[0])
    if under_inequalities(fit.likelihood, fit.separation, matrix) is None:
        return None
    _, seconds = timed(under_inequalities, fit.likelihood, fit.separation, matrix)
    return seconds.shared(len(group.log_u))

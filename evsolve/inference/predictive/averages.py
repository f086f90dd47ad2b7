"""Which control variate the Monte Carlo averages of some rows get."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.inference.predictive.control import Control
from evsolve.inference.predictive.monte_carlo import USUAL_DRAWS, Guide, MonteCarlo
from evsolve.inference.predictive.planes import Planes, solve_first
from evsolve.inference.predictive.series import Series
from evsolve.solvers.newton.batched import FullNewton, QuasiNewton

if TYPE_CHECKING:
    from evsolve.inference.predictive.predictor import Predictor

_CUBIC_COST = 200.0  # of an exact draw, against one of that control
_PATIENCE = USUAL_DRAWS, 2 * USUAL_DRAWS, np.inf  # exact draws under each set of planes
_FIRST_STREAM = 5  # of a seed, for the draws under planes; the lower ones have other uses


@dataclass(frozen=True)
class Averages:
    """Those of the rows, in order. Run each before taking the next: they share the solver's warm starts."""

    predictor: "Predictor"
    features: Floats
    centre: Floats
    solved: Counter[str]
    rival: "Predictor | None" = None

    def __iter__(self) -> Iterator[MonteCarlo]:
        predictor, fit = self.predictor, self.predictor.fit
        if predictor.solver.mode == "normal":
            yield self._average(slice(None), None, predictor.seed)
        elif QuasiNewton.suits(fit):
            queries = fit.queries(self.features)
            error = Series.of(fit, queries).error if predictor.expansion else np.inf
            guide = Guide(Control(fit, queries, predictor.expansion), _CUBIC_COST, error=error)
            yield self._average(slice(None), guide, predictor.seed)
        else:
            yield from (self._irregular(slice(at, at + 1)) for at in range(len(self.features)))

    def _irregular(self, row: slice) -> MonteCarlo:
        """An average that proves slow starts again on fresh draws, with the planes that it has made.

        Under l1 the normal control goes first: with the zeros held, it is usually the closer one.
        """
        predictor, chain, fit = self.predictor, self.predictor.chain(), self.predictor.fit
        chain.forget()
        shared = [each for each in chain.solvers if isinstance(each, FullNewton)]
        maker = shared[0] if shared else FullNewton(fit)
        query = fit.queries(self.features[row])
        if not fit.likelihood.smooth and fit.separation is None and fit.covariance.size:
            guide = Guide(Control(fit, query, None), _CUBIC_COST)
            average = self._average(row, guide, predictor.seed, resume=True)
            if average.settles_within(USUAL_DRAWS):
                return average
        solve_first(maker, query, self.centre[row], predictor.averaged_accuracy, predictor.seed)
        for stream, patience in enumerate(_PATIENCE, _FIRST_STREAM):
            planes = Planes(maker)
            guide = Guide(planes, planes.cost_ratio, smooth=False)
            average = self._average(row, guide, (predictor.seed, stream), resume=True)
            if not shared or average.settles_within(patience):
                break
        return average

    def _average(self, rows: slice, guide: Guide | None, seed: Any, resume: bool = False) -> MonteCarlo:
        predictor, features = self.predictor, self.features[rows]
        accuracy, totals = predictor.averaged_accuracy, predictor.plug_in.training.totals
        own = predictor.solver_at(features, self.solved, accuracy, resume)
        other = self.rival.solver_at(features, Counter(), accuracy) if self.rival else None
        return MonteCarlo(own, guide, self.centre[rows], totals, predictor.tol, seed, other)

"""A fit to one training part, which may be made in the span of its rows."""

from typing import NamedTuple

from evsolve._util.arrays import Floats
from evsolve.inference.evidence import Evidence
from evsolve.inference.fitting import fit_model
from evsolve.inference.plug_in import PlugIn
from evsolve.inference.spanning import ready_to_fit
from evsolve.solvers.registry import SolverChoice
from evsolve.tables.matrices import Matrix, dense


class PartFit(NamedTuple):
    """The evidence as it was fitted, with its penalty chosen, and the fit."""

    evidence: Evidence
    plug_in: PlugIn

    @classmethod
    def of(cls, evidence: Evidence, solver: SolverChoice | None = None, moderated: bool = True) -> "PartFit":
        """Fit the evidence. `moderated` names the score by which a penalty is chosen, as for `tuned`."""
        if solver is None:
            solver = SolverChoice.of("auto", "exact", evidence.training.family.conic)
        ready = ready_to_fit(evidence, moderated)
        fit = fit_model(ready.training, ready.prior, solver)
        return cls(ready, PlugIn(fit, ready.training, ready.prior))

    def encode(self, features: Matrix) -> Floats:
        """Return the design's features of some rows in the form that `plug_in` takes."""
        if self.evidence.span is None:
            return dense(features)
        return self.evidence.span.coordinates(features)

    def point(self, features: Matrix) -> Floats:
        """Return the class probabilities at the design's features of some rows."""
        return self.plug_in.point(self.encode(features))

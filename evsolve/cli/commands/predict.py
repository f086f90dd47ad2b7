"""`evsolve predict`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from evsolve._util.cores import all_cores_by_default
from evsolve._util.files import refuse_overwriting
from evsolve.cli.dispersion import Dispersion
from evsolve.cli.groups import with_groups
from evsolve.cli.help import Heading
from evsolve.cli.options import (
    AtLeast,
    AtMost,
    CutOptions,
    ModelOptions,
    OutputOptions,
    TableOptions,
    TrainOrModel,
)
from evsolve.cli.values import asked_runs

EXAMPLES = """
# Predict the training rows; add --at new.csv to predict others
evsolve predict example:wine --target cultivar --features alcohol,malic_acid
# Reject the rows whose chance of an error is above 0.2
evsolve predict example:wine --features alcohol --reject-cost 0.2 -o out.csv
"""


@dataclass(frozen=True)
class DecisionOptions:
    """How a class, or a set of classes, is chosen for each row."""

    rule: Annotated[
        str,
        Heading.DECISIONS.option(
            "NAME",
            "To choose one class: plug-in, pessimistic, optimistic, pignistic or plausibility. "
            "To keep a set of classes: interval-dominance, partial or partial-RULE.",
        ),
    ] = "plug-in"
    reject_cost: Annotated[
        float | None, Heading.DECISIONS.option("NUMBER", "Reject rows whose expected loss is above this.")
    ] = None
    imprecision: Annotated[
        float | None,
        Heading.DECISIONS.option(
            "NUMBER", "For partial, the worth of a pair of classes that holds the true one. Default: 0.8."
        ),
    ] = None
    loss: Annotated[
        Path | None, Heading.DECISIONS.option("FILE", "A table of losses: true class by chosen class.")
    ] = None


@with_groups
@all_cores_by_default()
def predict(
    *,
    train: TrainOrModel,
    table: TableOptions,
    at: Annotated[
        str | None, Heading.DATA.option("FILE", "A table of rows to predict. Default: the training rows.")
    ] = None,
    model: ModelOptions,
    decision: DecisionOptions,
    at_least: AtLeast = None,
    at_most: AtMost = None,
    interval: Annotated[
        bool, Heading.INTERVALS.switch("Add likelihood intervals for the probabilities.", "--interval")
    ] = False,
    cut: CutOptions,
    dispersion: Dispersion = None,
    output: OutputOptions,
) -> None:
    """Give each row's best class, each class's [belief, plausibility] and the mass on no single class.

    Belief is how far the data support a class, and plausibility is how far they leave it possible.
    """
    refuse_overwriting(output.out, train, at, decision.loss)
    from evsolve.cli.deciding import Decider
    from evsolve.cli.queries import Queries
    from evsolve.cli.row_source import model_and_row_source
    from evsolve.cli.streaming import write_predictions

    decider = Decider(decision.rule, decision.reject_cost, decision.imprecision)
    with output.open() as stream:
        fitted, rows = model_and_row_source(train, at, table, model)
        decider = decider.with_losses(decision.loss, fitted.classes, table.encoding, fitted.predictor.on_runs)
        queries = Queries.of(
            fitted, asked_runs(at_least, at_most), interval, cut.level, cut.possibility, dispersion
        )
        write_predictions(fitted, rows, decider, queries, output.kind, stream)

"""`evsolve predict`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from evsolve._util.files import refuse_overwriting
from evsolve.cli.options import ModelOptions, OutputOptions, TableOptions, TrainOrModel, with_groups


@dataclass(frozen=True)
class DecisionOptions:
    rule: Annotated[
        str, Option(help="plug-in, pessimistic, optimistic, pignistic, plausibility or interval-dominance.")
    ] = "plug-in"
    reject_cost: Annotated[float | None, Option(help="Reject rows whose expected loss is above this.")] = None
    loss: Annotated[Path | None, Option(help="A table of losses: true class by chosen class.")] = None


@with_groups
def predict(
    train: TrainOrModel,
    table: TableOptions,
    model: ModelOptions,
    decision: DecisionOptions,
    output: OutputOptions,
    at: Annotated[str | None, Option(help="A table of rows to predict. Default: the training rows.")] = None,
) -> None:
    """Give each row's best class, each class's [belief, plausibility] and the ignorance."""
    refuse_overwriting(output.out, train, at, decision.loss)
    from evsolve.cli.deciding import Decider
    from evsolve.cli.streaming import prepare, write_predictions

    decider = Decider(decision.rule, decision.reject_cost)
    with output.open() as stream:
        fitted, rows = prepare(train, at, table, model)
        decider = decider.with_losses(decision.loss, fitted.classes, table.encoding)
        write_predictions(fitted, rows, decider, output.kind, stream)

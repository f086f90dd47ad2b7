"""`evsolve predict`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from evsolve._util.files import refuse_overwriting
from evsolve.cli.options import (
    CutOptions,
    ModelOptions,
    OutputOptions,
    TableOptions,
    TrainOrModel,
    with_groups,
)


@dataclass(frozen=True)
class DecisionOptions:
    rule: Annotated[
        str,
        Option(
            help="plug-in, pessimistic, optimistic, pignistic, plausibility; "
            "or for sets interval-dominance, partial or partial-RULE."
        ),
    ] = "plug-in"
    reject_cost: Annotated[float | None, Option(help="Reject rows whose expected loss is above this.")] = None
    imprecision: Annotated[
        float | None, Option(help="For partial, the worth of a right pair. Default: 0.8.")
    ] = None
    loss: Annotated[Path | None, Option(help="A table of losses: true class by chosen class.")] = None


@dataclass(frozen=True)
class QueryOptions:
    interval: Annotated[
        bool, Option("--interval", help="Add likelihood intervals for the probabilities.")
    ] = False
    at_least: Annotated[list[str] | None, Option(help="Ask about this class or a higher one.")] = None
    at_most: Annotated[list[str] | None, Option(help="Ask about this class or a lower one.")] = None


@with_groups
def predict(
    train: TrainOrModel,
    table: TableOptions,
    model: ModelOptions,
    decision: DecisionOptions,
    query: QueryOptions,
    cut: CutOptions,
    output: OutputOptions,
    at: Annotated[str | None, Option(help="A table of rows to predict. Default: the training rows.")] = None,
) -> None:
    """Give each row's best class, each class's [belief, plausibility] and the mass on no single class."""
    refuse_overwriting(output.out, train, at, decision.loss)
    from evsolve.cli.deciding import Decider
    from evsolve.cli.queries import Queries
    from evsolve.cli.streaming import prepare, write_predictions

    decider = Decider(decision.rule, decision.reject_cost, decision.imprecision)
    with output.open() as stream:
        fitted, rows = prepare(train, at, table, model)
        decider = decider.with_losses(decision.loss, fitted.classes, table.encoding, fitted.predictor.on_runs)
        queries = Queries.of(fitted, **vars(query), **vars(cut))
        write_predictions(fitted, rows, decider, queries, output.kind, stream)

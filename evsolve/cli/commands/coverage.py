"""`evsolve coverage`."""

from pathlib import Path
from textwrap import fill
from typing import Annotated, Any

from typer import Option

from evsolve._util.text import printable
from evsolve.cli.commands.study import whole_number
from evsolve.cli.commands.validate import JobOptions
from evsolve.cli.models import fitted_model
from evsolve.cli.options import CutOptions, ModelOptions, TableOptions, TrainOrModel, names, with_groups
from evsolve.cli.output.terminal import note, print_json, print_table, share_done


@with_groups
def coverage(
    train: TrainOrModel,
    table: TableOptions,
    model: ModelOptions,
    job: JobOptions,
    cut: CutOptions,
    training_sizes: Annotated[
        str | None, Option(help="Rows in a training set, such as 30,100. Default: the table's.")
    ] = None,
    repetitions: Annotated[int, Option(help="Training sets of each size.")] = 100,
    test_rows: Annotated[int, Option(help="Rows to test each on.")] = 10,
) -> None:
    """Take the fitted model as the truth: how often do the intervals hold the true probabilities?"""
    from dataclasses import replace

    from evsolve.reports.page import json_value
    from evsolve.studies.coverage import run

    job.reserve(run.TABLES, train)
    exact = replace(model, mode=None)
    truth, rows = (
        (fitted_model(train, table, exact), None)
        if job.at is None
        else job.model_and_rows(train, table, exact)
    )
    options: dict[str, Any] = {"level": cut.level, "possibility": cut.possibility}
    if training_sizes is not None:
        options["training_sizes"] = [whole_number(size) for size in names(training_sizes) or ()]
    with share_done("Simulating") as progress:
        result = run.coverage(
            truth,
            rows,
            repetitions=repetitions,
            test_rows=test_rows,
            mode=model.mode or "both",
            n_jobs=model.n_jobs,
            scheduler=job.scheduler,
            checkpoints=job.out,
            progress=progress,
            **options,
        )
    if job.format == "json":
        shown_keys = ("description", "level", "possibility", "summary")
        print_json(json_value({key: getattr(result, key) for key in shown_keys}))
    else:
        print(fill(printable(result.description), 100), end="\n\n")
        print_table(list(shown := result.readable()), shown.to_numpy().tolist(), 2)
        print(f"\n{fill(run.DEFINITION, 100)}")
    if job.out is not None:
        note(f"Wrote {result.write(job.out, f'Coverage on {Path(train).name}')} and the CSV files beside it.")

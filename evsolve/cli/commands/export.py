"""`evsolve export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from evsolve.cli.commands.validate import JobOptions
from evsolve.cli.options import ModelOptions, TableOptions, TrainOrModel, with_groups
from evsolve.cli.output.terminal import counted, note, waiting


@with_groups
def export(
    train: TrainOrModel,
    out: Annotated[Path, Option(help="The folder to write in.")],
    table: TableOptions,
    model: ModelOptions,
    at: Annotated[str | None, Option(help="A table of rows to pose problems at, as for compare.")] = None,
    problems: Annotated[int, Option(help="How many exact problems, and as many approximate ones.")] = 20,
) -> None:
    """Write the fit and a sample of problems, with certified bounds, for solvers in any language."""
    from evsolve.studies.compare import export as exporting

    job = JobOptions(at=at, out=out)
    job.reserve(("problems", "design", "counts", "l1", "prior"), train)
    fitted, rows = job.model_and_rows(train, table, model)
    with waiting("Exporting"):
        written = exporting.export(fitted, rows, out=out, n_problems=problems)
    note(f"Wrote {counted(len(written), 'problem')} to {out}, with the training data; see problems.csv.")
    if not fitted.fit.family.conic:
        note("The probit likelihood has no conic form, so only the approximate problems have CBF files.")

"""`evsolve export`."""

from pathlib import Path
from typing import Annotated

from evsolve.cli.groups import with_groups
from evsolve.cli.help import Heading
from evsolve.cli.jobs import JobOptions
from evsolve.cli.options import ModelOptions, ProblemCount, TableOptions, TrainOrModel
from evsolve.cli.output.terminal import counted, note, waiting

EXAMPLES = """
# Write the problems; `evsolve compare --answers` scores your answers
evsolve export example:wine --features alcohol --problems 2 --out exported
"""
_TABLES = ("problems", "design", "counts", "l1", "prior")


@with_groups
def export(
    train: TrainOrModel,
    out: Annotated[Path, Heading.OUTPUT.option("FOLDER", "The folder to write in.")],
    table: TableOptions,
    model: ModelOptions,
    at: Annotated[
        str | None, Heading.DATA.option("FILE", "A table of rows to pose problems at, as for compare.")
    ] = None,
    problems: ProblemCount = 20,
) -> None:
    """Write the fit and a sample of problems, with certified bounds, for solvers in any language."""
    from evsolve.studies.compare import export as exporting

    job = JobOptions(at=at, out=out)
    job.reserve(_TABLES, train)
    fitted, rows = job.model_and_rows(train, table, model)
    with waiting("Exporting"):
        written = exporting.export(fitted, rows, out=out, n_problems=problems)
    note(f"Wrote {counted(len(written), 'problem')} to {out}, with the training data; see problems.csv.")
    if not fitted.fit.family.conic:
        note("The probit likelihood has no conic form, so only the approximate problems have CBF files.")

"""`evsolve validate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit

from evsolve._util.cores import all_cores_by_default
from evsolve._util.wording import for_command_line
from evsolve.cli.groups import with_groups
from evsolve.cli.help import Heading
from evsolve.cli.jobs import JobOptions, note_report
from evsolve.cli.options import ModelOptions, TableOptions, TrainOrModel
from evsolve.cli.output.terminal import note, print_json, print_paragraph, print_table, share_done

if TYPE_CHECKING:
    import pandas as pd

    from evsolve.studies.validate.results import Validation

EXAMPLES = """
# Measure the gap on 20 rows; add --out FOLDER for a report with plots
evsolve validate example:wine --features alcohol,malic_acid --max-rows 20
"""
_WORST_ROWS = 5
_WORST_COLUMNS = ["row", "quantity", "set", "exact", "other", "gap", "stderr"]


@with_groups
@all_cores_by_default()
def validate(
    train: TrainOrModel,
    table: TableOptions,
    model: ModelOptions,
    job: JobOptions,
    against: Annotated[
        Path | None,
        Heading.CHECKS.option("FILE", "Check the masses or beliefs in this file, not the approximation."),
    ] = None,
    max_gap: Annotated[
        float | None,
        Heading.CHECKS.option("NUMBER", "Check all rows, and exit with 1 unless each is within this gap."),
    ] = None,
    max_rows: Annotated[
        int | None,
        Heading.CHECKS.option("N", "Rows to sample. Default: 50 to 1,000, by the number of classes."),
    ] = None,
    certify: Annotated[
        int | None,
        Heading.CHECKS.option("N", "Exact solutions to solve again and certify. Default: up to 10."),
    ] = None,
) -> None:
    """Can the normal approximation be trusted on these data? Measure its gap from the exact masses."""
    from evsolve.studies.validate import run as study
    from evsolve.studies.validate.report import TABLES, document

    job.reserve(TABLES, train, against)
    fitted, rows = job.model_and_rows(train, table, model)
    with share_done("Validating") as progress:
        result = study.validate(
            fitted,
            rows,
            against=against,
            max_gap=max_gap,
            max_rows=max_rows,
            certify=certify,
            encoding=table.encoding,
            n_jobs=model.n_jobs,
            scheduler=job.scheduler,
            progress=progress,
        )
    about = f"{Path(train).name}. {for_command_line(result.about)}"
    result = replace(result, about=about, verdict=for_command_line(result.verdict))

    if job.format == "json":
        print_json(document(result))
    else:
        _print_result(result)
    if job.out is not None:
        note_report(result.write(job.out))
    if len(result.rows):
        note(_advice(result, wrote_report=job.out is not None))
    if result.passed is False:
        raise Exit(1)


def _advice(result: "Validation", wrote_report: bool) -> str:
    """Return a sentence on the options that would tell the user more."""
    hints = []
    if len(result.rows) < result.n_rows:
        hints.append(f"--max-rows {result.n_rows} checks every row")
    hints.append("a lower --tol narrows the errors")
    hints.append("--certify N certifies more")
    if not wrote_report:
        hints.append("--out DIR writes a report")
    return f"For more: {', '.join(hints)}."


def _print_result(result: "Validation") -> None:
    """Print the verdict, and then the gaps, the worst rows, the changed decisions and the certificates."""
    from evsolve.studies.validate.report import certificate_sentence, decision_counts, readable

    print_paragraph(result.verdict)
    print()
    print_paragraph(result.about)
    if not len(result.rows):
        return
    worst = result.rows.head(_WORST_ROWS)[_WORST_COLUMNS].rename(columns={"row": "worst rows"})
    _print_rounded(readable(result, result.summary), left=1)
    _print_rounded(readable(result, worst), left=3)
    _print_rounded(readable(result, decision_counts(result)), left=1)
    print()
    print_paragraph(certificate_sentence(result))


def _print_rounded(frame: "pd.DataFrame", left: int) -> None:
    """Print an empty line, and then a table with four decimals."""
    rows = [list(map(_rounded, row)) for row in frame.itertuples(index=False)]
    print()
    print_table(list(frame.columns), rows, left)


def _rounded(cell: Any) -> Any:
    if isinstance(cell, float):
        return f"{cell:.4f}"
    return cell

"""`evsolve validate`, and the options that it shares with `evsolve compare`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from evsolve._util.checks import checked_choice
from evsolve._util.files import refuse_overwriting
from evsolve._util.text import printable
from evsolve._util.wording import for_command_line
from evsolve.cli.options import ModelOptions, TableOptions, TrainOrModel, with_groups
from evsolve.cli.output.terminal import note, print_json, print_table, share_done

if TYPE_CHECKING:
    import pandas as pd

    from evsolve.inference.fitted_model import FittedModel
    from evsolve.studies.compare.run import Comparison
    from evsolve.studies.validate.run import Validation

_WORST_ROWS = 5


@dataclass(frozen=True)
class JobOptions:
    at: Annotated[
        str | None, Option(help="A table of rows to use. Default: the rows that predict takes.")
    ] = None
    format: Annotated[str, Option(help="table or json.")] = "table"
    out: Annotated[Path | None, Option(help="A folder for the raw rows as CSV and an HTML report.")] = None
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler to run on.")] = None

    def __post_init__(self) -> None:
        checked_choice("format", self.format, ("table", "json"))

    def reserve(self, tables: tuple[str, ...], *inputs: str | Path | None) -> None:
        """Before the work: make the folder, and see that no result will replace an input."""
        from evsolve.reports.page import output_folder

        for name in tables if self.out else ():
            refuse_overwriting(output_folder(str(self.out)) / f"{name}.csv", self.at, *inputs)

    def model_and_rows(
        self, train: str, table: TableOptions, model: ModelOptions
    ) -> tuple["FittedModel", "pd.DataFrame"]:
        """The rows are indexed by their ids, or else their numbers."""
        import pandas as pd

        from evsolve.cli.streaming import prepare

        fitted, source = prepare(train, self.at, table, model)
        frames = []
        for part in source.parts:
            for line in part.notes:
                note(line)
            frames.append(part.features if part.ids is None else part.features.set_axis(part.ids))
        return fitted, pd.concat(frames)

    def write(self, result: "Validation | Comparison") -> None:
        if self.out is not None:
            note(f"Wrote {result.write(self.out)} and the CSV files beside it.")


@with_groups
def validate(
    train: TrainOrModel,
    table: TableOptions,
    model: ModelOptions,
    job: JobOptions,
    against: Annotated[
        Path | None, Option(help="Check this file's masses or beliefs, not the approximation.")
    ] = None,
    max_gap: Annotated[float | None, Option(help="Check all rows; exit with 1 past this gap.")] = None,
    max_rows: Annotated[int | None, Option(help="Rows to sample. Default: 50 to 1,000, by classes.")] = None,
    certify: Annotated[
        int | None, Option(help="Exact solutions to re-solve and certify. Default: up to 10.")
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
        _show(result)
    job.write(result)
    if len(result.rows):
        more = f"--max-rows {result.n_rows} checks every row, " * (len(result.rows) < result.n_rows)
        report = ", --out DIR writes a report" * (job.out is None)
        note(f"For more: {more}a lower --tol narrows the errors, --certify N certifies more{report}.")
    if result.passed is False:
        raise Exit(1)


def _show(result: "Validation") -> None:
    from textwrap import fill

    from evsolve.studies.validate.report import certificate_sentence, decision_counts, readable

    print(fill(printable(result.verdict), 100))
    print(f"\n{fill(printable(result.about), 100)}")
    if not len(result.rows):
        return
    worst = result.rows.head(_WORST_ROWS)[["row", "quantity", "set", "exact", "other", "gap", "stderr"]]
    for frame, left in (
        (result.summary, 1),
        (worst.rename(columns={"row": "worst rows"}), 3),
        (decision_counts(result), 1),
    ):
        shown = readable(result, frame)
        cells = [
            [f"{cell:.4f}" if isinstance(cell, float) else cell for cell in row]
            for row in shown.itertuples(False)
        ]
        print()
        print_table(list(shown), cells, left)
    print(f"\n{fill(certificate_sentence(result), 100)}")

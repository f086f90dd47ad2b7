"""What the commands that write a folder of results share: validate, compare, coverage and export."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from evsolve._util.checks import checked_choice
from evsolve._util.files import refuse_overwriting
from evsolve.cli.help import Heading
from evsolve.cli.options import ModelOptions, Scheduler, TableOptions, TableOrJson
from evsolve.cli.output.terminal import note, notes

if TYPE_CHECKING:
    import pandas as pd

    from evsolve.inference.fitted_model import FittedModel


@dataclass(frozen=True)
class JobOptions:
    """The rows that a job works on, where it runs and where its results go."""

    at: Annotated[
        str | None,
        Heading.DATA.option("FILE", "A table of rows to use. Default: the rows that predict takes."),
    ] = None
    format: TableOrJson = "table"
    out: Annotated[
        Path | None, Heading.OUTPUT.option("FOLDER", "Write CSV tables, an HTML report and PDF figures.")
    ] = None
    scheduler: Scheduler = None

    def __post_init__(self) -> None:
        checked_choice("format", self.format, ("table", "json"))

    def reserve(self, tables: tuple[str, ...], *inputs: str | Path | None) -> None:
        """Make the output folder before the work, and check that none of `tables` will replace an input."""
        from evsolve.reports.page import output_folder

        if self.out is None:
            return
        folder = output_folder(self.out)
        for name in tables:
            refuse_overwriting(folder / f"{name}.csv", self.at, *inputs)

    def model_and_rows(
        self, train: str, table: TableOptions, model: ModelOptions
    ) -> tuple["FittedModel", "pd.DataFrame"]:
        """Return the fitted model and all the rows to work on, indexed by their ids or else their numbers."""
        import pandas as pd

        from evsolve.cli.row_source import model_and_row_source

        fitted, source = model_and_row_source(train, self.at, table, model)
        frames = []
        for part in source.parts:
            notes(part.notes)
            if part.ids is None:
                frames.append(part.features)
            else:
                frames.append(part.features.set_axis(part.ids))
        return fitted, pd.concat(frames)


def note_report(path: Path) -> None:
    """Tell the user where a job's report is."""
    note(f"Wrote {path} and the CSV and PDF files beside it.")

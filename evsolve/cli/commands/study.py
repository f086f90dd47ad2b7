"""`evsolve study`: error-reject curves over repeated random training sets."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from evsolve._util.checks import checked_choice
from evsolve._util.files import refuse_overwriting
from evsolve._util.text import printable
from evsolve.cli.options import ModelOptions, TableOptions, Train, names, with_groups
from evsolve.cli.output.terminal import note, print_json, print_table, share_done

if TYPE_CHECKING:
    from evsolve.studies.accuracy.results import Study


@dataclass(frozen=True)
class StudyModelOptions(ModelOptions):
    mode: Annotated[str | None, Option(help="exact (default), normal or both.")] = None
    soft_targets: Annotated[bool | None, Option(help="Smooth the labels. Default: yes.")] = None


@dataclass(frozen=True)
class StudyOptions:
    training_sizes: Annotated[str | None, Option(help="Rows in a training set, such as 30,100.")] = None
    repetitions: Annotated[
        int | None, Option(help="Training sets of each size. Default: 50, fewer for slow jobs.")
    ] = None
    test_rows: Annotated[
        str | None, Option(help="Rows to test each on, or all. Default: all, fewer for slow jobs.")
    ] = None
    components: Annotated[int | None, Option(help="Principal components to keep of the numbers.")] = None
    test: Annotated[str | None, Option(help="A fixed table to test on, in place of the other rows.")] = None
    rivals: Annotated[
        str | None,
        Option(
            help="a,b of laplace, bootstrap, ridge, laplace-ridge, conformal (default: all) "
            "or a classifier as module:name; or none."
        ),
    ] = None
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler to run on.")] = None

    @property
    def given(self) -> dict[str, Any]:
        values = {name: value for name, value in vars(self).items() if value is not None}
        if self.training_sizes is not None:
            values["training_sizes"] = [whole_number(size) for size in names(self.training_sizes) or ()]
        if self.test_rows is not None:
            values["test_rows"] = whole_number(self.test_rows)
        if self.rivals is not None:
            values["rivals"] = {
                name: _classifier(name) for name in names(self.rivals) or () if name != "none"
            }
        return values


def _classifier(name: str) -> Any:
    """What `module:name` names, or the default instance of that class. Other names are built in."""
    from evsolve._util.imports import imported

    found = imported(name, "rival") if ":" in name else None
    return found() if isinstance(found, type) else found


@with_groups
def study(
    train: Train,
    table: TableOptions,
    design: StudyOptions,
    model: StudyModelOptions,
    out: Annotated[
        Path | None, Option(help="A folder for CSV files, an HTML report and checkpoints to resume from.")
    ] = None,
    format: Annotated[str, Option(help="table or json.")] = "table",
) -> None:
    """Compare decision rules by their error-reject curves, over random training sets."""
    checked_choice("format", format, ("table", "json"))
    from evsolve.reports.page import json_value
    from evsolve.studies.accuracy import run as error_reject
    from evsolve.studies.accuracy.results import TABLES

    for name in TABLES:
        if out is not None:
            refuse_overwriting(out / f"{name}.csv", train, design.test)
    dataset = table.load(train)
    with share_done("Repetitions") as progress:
        result = error_reject.study(
            dataset, **design.given, **model.given, checkpoints=out, progress=progress
        )
    if result.resumed:
        note(f"Resumed: {result.resumed} repetitions came from checkpoints.")
    for line in result.notes:
        note(line)
    report = out and result.write(out, f"Error-reject study of {Path(train).name}")
    if format == "json":
        tables = {name: frame for name, frame in result.tables.items() if name != "repetitions"}
        print_json(json_value({"settings": result.settings, **tables, "notes": result.notes}))
    else:
        _print_summary(result)
    note(result.advice)
    if report:
        note(f"Wrote {report} and the CSV files beside it.")


def whole_number(text: str) -> int | str:
    """Other text is left for the study to accept or refuse."""
    try:
        return int(text)
    except ValueError:
        return text


def _print_summary(result: "Study") -> None:
    from evsolve.studies.accuracy.curves import DEFINITIONS
    from evsolve.studies.accuracy.report import SETS_CAPTION, area_table, mode_table, set_table

    print(printable(result.description))
    for size in result.outcomes:
        print(f"\n{printable(result.conclusion(size))}")
        for frame, left in (
            (area_table(result, size), 2),
            (mode_table(result, size), 1),
            (set_table(result, size), 2),
        ):
            if len(frame):
                print()
                print_table(list(frame), frame.to_numpy().tolist(), left)
    print("", *DEFINITIONS, SETS_CAPTION, sep="\n")

"""`evsolve study`: error-reject curves over repeated random training sets."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from evsolve._util.checks import checked_choice
from evsolve._util.cores import all_cores_by_default
from evsolve._util.files import refuse_overwriting
from evsolve._util.imports import imported
from evsolve._util.wording import for_command_line
from evsolve.cli.groups import given_values, with_groups
from evsolve.cli.help import Heading
from evsolve.cli.jobs import note_report
from evsolve.cli.options import ModelOptions, Scheduler, TableOptions, TableOrJson, Train
from evsolve.cli.output.terminal import (
    note,
    notes,
    print_frame,
    print_json,
    print_line,
    print_paragraph,
    share_done,
)
from evsolve.cli.values import names, whole_number, whole_numbers
from evsolve.errors import InputError

if TYPE_CHECKING:
    from evsolve.studies.accuracy.results import Study

EXAMPLES = """
# A quick study; add --out FOLDER for a report with the curves
evsolve study example:wine --components 2 --training-sizes 30 --repetitions 3

# A kernel model beside the linear one, on the same splits
evsolve study example:iris --variant kernel=rbf --repetitions 3
"""

_SWITCHES = {"yes": True, "true": True, "no": False, "false": False, "none": None}


@dataclass(frozen=True)
class StudyModelOptions(ModelOptions):
    """The model's options, with the choices and defaults of a study."""

    mode: Annotated[str | None, Heading.SPEED.option("NAME", "exact (default), normal or both.")] = None
    soft_targets: Annotated[bool | None, Heading.MODEL.switch("Smooth the labels. Default: yes.")] = None


@dataclass(frozen=True)
class StudyOptions:
    """How the training and test sets are drawn, and which other classifiers take part."""

    training_sizes: Annotated[
        str | None, Heading.STUDY.option("A,B", "Rows in a training set, such as 30,100.")
    ] = None
    repetitions: Annotated[
        int | None, Heading.STUDY.option("N", "Training sets of each size. Default: 50, fewer for slow jobs.")
    ] = None
    test_rows: Annotated[
        str | None,
        Heading.STUDY.option("N", "Rows to test each on, or all. Default: all, fewer for slow jobs."),
    ] = None
    components: Annotated[
        int | None, Heading.STUDY.option("N", "Replace the number columns by this many principal components.")
    ] = None
    test: Annotated[
        str | None, Heading.STUDY.option("FILE", "A fixed table to test on, in place of the other rows.")
    ] = None
    rivals: Annotated[
        str | None,
        Heading.STUDY.option(
            "A,B",
            "Methods to compare with: laplace, bootstrap, ridge, laplace-ridge, conformal (default: all "
            "these), your classifier as module:name, or none.",
        ),
    ] = None
    conformal_level: Annotated[
        float | None, Heading.STUDY.option("NUMBER", "The coverage that conformal sets aim at. Default: 0.9.")
    ] = None
    variant: Annotated[
        list[str] | None,
        Heading.STUDY.option(
            "TEXT",
            "Another evidential model for the same splits; may repeat. Give the options that differ, as in "
            "kernel=rbf,soft-targets=no,name=curved; or module:name, tuned (default beside tuned rivals) "
            "or none.",
        ),
    ] = None
    scheduler: Scheduler = None

    @property
    def given(self) -> dict[str, Any]:
        """The settings that the user gave, as keyword arguments of the study."""
        values = given_values(self)
        if self.training_sizes is not None:
            values["training_sizes"] = whole_numbers(self.training_sizes)
        if self.test_rows is not None:
            values["test_rows"] = whole_number(self.test_rows)
        if self.rivals is not None:
            values["rivals"] = {name: _classifier(name) for name in names(self.rivals) if name != "none"}
        if self.variant is not None:
            values["variants"] = _variants(values.pop("variant"))
        return values


def _variants(given: list[str]) -> dict[str, Any]:
    """Read the uses of --variant into the study's variants, by name."""
    variants = {}
    for text in given:
        if text == "none":
            continue
        if "=" in text:
            variant = _variant_options(text)
            name = variant.pop("name", text)
        else:
            variant = _classifier(text, "variant")
            name = text
        if name in variants:
            raise InputError(f"Two variants are called {name!r}.")
        variants[name] = variant
    return variants


def _variant_options(text: str) -> dict[str, Any]:
    """Read OPTION=VALUE,... The library judges the options and their values."""
    options: dict[str, Any] = {}
    for part in names(text):
        name, equals, value = part.partition("=")
        name = name.strip().replace("-", "_")
        if not equals or name in options:
            raise InputError(
                f"--variant takes OPTION=VALUE, once for each option, not {part!r}; "
                "put double quotes around a whole OPTION=VALUE that has a comma."
            )
        options[name] = value if name == "name" else _typed(value.strip())
    if isinstance(options.get("solver"), str):
        from evsolve.solvers.registry import register_if_imported

        register_if_imported(options["solver"])
    return options


def _typed(text: str) -> Any:
    """Return the number or the switch that the text spells, or else the text."""
    for number in int, float:
        with suppress(ValueError):
            return number(text)
    return _SWITCHES.get(text.lower(), text)


def _classifier(name: str, what: str = "rival") -> Any:
    """Return the classifier that `module:name` names, or None for the name of a built-in one."""
    if ":" not in name:
        return None
    found = imported(name, what)
    if isinstance(found, type):
        return found()
    return found


@with_groups
@all_cores_by_default()
def study(
    train: Train,
    table: TableOptions,
    model: StudyModelOptions,
    design: StudyOptions,
    format: TableOrJson = "table",
    out: Annotated[
        Path | None,
        Heading.OUTPUT.option("FOLDER", "Write CSV tables, an HTML report, PDF figures and checkpoints."),
    ] = None,
) -> None:
    """Compare decision rules by their error-reject curves, over random training sets."""
    checked_choice("format", format, ("table", "json"))
    from evsolve.studies.accuracy import run as error_reject
    from evsolve.studies.accuracy.report import write_report
    from evsolve.studies.accuracy.results import TABLES

    if out is not None:
        for name in TABLES:
            refuse_overwriting(out / f"{name}.csv", train, design.test)
    dataset = table.load(train)
    with share_done("Repetitions") as progress:
        result = error_reject.study(
            dataset, **design.given, **model.given, checkpoints=out, progress=progress
        )
    if result.resumed:
        note(f"Resumed: {result.resumed} repetitions came from checkpoints.")
    notes(result.notes)

    report = None
    if out is not None:
        title = f"Error-reject study of {Path(train).name}"
        report = write_report(result, out, title, wording=for_command_line)
    if format == "json":
        _print_document(result)
    else:
        _print_summary(result)
    note(result.advice)
    if report is not None:
        note_report(report)


def _print_document(result: "Study") -> None:
    """Print the study as JSON, without its long table of single repetitions."""
    from evsolve.reports.page import json_value

    tables = {name: frame for name, frame in result.tables.items() if name != "repetitions"}
    print_json(json_value({"settings": result.settings, **tables, "notes": result.notes}))


def _print_summary(result: "Study") -> None:
    """Print a conclusion and its tables for each training size, and then what the columns mean."""
    from evsolve.studies.accuracy.curves import DEFINITIONS
    from evsolve.studies.accuracy.report import SETS_CAPTION, area_table, mode_table, set_table
    from evsolve.studies.accuracy.verdict import findings

    print_line(result.description)
    for size in result.outcomes:
        print()
        for finding in findings(result, size):
            print_paragraph(finding)
        for make_table, label_columns in (area_table, 2), (mode_table, 1), (set_table, 2):
            frame = make_table(result, size)
            if len(frame):
                print()
                print_frame(frame, left=label_columns)
    print()
    for line in *DEFINITIONS, SETS_CAPTION:
        print(line)

"""`evsolve summary`."""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Option

from evsolve._util.files import refuse_overwriting
from evsolve._util.table_writer import csv_text
from evsolve._util.wording import for_command_line
from evsolve.cli.models import fitted_model
from evsolve.cli.options import (
    CutOptions,
    ModelOptions,
    OutputOptions,
    TableOptions,
    TrainOrModel,
    with_groups,
)
from evsolve.cli.output.terminal import note, progress_bar
from evsolve.errors import InputError

if TYPE_CHECKING:
    from evsolve.inference.profiles.summary import Summary

Baseline = Annotated[str | None, Option(help="The class to measure against. Default: the first.")]
BaselineLevels = Annotated[
    list[str] | None, Option(metavar="COLUMN=LEVEL", help="A category's baseline level. Default: the first.")
]
Calibrate = Annotated[bool, Option("--calibrated", help="Add possibilities calibrated by simulation.")]
Simulations = Annotated[int | None, Option(help="Simulated samples at each value. Default: 2,000.")]


def simulation_count(calibrated: bool, simulations: int | None) -> int | None:
    if simulations is not None and not calibrated:
        raise InputError("--simulations is for --calibrated.")
    return None if not calibrated else 2000 if simulations is None else simulations


def assignments(given: list[str] | None, columns: list[str], option: str) -> dict[str, str]:
    """Read COLUMN=VALUE options. Either side may itself hold an equals sign."""
    values = {}
    for text in given or []:
        name = max(
            (each for each in columns if text.startswith(f"{each}=")), key=len, default=text.split("=")[0]
        )
        if name == text or name in values:
            raise InputError(f"{option} takes COLUMN=VALUE, once for each column, not {text!r}.")
        values[name] = text[len(name) + 1 :]
    return values


@with_groups
def summary(
    train: TrainOrModel,
    table: TableOptions,
    model: ModelOptions,
    output: OutputOptions,
    cut: CutOptions,
    baseline: Baseline = None,
    baseline_level: BaselineLevels = None,
    calibrated: Calibrate = False,
    simulations: Simulations = None,
) -> None:
    """Show each coefficient, its likelihood interval and the plausibility that it is zero."""
    refuse_overwriting(output.out, train)
    chosen_cut = cut.checked()
    with output.open() as stream:
        fitted = fitted_model(train, table, model)
        levels = assignments(baseline_level, list(fitted.encoder.spans), "--baseline-level")
        terms = fitted.terms(baseline, levels)
        with progress_bar("Profiling", len(terms.others) * len(terms.names)) as advance:
            result = fitted.summary(terms, chosen_cut, advance, simulation_count(calibrated, simulations))
        result.notes[:] = [for_command_line(line) for line in result.notes]
        stream.write({"json": _as_json, "csv": _as_csv, "table": "{}\n".format}[output.kind](result))
    if output.kind == "csv":  # the other formats hold the notes
        for line in result.notes:
            note(line)


def _as_json(result: "Summary") -> str:
    from evsolve.reports.page import json_value

    return json.dumps(json_value(vars(result)), allow_nan=False) + "\n"


def _as_csv(result: "Summary") -> str:
    """One table: a group's row has a `df` and no class."""
    import pandas as pd

    coefficients = result.coefficients.astype({"class": object})
    coefficients.insert(1, "baseline", pd.Series([result.baseline] * len(coefficients), dtype=object))
    groups = [result.groups.rename(columns={"column": "term"})] if len(result.groups) else []
    shared = list(coefficients.columns)
    columns = [*shared[:7], "df", *shared[7:], "statistic", "tested_with"]
    table = pd.concat([coefficients, *groups]).reindex(columns=columns)
    return csv_text(table.assign(level=result.level, possibility=result.possibility))

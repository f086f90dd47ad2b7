"""`evsolve summary`."""

import json
from typing import TYPE_CHECKING, Any

from evsolve._util.files import refuse_overwriting
from evsolve._util.table_writer import csv_text
from evsolve._util.wording import for_command_line
from evsolve.cli.dispersion import Dispersion, dispersion_of
from evsolve.cli.groups import with_groups
from evsolve.cli.models import fitted_model
from evsolve.cli.options import (
    CoefficientOptions,
    CutOptions,
    ModelOptions,
    OutputOptions,
    TableOptions,
    TrainOrModel,
)
from evsolve.cli.output.terminal import notes, progress_bar

if TYPE_CHECKING:
    from evsolve.inference.profiles.summary import Summary

EXAMPLES = """
# The coefficients of two features, with 95% intervals
evsolve summary example:wine --target cultivar --features alcohol,malic_acid
# A formula, with 90% intervals
evsolve summary example:wine --formula "cultivar ~ log(proline)" --level 0.9
"""
_MEASURES = ("dispersion", "estimated_dispersion", "deviance", "aic")
_DF_POSITION = 7  # among the columns of the CSV


@with_groups
def summary(
    *,
    train: TrainOrModel,
    table: TableOptions,
    model: ModelOptions,
    output: OutputOptions,
    cut: CutOptions,
    dispersion: Dispersion = None,
    coefficients: CoefficientOptions,
) -> None:
    """Show each coefficient with its likelihood interval and its test of zero, and check the model."""
    refuse_overwriting(output.out, train)
    chosen_cut = cut.checked()
    with output.open() as stream:
        fitted = fitted_model(train, table, model)
        chosen_cut = chosen_cut.dispersed(dispersion_of(dispersion), fitted.fit, fitted.evidence)
        terms = fitted.terms(coefficients.baseline, coefficients.levels(fitted))
        with progress_bar("Profiling", len(terms.others) * len(terms.names)) as advance:
            result = fitted.summary(terms, chosen_cut, advance, coefficients.simulation_count())
        result.notes[:] = [for_command_line(line) for line in result.notes]

        if output.kind == "json":
            stream.write(_as_json(result))
        elif output.kind == "csv":
            stream.write(_as_csv(result))
        else:
            stream.write(f"{result}\n")
    if output.kind == "csv":  # the other formats hold the notes
        notes(result.notes)


def _as_json(result: "Summary") -> str:
    from evsolve.reports.page import json_value

    return json.dumps(json_value(vars(result)), allow_nan=False) + "\n"


def _as_csv(result: "Summary") -> str:
    """Return the coefficients and the tests of groups as one table. A group has a `df` and no class."""
    import pandas as pd

    coefficients = result.coefficients.astype({"class": object})
    coefficients.insert(1, "baseline", pd.Series([result.baseline] * len(coefficients), dtype=object))
    parts = [coefficients]
    if len(result.groups):
        parts.append(result.groups.rename(columns={"column": "term"}))

    columns = [*coefficients.columns, "statistic", "tested_with"]
    columns.insert(_DF_POSITION, "df")
    table = pd.concat(parts).reindex(columns=columns)
    table = table.assign(level=result.level, possibility=result.possibility)
    return csv_text(table.assign(**_check_columns(result, table["term"].tolist())))


def _check_columns(result: "Summary", terms: list[str]) -> dict[str, Any]:
    """Return the CSV's columns for the checks that were made. A term's own check goes on that term's rows."""
    columns = {name: getattr(result, name) for name in _MEASURES}
    of_terms: dict[str, dict[str, float]] = {}
    for record in result.checks.to_dict("records"):
        check = record["check"]
        if record["term"]:
            of_terms.setdefault(check, {})[record["term"]] = record["p_value"]
        else:
            for cell in "statistic", "df", "p_value":
                columns[f"{check}_{cell}"] = record[cell]
    for check, p_values in of_terms.items():
        columns[f"{check}_term_p_value"] = [p_values.get(term) for term in terms]
    return columns

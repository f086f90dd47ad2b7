"""Options that commands share, declared once in groups.

A command names a group as the type of a parameter, and `with_groups` spreads its fields into options.
"""

import csv
import dataclasses
import inspect
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from typer import Argument, Option

from evsolve._util.checks import checked_choice
from evsolve._util.files import atomic_path
from evsolve._util.text import split_list
from evsolve.cli.output.terminal import note, waiting
from evsolve.errors import InputError

if TYPE_CHECKING:
    from evsolve.inference.fitted_model import FittedModel
    from evsolve.inference.profiles.cut import Cut
    from evsolve.tables.dataset import Dataset

Train = Annotated[
    str, Argument(help="A table (CSV, TSV, xlsx, Parquet), example:wine, example:iris or a problem's .toml.")
]
TrainOrModel = Annotated[
    str,
    Argument(help="A table (CSV, TSV, xlsx, Parquet), a saved model, example:wine or a problem's .toml."),
]
MISSING_HELP = (
    "The words that mean a missing value, a,b, or '' for none. Default: NA, NaN, NULL and the like."
)
_LISTS = ("features", "categorical", "classes", "missing")
FORMATS = ("table", "csv", "json")


def names(listed: str | None) -> list[str] | None:
    """Split a comma-separated option, in which a name with a comma is quoted as in CSV."""
    if listed is None:
        return None
    try:
        return [name for name in split_list(listed) if name]
    except csv.Error:
        raise InputError(
            f"The list {listed!r} cannot be read; put double quotes around a whole name that has a comma, "
            'as in No,"Yes, a bit", and write a quote inside it twice.'
        ) from None


@dataclass(frozen=True)
class ReadingOptions:
    drop_missing: Annotated[bool, Option("--drop-missing", help="Drop rows with missing values.")] = False
    missing: Annotated[str | None, Option(help=MISSING_HELP)] = None
    encoding: Annotated[str | None, Option(help="The text encoding, if not UTF-8.")] = None
    decimal: Annotated[str | None, Option(help="The decimal mark, where a file is ambiguous.")] = None
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None


@dataclass(frozen=True)
class TableOptions(ReadingOptions):
    target: Annotated[str | None, Option(help="The column of classes.")] = None
    features: Annotated[str | None, Option(help="Feature columns, a,b,c. Default: all the others.")] = None
    formula: Annotated[str | None, Option(help='Target and terms, as in "y ~ age * sex + log(dose)".')] = None
    weights: Annotated[str | None, Option(help="A column of frequencies.")] = None
    trials: Annotated[str | None, Option(help="A column of trials; the target holds their successes.")] = None
    categorical: Annotated[str | None, Option(help="Number columns to read as categories, a,b.")] = None
    id: Annotated[str | None, Option(help="A column that names the rows.")] = None
    classes: Annotated[str | None, Option(help="The classes in order, a,b,c; some may have no rows.")] = None

    def load(self, source: str) -> "Dataset":
        """Read the training table, and tell the user what was noticed."""
        from evsolve.tables.dataset import load_dataset

        given = {name: names(value) if name in _LISTS else value for name, value in vars(self).items()}
        del given["id"]
        dataset = load_dataset(source, id_column=self.id, **given)
        for line in dataset.notes:
            note(line)
        return dataset


@dataclass(frozen=True)
class ModelOptions:
    """None leaves a setting to the problem instance, or else to the default."""

    model: Annotated[str | None, Option(help="logit (default), probit, ordinal or ordinal-probit.")] = None
    mode: Annotated[str | None, Option(help="exact (default) or normal.")] = None
    solver: Annotated[
        str | None,
        Option(help="auto (default), newton, ecos, clarabel, scs, osqp, slsqp or your module:function."),
    ] = None
    soft_targets: Annotated[bool | None, Option(help="Smooth the labels, as the paper does.")] = None
    l2: Annotated[str | None, Option(help="Ridge penalty, scikit-learn's 1/C, or auto.")] = None
    l1: Annotated[float | None, Option(help="Lasso penalty, scikit-learn's 1/C.")] = None
    standardize: Annotated[bool | None, Option(help="Let penalties act on standardised columns.")] = None
    tol: Annotated[float | None, Option(help="Bound on the standard errors. Default: 0.001.")] = None
    random_state: Annotated[int | None, Option("--seed", help="Seed of the draws. Default: 0.")] = None
    draws: Annotated[int | None, Option(help="Average this many plain draws, each solved in full.")] = None
    n_jobs: Annotated[int | None, Option("--n-jobs", help="Parallel workers; -1 for all cores.")] = None

    def __post_init__(self) -> None:
        # Only a name that the user typed is imported, never one from a saved model or an instance.
        if self.solver is not None:
            from evsolve.solvers.registry import register_if_imported

            register_if_imported(self.solver)

    @property
    def given(self) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if self.l2 not in (None, "auto"):
            try:
                given["l2"] = float(given["l2"])
            except ValueError:
                raise InputError(f"--l2 must be a number or auto, not {self.l2!r}.") from None
        return given

    def fit(self, dataset: "Dataset") -> "FittedModel":
        from evsolve.inference.fitted_model import FittedModel

        options = dataset.options | self.given
        with waiting("Fitting"):
            return FittedModel.train(
                dataset.features, dataset.target, dataset.weights, trials=dataset.trials, **options
            )


@dataclass(frozen=True)
class CutOptions:
    level: Annotated[float | None, Option(help="Confidence level of the intervals. Default: 0.95.")] = None
    possibility: Annotated[
        float | None, Option(help="In place of --level, the least possibility inside an interval.")
    ] = None

    def checked(self) -> "Cut":
        from evsolve.inference.profiles.cut import Cut

        return Cut.of(self.level, self.possibility)


@dataclass(frozen=True)
class OutputOptions:
    format: Annotated[
        str | None, Option(help="table, csv or json. Default: by --out's suffix, or table.")
    ] = None
    out: Annotated[Path | None, Option("--out", "-o", help="Write to this file, whole or not at all.")] = None

    def __post_init__(self) -> None:
        checked_choice("format", self.kind, FORMATS)
        if self._suffix in ("xlsx", "parquet", "evsolve"):
            raise InputError(f"Results are not written as .{self._suffix}; name a .csv, .json or .txt file.")

    @property
    def kind(self) -> str:
        return self.format or (self._suffix if self._suffix in FORMATS else "table")

    @property
    def _suffix(self) -> str:
        return self.out.suffix[1:].lower() if self.out else ""

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        if self.out is None:
            yield sys.stdout
            return
        with atomic_path(self.out) as temporary, temporary.open("w", encoding="utf-8", newline="") as stream:
            yield stream


def given_flags(group: Any, but: Collection[str] = ()) -> list[str]:
    """The options of a group that the user set, as typed."""
    return [
        "--" + field.name.replace("_", "-")
        for field in dataclasses.fields(group)
        if field.name not in but and getattr(group, field.name) != field.default
    ]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each field of a dataclass parameter as an option, and hand the command the dataclass."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            parameters += inspect.signature(groups[parameter.name]).parameters.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def spread(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(
                **{field.name: values.pop(field.name) for field in dataclasses.fields(group)}
            )
        command(**values)

    spread.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in parameters])  # type: ignore[attr-defined]
    spread.__annotations__ = {each.name: each.annotation for each in parameters}
    return spread

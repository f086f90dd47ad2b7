"""The arguments and the groups of options that several commands share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from typer import Argument

from evsolve._util.checks import checked_choice
from evsolve._util.files import atomic_path
from evsolve.cli.groups import given_values
from evsolve.cli.help import Heading
from evsolve.cli.output.terminal import notes, waiting
from evsolve.cli.values import assignments, optional_names
from evsolve.errors import InputError

if TYPE_CHECKING:
    from evsolve.inference.fitted_model import FittedModel
    from evsolve.inference.profiles.cut import Cut
    from evsolve.tables.dataset import Dataset

FORMATS = ("table", "csv", "json")
_LIST_OPTIONS = ("features", "categorical", "classes", "missing")
_INPUT_ONLY_SUFFIXES = ("xlsx", "parquet", "evsolve")
_DEFAULT_SIMULATIONS = 2000

_TRAIN_HELP = (
    "The training data: a table (CSV, TSV, xlsx, Parquet), example:wine, example:iris or a problem's .toml."
)
Train = Annotated[str, Argument(metavar="TRAIN", help=_TRAIN_HELP)]
TrainOrModel = Annotated[
    str, Argument(metavar="TRAIN", help=f"{_TRAIN_HELP} Or a model that `evsolve fit` saved.")
]
AtLeast = Annotated[
    list[str] | None, Heading.ORDERED.option("CLASS", "Ask about this class or a higher one; may repeat.")
]
AtMost = Annotated[
    list[str] | None, Heading.ORDERED.option("CLASS", "Ask about this class or a lower one; may repeat.")
]
TableOrJson = Annotated[str, Heading.OUTPUT.option("NAME", "table or json.")]
Scheduler = Annotated[str | None, Heading.SPEED.option("ADDRESS", "A Dask scheduler to run on.")]
ProblemCount = Annotated[
    int, Heading.SOLVERS.option("N", "How many exact problems, and as many approximate ones.")
]


@dataclass(frozen=True)
class ReadingOptions:
    """How the cells of a file are read."""

    drop_missing: Annotated[
        bool, Heading.READING.switch("Drop rows with missing values.", "--drop-missing")
    ] = False
    missing: Annotated[
        str | None,
        Heading.READING.option(
            "A,B", "The words that mean a missing value, or '' for none. Default: NA, NaN, NULL and the like."
        ),
    ] = None
    encoding: Annotated[str | None, Heading.READING.option("NAME", "The text encoding, if not UTF-8.")] = None
    decimal: Annotated[
        str | None, Heading.READING.option("MARK", "The decimal mark, where a file is ambiguous.")
    ] = None
    sheet: Annotated[str | None, Heading.READING.option("NAME", "The sheet of a workbook.")] = None


@dataclass(frozen=True)
class TableOptions(ReadingOptions):
    """The role of each column of the training table."""

    target: Annotated[str | None, Heading.DATA.option("COLUMN", "The column of classes.")] = None
    features: Annotated[
        str | None, Heading.DATA.option("A,B,C", "The feature columns. Default: all the others.")
    ] = None
    formula: Annotated[
        str | None,
        Heading.DATA.option("TEXT", 'The target and the terms, as in "y ~ age * sex + log(dose)".'),
    ] = None
    weights: Annotated[str | None, Heading.DATA.option("COLUMN", "A column of frequencies.")] = None
    trials: Annotated[
        str | None, Heading.DATA.option("COLUMN", "A column of trials; the target holds their successes.")
    ] = None
    categorical: Annotated[
        str | None, Heading.DATA.option("A,B", "Number columns to read as categories.")
    ] = None
    id: Annotated[str | None, Heading.DATA.option("COLUMN", "A column that names the rows.")] = None
    classes: Annotated[
        str | None, Heading.DATA.option("A,B,C", "The classes in order; some may have no rows.")
    ] = None

    def load(self, source: str) -> "Dataset":
        """Read the training table, and tell the user what was noticed."""
        from evsolve.tables.dataset import load_dataset

        arguments = dict(vars(self))
        arguments["id_column"] = arguments.pop("id")
        for name in _LIST_OPTIONS:
            arguments[name] = optional_names(arguments[name])
        dataset = load_dataset(source, **arguments)
        notes(dataset.notes)
        return dataset


@dataclass(frozen=True)
class ModelOptions:
    """The model and how it is solved. None leaves a setting to the problem file, or else to the default."""

    model: Annotated[
        str | None,
        Heading.MODEL.option(
            "NAME", "logit (default), probit, or for ordered classes ordinal or ordinal-probit."
        ),
    ] = None
    mode: Annotated[
        str | None, Heading.SPEED.option("NAME", "exact (default), or normal for the normal approximation.")
    ] = None
    solver: Annotated[
        str | None,
        Heading.SPEED.option(
            "NAME", "auto (default), newton, ecos, clarabel, scs, osqp, slsqp or your module:function."
        ),
    ] = None
    soft_targets: Annotated[bool | None, Heading.MODEL.switch("Smooth the labels, as the paper does.")] = None
    l2: Annotated[
        str | None, Heading.MODEL.option("NUMBER", "The ridge penalty (scikit-learn's 1/C), or auto.")
    ] = None
    l1: Annotated[float | None, Heading.MODEL.option("NUMBER", "The lasso penalty (scikit-learn's 1/C).")] = (
        None
    )
    standardize: Annotated[
        bool | None, Heading.MODEL.switch("Let penalties act on standardised columns, as --l2 auto does.")
    ] = None
    kernel: Annotated[
        str | None, Heading.MODEL.option("NAME", "A curved model: rbf, laplacian, poly, cosine or chi2.")
    ] = None
    gamma: Annotated[
        str | None, Heading.MODEL.option("NUMBER", "The kernel's inverse width, or auto (default).")
    ] = None
    tol: Annotated[
        float | None, Heading.SPEED.option("NUMBER", "The bound on the standard errors. Default: 0.001.")
    ] = None
    random_state: Annotated[
        int | None, Heading.SPEED.option("N", "The seed of the random draws. Default: 0.", "--seed")
    ] = None
    draws: Annotated[
        int | None, Heading.SPEED.option("N", "Average this many plain draws, each solved in full.")
    ] = None
    n_jobs: Annotated[
        int | None,
        Heading.SPEED.option("N", "Workers. Default: all cores for long jobs; compare takes one."),
    ] = None

    def __post_init__(self) -> None:
        # Only a name that the user typed is imported, never one from a saved model or a problem file.
        if self.solver is not None:
            from evsolve.solvers.registry import register_if_imported

            register_if_imported(self.solver)

    @property
    def given(self) -> dict[str, Any]:
        """The settings that the user gave, as keyword arguments of the library."""
        given = given_values(self)
        for name in ("l2", "gamma"):
            text = given.get(name, "auto")
            if text == "auto":
                continue
            try:
                given[name] = float(text)
            except ValueError:
                raise InputError(f"--{name} must be a number or auto, not {text!r}.") from None
        return given

    def fit(self, dataset: "Dataset") -> "FittedModel":
        """Fit the model. The user's options take precedence over those of a problem file."""
        from evsolve.inference.fitted_model import FittedModel

        options = dataset.options | self.given
        with waiting("Fitting"):
            return FittedModel.train(
                dataset.features, dataset.target, dataset.weights, trials=dataset.trials, **options
            )


@dataclass(frozen=True)
class CutOptions:
    """Where a possibility distribution is cut to give an interval."""

    level: Annotated[
        float | None, Heading.INTERVALS.option("NUMBER", "The confidence level. Default: 0.95.")
    ] = None
    possibility: Annotated[
        float | None,
        Heading.INTERVALS.option("NUMBER", "In place of --level, the least possibility inside an interval."),
    ] = None

    def checked(self) -> "Cut":
        from evsolve.inference.profiles.cut import Cut

        return Cut.of(self.level, self.possibility)


@dataclass(frozen=True)
class CoefficientOptions:
    """What coefficients are measured against, and whether their possibilities are calibrated."""

    baseline: Annotated[
        str | None, Heading.COEFFICIENTS.option("CLASS", "The class to measure against. Default: the first.")
    ] = None
    baseline_level: Annotated[
        list[str] | None,
        Heading.COEFFICIENTS.option(
            "COLUMN=LEVEL", "The baseline level of a category; may repeat. Default: its first level."
        ),
    ] = None
    calibrated: Annotated[
        bool, Heading.COEFFICIENTS.switch("Add possibilities calibrated by simulation.", "--calibrated")
    ] = False
    simulations: Annotated[
        int | None,
        Heading.COEFFICIENTS.option(
            "N", f"For --calibrated, the simulated samples at each value. Default: {_DEFAULT_SIMULATIONS:,}."
        ),
    ] = None

    def levels(self, model: "FittedModel") -> dict[str, str]:
        """Return the baseline level that the user chose for each column."""
        return assignments(self.baseline_level, list(model.encoder.spans), "--baseline-level")

    def simulation_count(self) -> int | None:
        """Return how many samples to simulate, or None if nothing is to be calibrated."""
        if not self.calibrated:
            if self.simulations is not None:
                raise InputError("--simulations is for --calibrated.")
            return None
        if self.simulations is None:
            return _DEFAULT_SIMULATIONS
        return self.simulations


@dataclass(frozen=True)
class OutputOptions:
    """The format of a result, and the file that takes it in place of standard output."""

    format: Annotated[
        str | None,
        Heading.OUTPUT.option("NAME", "table, csv or json. Default: by the suffix of --out, or else table."),
    ] = None
    out: Annotated[
        Path | None, Heading.OUTPUT.option("FILE", "Write to this file, whole or not at all.", "--out", "-o")
    ] = None

    def __post_init__(self) -> None:
        checked_choice("format", self.kind, FORMATS)
        if self._suffix in _INPUT_ONLY_SUFFIXES:
            raise InputError(f"Results are not written as .{self._suffix}; name a .csv, .json or .txt file.")

    @property
    def kind(self) -> str:
        """The format to write: the one that was named, or else the one that the file's suffix implies."""
        if self.format:
            return self.format
        if self._suffix in FORMATS:
            return self._suffix
        return "table"

    @property
    def _suffix(self) -> str:
        if self.out is None:
            return ""
        return self.out.suffix.removeprefix(".").lower()

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Yield the stream to write to. A file is replaced only if the block finishes."""
        if self.out is None:
            yield sys.stdout
            return
        with atomic_path(self.out) as temporary, temporary.open("w", encoding="utf-8", newline="") as stream:
            yield stream

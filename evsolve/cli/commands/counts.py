"""`evsolve counts`."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any

from typer import Argument

from evsolve._util.files import refuse_overwriting
from evsolve.cli.groups import given_flags, given_values, with_groups
from evsolve.cli.help import Heading
from evsolve.cli.options import AtLeast, AtMost, OutputOptions, ReadingOptions, TableOptions
from evsolve.cli.values import asked_runs, optional_names
from evsolve.errors import InputError

EXAMPLES = """
# Four classes, seen 91, 49, 37 and 43 times
evsolve counts 91 49 37 43
# Six ordered classes: will the next one be class 5 or higher?
evsolve counts 48 17 19 11 6 9 --ordered --at-least 5
# Count the classes in a column of a table
evsolve counts example:wine --column cultivar
"""
_METHODS_OF_OPTION = {
    "level": ("auto", "goodman", "clopper-pearson"),
    "alpha": ("auto", "goodman", "clopper-pearson"),
    "strength": ("idm",),
    "tol": ("likelihood",),
    "seed": ("likelihood",),
}
_LONGEST_QUOTE = 80


@dataclass(frozen=True)
class ColumnOptions(ReadingOptions):
    """Which column of a table is counted, and what the classes are called."""

    target: Annotated[
        str | None, Heading.COUNTING.option("COLUMN", "The column to count.", "--target", "--column")
    ] = None
    weights: Annotated[str | None, Heading.COUNTING.option("COLUMN", "A column of whole frequencies.")] = None
    categorical: Annotated[
        str | None, Heading.COUNTING.option("COLUMN", "Name the column again to take its cells as they are.")
    ] = None
    classes: Annotated[str | None, Heading.DATA.option("A,B,C", "The names of the classes, in order.")] = None


@dataclass(frozen=True)
class MethodOptions:
    """The method that turns counts into belief, and its settings."""

    method: Annotated[
        str, Heading.METHOD.option("NAME", "auto, goodman, clopper-pearson, likelihood, idm or dempster.")
    ] = "auto"
    level: Annotated[
        float | None, Heading.METHOD.option("NUMBER", "The confidence level of the intervals. Default: 0.95.")
    ] = None
    alpha: Annotated[
        float | None, Heading.METHOD.option("NUMBER", "In place of --level, one minus the level.")
    ] = None
    strength: Annotated[
        float | None, Heading.METHOD.option("NUMBER", "For idm, the unseen observations. Default: 2.")
    ] = None
    tol: Annotated[
        float | None, Heading.METHOD.option("NUMBER", "For likelihood, the standard error. Default: 0.001.")
    ] = None
    seed: Annotated[int | None, Heading.METHOD.option("N", "For likelihood, the seed. Default: 0.")] = None

    def arguments(self) -> dict[str, Any]:
        """Return the keyword arguments of `from_counts`. An option of another method is refused."""
        given = given_values(self)
        for name, methods in _METHODS_OF_OPTION.items():
            if name in given and self.method not in methods:
                raise InputError(f"--{name} is for --method {' or '.join(methods)}, not {self.method!r}.")
        if self.level is not None:
            if self.alpha is not None:
                raise InputError("Give --level or --alpha, not both.")
            if not 0 < self.level < 1:
                raise InputError(f"--level must lie between 0 and 1, not {self.level!r}.")
            level = Decimal(str(given.pop("level")))  # so that 0.95 gives 0.05 exactly
            given["alpha"] = float(1 - level)
        if "seed" in given:
            given["random_state"] = given.pop("seed")
        return given


@with_groups
def counts(
    counts: Annotated[
        list[str],
        Argument(
            metavar="COUNTS...", help="How often each class was seen, or a table with a column to count."
        ),
    ],
    column: ColumnOptions,
    how: MethodOptions,
    output: OutputOptions,
    ordered: Annotated[bool, Heading.ORDERED.switch("The classes rise in order.", "--ordered")] = False,
    at_least: AtLeast = None,
    at_most: AtMost = None,
) -> None:
    """Give belief about the next observation, from how often each class has been seen."""
    for word in counts:
        if word.startswith("--"):  # the parser lets it through, as it must a negative count
            raise InputError(f"No such option: {word}; see evsolve counts --help.")
    runs = asked_runs(at_least, at_most)
    if runs and not ordered:
        raise InputError("--at-least and --at-most need classes that rise in order; add --ordered.")
    refuse_overwriting(output.out, *counts)
    arguments = how.arguments()
    seen = _read_counts(counts, column, ordered)

    from evsolve.cli.output.counts import CountsReport

    report = CountsReport.of(seen, ordered, arguments, runs)
    with output.open() as stream:
        report.write(output.kind, stream)


def _read_counts(words: list[str], column: ColumnOptions, ordered: bool) -> dict[Any, float]:
    """Return the count of each class, in the order of the classes. `words` are numbers or name a table."""
    values = _numbers(words)
    if values is None:
        looks_like_a_list = len(words) > 1 or ("," in words[0] and column.target is None)
        if looks_like_a_list:
            typed = " ".join(words)[:_LONGEST_QUOTE]
            raise InputError(f"Give whole numbers or one table, not {typed!r}.")
        return _count_column(words[0], column, ordered)

    if len(words) > 1 and any("," in word.removesuffix(",") for word in words):
        raise InputError("Separate the counts by spaces or by commas, and write no thousands separator.")
    table_flags = given_flags(column, but=["classes"])
    if table_flags:
        raise InputError(f"{', '.join(table_flags)} can only be used with a table, not with numbers.")
    labels: list[Any] = optional_names(column.classes) or list(range(1, len(values) + 1))
    if len(labels) != len(values) or len(set(labels)) != len(labels):
        raise InputError(f"--classes must give a different name to each of the {len(values)} counts.")
    return dict(zip(labels, values, strict=True))


def _numbers(words: list[str]) -> list[float] | None:
    """Return the numbers that spaces or commas separate, or None if anything else is among them."""
    texts = []
    for word in words:
        if word != ",":
            texts += word.removesuffix(",").split(",")
    try:
        return [float(text) for text in texts]
    except ValueError:
        return None


def _count_column(source: str, column: ColumnOptions, ordered: bool) -> dict[Any, float]:
    """Return how often each class occurs in the target column of a table."""
    import numpy as np

    from evsolve._util.messages import listing
    from evsolve.tables.labels import encode_labels

    dataset = TableOptions(features="", **vars(column)).load(source)
    has_text = any(isinstance(label, str) for label in dataset.classes)
    if ordered and has_text and "classes" not in dataset.options:
        raise InputError(
            f"Text has no order of its own; list {listing(dataset.classes)} in order with --classes."
        )
    if dataset.weights is not None and (np.asarray(dataset.weights) % 1).any():
        raise InputError("The weights must be whole numbers, which count observations; these have fractions.")
    _, codes = encode_labels(dataset.target, dataset.classes)
    totals = np.bincount(codes, weights=dataset.weights, minlength=len(dataset.classes))
    return dict(zip(dataset.classes, totals.tolist(), strict=True))

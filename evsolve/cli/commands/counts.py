"""`evsolve counts`."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any

from typer import Argument, Option

from evsolve._util.files import refuse_overwriting
from evsolve.cli.options import OutputOptions, ReadingOptions, TableOptions, given_flags, names, with_groups
from evsolve.errors import InputError

_METHODS_OF_OPTION = {
    "level": ("auto", "goodman", "clopper-pearson"),
    "alpha": ("auto", "goodman", "clopper-pearson"),
    "strength": ("idm",),
    "tol": ("likelihood",),
    "seed": ("likelihood",),
}


@dataclass(frozen=True)
class ColumnOptions(ReadingOptions):
    target: Annotated[str | None, Option("--target", "--column", help="The table's column to count.")] = None
    weights: Annotated[str | None, Option(help="A column of whole frequencies.")] = None
    categorical: Annotated[str | None, Option(help="The column again, to take its cells as they are.")] = None
    classes: Annotated[str | None, Option(help="The classes in order, a,b,c.")] = None


@dataclass(frozen=True)
class MethodOptions:
    method: Annotated[str, Option(help="auto, goodman, clopper-pearson, likelihood, idm or dempster.")] = (
        "auto"
    )
    level: Annotated[float | None, Option(help="Confidence level of the intervals. Default: 0.95.")] = None
    alpha: Annotated[float | None, Option(help="In place of --level, one minus it.")] = None
    strength: Annotated[float | None, Option(help="Unseen observations of idm. Default: 2.")] = None
    tol: Annotated[float | None, Option(help="Standard error for likelihood. Default: 0.001.")] = None
    seed: Annotated[int | None, Option(help="Seed for likelihood. Default: 0.")] = None

    def arguments(self) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if value is not None}
        for name, methods in _METHODS_OF_OPTION.items():
            if name in given and self.method not in methods:
                raise InputError(f"--{name} is for --method {' or '.join(methods)}, not {self.method!r}.")
        if self.level is not None:
            if self.alpha is not None:
                raise InputError("Give --level or --alpha, not both.")
            if not 0 < self.level < 1:
                raise InputError(f"--level must lie between 0 and 1, not {self.level!r}.")
            given["alpha"] = float(1 - Decimal(str(given.pop("level"))))  # 0.95 gives 0.05 exactly
        return {"random_state" if name == "seed" else name: value for name, value in given.items()}


@with_groups
def counts(
    counts: Annotated[list[str], Argument(help="How often each class was seen (91 49 37 43), or a table.")],
    column: ColumnOptions,
    how: MethodOptions,
    output: OutputOptions,
    ordered: Annotated[bool, Option("--ordered", help="The classes rise in order.")] = False,
    at_least: Annotated[list[str] | None, Option(help="Ask about this class or a higher one.")] = None,
    at_most: Annotated[list[str] | None, Option(help="Ask about this class or a lower one.")] = None,
) -> None:
    """Give belief about the next observation, from how often each class has been seen."""
    for word in counts:
        if word.startswith("--"):  # the parser lets it through, as it must a negative count
            raise InputError(f"No such option: {word}; see evsolve counts --help.")
    queries = [("at least", name) for name in at_least or ()] + [("at most", name) for name in at_most or ()]
    if queries and not ordered:
        raise InputError("--at-least and --at-most need classes that rise in order; add --ordered.")
    refuse_overwriting(output.out, *counts)
    arguments, seen = how.arguments(), _read(counts, column, ordered)

    from evsolve.cli.output.counts import CountsReport

    report = CountsReport.of(seen, ordered, arguments, queries)
    with output.open() as stream:
        report.write(output.kind, stream)


def _read(words: list[str], column: ColumnOptions, ordered: bool) -> dict[Any, float]:
    """The count of each class, in the order of the classes."""
    try:
        values = [float(part) for word in words for part in word.removesuffix(",").split(",") if word != ","]
    except ValueError:
        if len(words) > 1 or ("," in words[0] and column.target is None):
            raise InputError(f"Give whole numbers or one table, not {' '.join(words)[:80]!r}.") from None
        return _count_column(words[0], column, ordered)
    if len(words) > 1 and any("," in word.removesuffix(",") for word in words):
        raise InputError("Separate the counts by spaces or by commas, and write no thousands separator.")
    if idle := given_flags(column, but=["classes"]):
        raise InputError(f"{', '.join(idle)} can only be used with a table, not with numbers.")
    labels: list[Any] = names(column.classes) or list(range(1, len(values) + 1))
    if not len(set(labels)) == len(labels) == len(values):
        raise InputError(f"--classes must give a different name to each of the {len(values)} counts.")
    return dict(zip(labels, values, strict=True))


def _count_column(source: str, column: ColumnOptions, ordered: bool) -> dict[Any, float]:
    import numpy as np

    from evsolve._util.messages import listing
    from evsolve.tables.labels import encode_labels

    dataset = TableOptions(features="", **vars(column)).load(source)
    if ordered and "classes" not in dataset.options and any(isinstance(c, str) for c in dataset.classes):
        raise InputError(
            f"Text has no order of its own; list {listing(dataset.classes)} in order with --classes."
        )
    if dataset.weights is not None and (np.asarray(dataset.weights) % 1).any():
        raise InputError("The weights must be whole numbers, which count observations; these have fractions.")
    _, codes = encode_labels(dataset.target, dataset.classes)
    totals = np.bincount(codes, dataset.weights, len(dataset.classes))
    return dict(zip(dataset.classes, totals.tolist(), strict=True))

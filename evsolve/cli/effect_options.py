"""The options that say which effects to compute, for `evsolve effects` and the plots of effects."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from evsolve.cli.help import Heading
from evsolve.cli.models import saved_model
from evsolve.cli.options import ModelOptions, TableOptions
from evsolve.cli.output.terminal import notes
from evsolve.cli.values import optional_names

if TYPE_CHECKING:
    import pandas as pd

    from evsolve.inference.fitted_model import FittedModel


@dataclass(frozen=True)
class EffectOptions:
    """The values to compare, how, and over which rows."""

    values: Annotated[
        str | None,
        Heading.EFFECTS.option("A,B", "The values to set it to. Default: its levels, or its quartiles."),
    ] = None
    contrast: Annotated[
        str | None,
        Heading.EFFECTS.option("NAME", "Set each value against the first: difference, ratio or odds-ratio."),
    ] = None
    by: Annotated[
        str | None, Heading.EFFECTS.option("COLUMN", "Average separately over each group of this feature.")
    ] = None
    over: Annotated[
        str | None, Heading.EFFECTS.option("FILE", "Average over these rows. Default: the training rows.")
    ] = None

    @property
    def listed_values(self) -> list[str] | None:
        return optional_names(self.values)

    @property
    def contrast_name(self) -> str | None:
        """The contrast as Python spells it. A hyphen spares the user some quotes."""
        if self.contrast == "odds-ratio":
            return "odds ratio"
        return self.contrast

    def by_column(self, model: "FittedModel") -> str | None:
        """Return the column of groups as the model spells it."""
        if self.by is None:
            return None
        return feature_meant(self.by, model)


def feature_meant(name: str, model: "FittedModel") -> str:
    """Return the feature that the user named, in whatever letter case."""
    from evsolve.tables.readers.cells import column_meant

    return column_meant(name, model.encoder.spans)


def model_and_population(
    train: str, along: str | None, effect: EffectOptions, table: TableOptions, model: ModelOptions
) -> "tuple[FittedModel, pd.DataFrame | None]":
    """Return the fitted model, and the rows of `--over` if there are any. They need no column `along`."""
    from evsolve.tables.rows import READING_OPTIONS

    saved = saved_model(train, table, model, used=READING_OPTIONS if effect.over else ())
    fitted = model.fit(table.load(train)) if saved is None else saved.model
    if effect.over is None:
        return fitted, None
    if along is not None:
        along = feature_meant(along, fitted)
    return fitted, _read_population(effect.over, fitted, along, effect.by_column(fitted), table)


def _read_population(
    path: str, model: "FittedModel", along: str | None, by: str | None, table: TableOptions
) -> "pd.DataFrame":
    import pandas as pd

    from evsolve.tables.encoding import Column, Encoder
    from evsolve.tables.rows import READING_OPTIONS, read_rows

    columns = model.encoder.columns
    needed = tuple(column for column in columns if column.name != along or along == by) or columns
    # A column of groups that the model lacks has no known levels, so its cells stay as they are written.
    others = []
    if by is not None and by not in model.encoder.spans:
        others.append(Column(by, levels=()))
    reading = {name: getattr(table, name) for name in READING_OPTIONS}
    reading["missing"] = optional_names(table.missing)

    frames = []
    for rows in read_rows(path, Encoder(needed), others=others, **reading):
        notes(rows.notes)
        frames.append(pd.concat([rows.features, rows.others], axis=1))
    return pd.concat(frames)

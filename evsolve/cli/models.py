"""Get a fitted model from what a command is given as TRAIN: a table or a saved model."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from evsolve.cli.groups import given_flags
from evsolve.cli.options import ModelOptions, TableOptions
from evsolve.cli.output.terminal import notes, waiting
from evsolve.errors import InputError

if TYPE_CHECKING:
    from evsolve.inference.fitted_model import FittedModel
    from evsolve.storage.models import SavedModel


def fitted_model(train: str, table: TableOptions, model: ModelOptions) -> "FittedModel":
    """Load the saved model at `train`, or fit a model to the table there."""
    saved = saved_model(train, table, model)
    if saved is not None:
        return saved.model
    return model.fit(table.load(train))


def saved_model(
    train: str, table: TableOptions, model: ModelOptions, used: Collection[str] = ()
) -> "SavedModel | None":
    """Load the saved model at `train`, or return None if `train` is a table.

    Options that would need a new fit are refused, except for the table options named in `used`, which the
    command needs for another file.
    """
    from evsolve.storage.archive import is_archive

    if not is_archive(train):
        return None
    from evsolve.inference.fitted_model import Settings
    from evsolve.storage.models import read_model

    unusable = given_flags(table, but=used) + given_flags(model, but=Settings._fields)
    if unusable:
        pronoun = "it" if len(unusable) == 1 else "them"
        raise InputError(
            f"{', '.join(unusable)} cannot apply to the saved model {train!r}; "
            f"leave {pronoun} out, or start from the training table."
        )
    with waiting("Loading"):
        saved = read_model(train, **model.given)
    notes(saved.mended)
    return saved

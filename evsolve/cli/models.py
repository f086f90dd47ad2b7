"""Get a fitted model from what a command is given as TRAIN: a table or a saved model."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from evsolve.cli.options import ModelOptions, TableOptions, given_flags
from evsolve.cli.output.terminal import note, waiting
from evsolve.errors import InputError

if TYPE_CHECKING:
    from evsolve.inference.fitted_model import FittedModel
    from evsolve.storage.models import SavedModel


def fitted_model(train: str, table: TableOptions, model: ModelOptions) -> "FittedModel":
    saved = saved_model(train, table, model)
    return model.fit(table.load(train)) if saved is None else saved.model


def saved_model(
    train: str, table: TableOptions, model: ModelOptions, used: Collection[str] = ()
) -> "SavedModel | None":
    """The saved model, or None for a table. `used` names table options that the command needs elsewhere."""
    from evsolve.storage.archive import is_archive

    if not is_archive(train):
        return None
    from evsolve.inference.fitted_model import Settings
    from evsolve.storage.models import read_model

    if idle := given_flags(table, but=used) + given_flags(model, but=Settings._fields):
        raise InputError(
            f"{', '.join(idle)} cannot apply to the saved model {train!r}; "
            f"leave {'it' if len(idle) == 1 else 'them'} out, or start from the training table."
        )
    with waiting("Loading"):
        saved = read_model(train, **model.given)
    for sentence in saved.mended:
        note(sentence)
    return saved

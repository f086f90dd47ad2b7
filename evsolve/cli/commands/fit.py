"""`evsolve fit`."""

from pathlib import Path
from typing import Annotated

from evsolve._util.files import refuse_overwriting
from evsolve.cli.groups import with_groups
from evsolve.cli.help import Heading
from evsolve.cli.options import ModelOptions, TableOptions, Train
from evsolve.cli.output.terminal import counted, note, notes
from evsolve.errors import InputError

EXAMPLES = """
# Fit once, and then give the saved model to any command
evsolve fit example:wine --target cultivar --features alcohol -o wine.evsolve
evsolve summary wine.evsolve
"""


@with_groups
def fit(
    train: Train,
    out: Annotated[
        Path, Heading.OUTPUT.option("FILE", "The file to write, such as model.evsolve.", "--out", "-o")
    ],
    table: TableOptions,
    model: ModelOptions,
) -> None:
    """Fit a model and save it, with its training data, for other commands to use in place of the table."""
    from evsolve.storage.archive import is_archive
    from evsolve.storage.models import SavedModel, write_model

    if is_archive(train):
        raise InputError(f"{train!r} is a saved model already; give a table to fit.")
    refuse_overwriting(out, train)
    dataset = table.load(train)
    fitted = model.fit(dataset)
    notes(fitted.notes)

    rows = dataset.features.index[fitted.evidence.source]
    ids = None if dataset.ids is None else dataset.ids.loc[rows]
    write_model(SavedModel(fitted, rows, ids), out)
    note(
        f"Saved {str(out)!r}: {len(fitted.classes)} classes, "
        f"{counted(len(fitted.encoder.columns), 'feature')}, log-likelihood {fitted.max_log_likelihood:.6g}. "
        f"It holds the {counted(rows.nunique(), 'training row')}."
    )

"""`evsolve fit`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from evsolve._util.files import refuse_overwriting
from evsolve.cli.options import ModelOptions, TableOptions, Train, with_groups
from evsolve.cli.output.terminal import counted, note
from evsolve.errors import InputError


@with_groups
def fit(
    train: Train,
    out: Annotated[Path, Option("--out", "-o", help="The file to write, such as model.evsolve.")],
    table: TableOptions,
    model: ModelOptions,
) -> None:
    """Fit a model and save it, with its training data, for use in place of TRAIN."""
    from evsolve.storage.archive import is_archive
    from evsolve.storage.models import SavedModel, write_model

    if is_archive(train):
        raise InputError(f"{train!r} is a saved model already; give a table to fit.")
    refuse_overwriting(out, train)
    dataset = table.load(train)
    fitted = model.fit(dataset)
    for line in fitted.notes:
        note(line)
    rows = dataset.features.index[fitted.evidence.source]
    write_model(SavedModel(fitted, rows, None if dataset.ids is None else dataset.ids.loc[rows]), out)
    note(
        f"Saved {str(out)!r}: {len(fitted.classes)} classes, "
        f"{counted(len(fitted.encoder.columns), 'feature')}, log-likelihood {fitted.max_log_likelihood:.6g}. "
        f"It holds the {counted(rows.nunique(), 'training row')}."
    )

from evsolve.cli.options import ModelOptions, TableOptions, Train, with_groups


@with_groups
def reproduce(train: Train, table: TableOptions, model: ModelOptions) -> None:
    """Not written yet."""
    print(model.fit(table.load(train)))

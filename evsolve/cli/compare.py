from evsolve.cli.options import ModelOptions, TableOptions, Train, with_groups


@with_groups
def compare(train: Train, table: TableOptions, model: ModelOptions) -> None:
    """Not written yet."""
    print(model.fit(table.load(train)))

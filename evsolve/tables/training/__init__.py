"""The steps of `load_dataset`: choose the columns, give them types, then check the target and features."""

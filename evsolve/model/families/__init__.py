"""A family is the only code that knows a likelihood."""

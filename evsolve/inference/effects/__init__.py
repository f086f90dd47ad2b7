"""Effects: the quantities that people report, each with the interval that the extension principle (1) gives.

`table.effects` gives adjusted probabilities and their contrasts. `columns` makes the rows over which they
are averaged, `means` turns those into a function of the coefficients, and `extremes` finds its range.
`combinations` and `effective_values` need only profiles of linear functions.
"""

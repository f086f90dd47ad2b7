"""From a fit to the belief function of each new row.

`predictor` is the way in. `reductions` may swap the fit for a smaller one, and `routes` choose the method.
"""

"""Possibility distributions of functions of the coefficients, and their intervals.

The *excess* of a value is -ln(possibility): how much the loss must rise for the function to take that value.
An interval ends where the excess reaches the *level*, -ln of the cut's possibility.

`level.find_level` finds that point for every kind of interval; its callers differ in how they evaluate the
excess. `profile.Profile` holds linear functions exactly. `descent.least_values` finds the extremes of
smooth functions over a `region.Region`, by holding one linear function after another.
`proximal.Search` does so for a function of many rows, whose extremes can lie inside the region.
"""

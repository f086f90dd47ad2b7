"""Checks of a model against its data, since a wrong model gives narrow intervals too.

They all rest on the plain likelihood of counted observations. `plain_fit.obstacle` says where there is none.
"""

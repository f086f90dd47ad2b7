"""The cut that turns a possibility distribution into an interval, and the confidence level that it has.

In large samples -2 ln(possibility) at the truth is chi-squared on one degree of freedom. That ties each
level to a possibility, as long as the weights count observations.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Self, TypeVar, cast

import numpy as np
from scipy.special import chdtr, chdtrc, chdtri

from evsolve._util.checks import checked_range
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.inference.checks.chi_squared import LEAST_CHANCE, chi_squared_tail
from evsolve.inference.checks.grouped import chosen_dispersion
from evsolve.inference.checks.plain_fit import weights_are_counts
from evsolve.inference.evidence import Evidence
from evsolve.model.fitted import Fit

_Method = TypeVar("_Method", bound=Callable[..., Any])

DEFAULT_LEVEL = 0.95
# Outside these, the possibilities' own accuracy cannot place an interval's end.
_POSSIBILITIES = (1e-6, 0.99)
_LEVELS = (0.12, 0.999999)

SAMPLING_WEIGHTS = (
    "The weights are not whole numbers, so they do not count observations, and no p-value or confidence "
    "level is given. The intervals and possibilities treat the weights as counts: larger weights narrow "
    "them, whatever the size of the sample."
)


@dataclass(frozen=True)
class Cut:
    """An interval holds the values of at least this possibility. `level` is None where none can be stated.

    As in quasi-likelihood, the loss is divided by `dispersion` before it gives a possibility or a test.
    """

    possibility: float
    level: float | None
    dispersion: float = 1.0

    @classmethod
    def of(cls, level: float | None = None, possibility: float | None = None) -> Self:
        """Return the cut for the user's choice of a level, of a possibility, or of neither."""
        if level is not None and possibility is not None:
            choices = option("level", ...), option("possibility", ...)
            raise InputError(message("Give {} or {}, not both.", *choices))
        if possibility is not None:
            possibility = checked_range("possibility", possibility, *_POSSIBILITIES)
            statistic = -2 * np.log(possibility)
            return cls(possibility, float(chdtr(1, statistic)))
        if level is None:
            level = DEFAULT_LEVEL
        level = checked_range("level", level, *_LEVELS)
        statistic = chdtri(1, 1 - level)
        return cls(float(np.exp(-statistic / 2)), level)

    def given(self, evidence: Evidence) -> Self:
        """Return the same cut, without its level if the weights of these data are not counts."""
        if weights_are_counts(evidence):
            return self
        return replace(self, level=None)

    def dispersed(self, dispersion: Any, fit: Fit, evidence: Evidence) -> Self:
        """Return the same cut under the user's `dispersion`, which is a number or "auto"."""
        return replace(self, dispersion=chosen_dispersion(dispersion, fit, evidence))

    @property
    def excess(self) -> float:
        """How far the loss has risen at the end of an interval."""
        return float(-np.log(self.possibility)) * self.dispersion

    def statistic(self, excess: float) -> float:
        """Return the likelihood-ratio statistic of a hypothesis that raises the loss by `excess`."""
        return 2 * excess / self.dispersion

    def plausibility(self, excess: float) -> float:
        """Return the plausibility of that hypothesis, which is never quite zero."""
        return max(float(np.exp(-excess / self.dispersion)), LEAST_CHANCE)

    def p_value(self, excess: float, df: int = 1) -> float:
        """Return the p-value of that hypothesis, if it holds `df` functions of the coefficients."""
        return chi_squared_tail(self.statistic(excess), df)

    @property
    def alpha(self) -> float:
        """The p-value of a value at the end of the interval."""
        return float(chdtrc(1, -2 * np.log(self.possibility)))

    @property
    def label(self) -> str:
        """The cut's name in a heading or a legend, such as "95% level" or "cut 0.1465"."""
        if self.level is None:
            return f"cut {self.possibility:.4g}"
        return f"{percent(self.level)} level"

    def __str__(self) -> str:
        details = f"possibility {self.possibility:.4g}"
        if self.dispersion != 1:
            details += f", dispersion {self.dispersion:.4g}"
        if self.level is None:
            return details
        return f"the {self.label} ({details})"


def percent(level: float) -> str:
    """Return a level in per cent, with enough digits to tell it from 100%."""
    nines = int(-np.log10(max(1 - level, 1e-15)))
    digits = max(4, nines + 2)
    return f"{100 * level:.{digits}g}%"


class BareCutError(InputError, TypeError):
    """A number was passed without saying whether it is a level or a possibility."""


def cut_by_keyword(positional: int) -> Callable[[_Method], _Method]:
    """Decorate a method that takes this many arguments by position, to explain why it takes no more."""

    def decorate(method: _Method) -> _Method:
        @wraps(method)
        def checked(*arguments: Any, **options: Any) -> Any:
            if len(arguments) > 1 + positional:  # the first is `self`
                raise BareCutError(
                    f"{method.__name__} cannot tell a confidence level from a possibility; name the number, "
                    "as in level=0.95 or possibility=0.1465."
                )
            return method(*arguments, **options)

        return cast(_Method, checked)

    return decorate

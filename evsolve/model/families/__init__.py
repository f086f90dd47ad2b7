"""A family is the only code that knows a likelihood."""

from evsolve._util.checks import checked_choice
from evsolve._util.wording import on_command_line
from evsolve.errors import InputError
from evsolve.model.families.base import Family
from evsolve.model.families.cumulative import Cumulative
from evsolve.model.families.links import LOGIT, PROBIT
from evsolve.model.families.softmax import Softmax

# For each model: its family, its link, and whether its classes rise in order.
MODELS = {
    "logit": (Softmax, LOGIT, False),
    "probit": (Cumulative, PROBIT, False),
    "ordinal": (Cumulative, LOGIT, True),
    "ordinal-probit": (Cumulative, PROBIT, True),
}


def family_of(model: str, n_classes: int) -> Family:
    kind, link, ordered = MODELS[checked_choice("model", model, MODELS)]
    if model == "probit" and n_classes > 2:
        other = "--model ordinal-probit" if on_command_line() else "EvidentialOrdinalRegression"
        raise InputError(
            f"Only binary classification is supported by the probit model, and there are {n_classes} "
            f"classes; use the logistic model or, if they rise in order, {other}."
        )
    return kind(n_classes, model, link, ordered)

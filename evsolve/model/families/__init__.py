"""A family is the only code that knows a likelihood."""

from typing import NamedTuple

from evsolve._util.checks import checked_choice
from evsolve._util.wording import Message, message
from evsolve.errors import InputError
from evsolve.model.families.base import Family
from evsolve.model.families.cumulative import Cumulative, Ordinal
from evsolve.model.families.links import LOGIT, PROBIT, Link
from evsolve.model.families.softmax import Softmax


class Model(NamedTuple):
    """What the name of a model stands for."""

    family: type[Family]
    link: Link


MODELS = {
    "logit": Model(Softmax, LOGIT),
    "probit": Model(Cumulative, PROBIT),
    "ordinal": Model(Ordinal, LOGIT),
    "ordinal-probit": Model(Ordinal, PROBIT),
}


def family_of(model: str, n_classes: int) -> Family:
    """Return the family of the model with this name, for so many classes."""
    kind, link = MODELS[checked_choice("model", model, MODELS)]
    if kind is Cumulative and n_classes > 2:
        ordinal = Message("EvidentialOrdinalRegression", f"--model ordinal-{link.name}")
        raise InputError(
            message(
                "Only binary classification is supported by the {} model, and there are {} "
                "classes; use the logistic model or, if they rise in order, {}.",
                model,
                n_classes,
                ordinal,
            )
        )
    return kind(n_classes, model, link)

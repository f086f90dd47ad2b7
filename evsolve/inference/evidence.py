"""What a fitted model rests on, read from what users pass to `fit`."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats, Ints
from evsolve._util.checks import checked_choice, checked_number
from evsolve._util.messages import listing
from evsolve._util.wording import option
from evsolve.belief import GaussianFuzzyVector, GaussianRandomFuzzyVector
from evsolve.belief.labels import Labels, natural_order
from evsolve.errors import InputError
from evsolve.model.families import family_of
from evsolve.model.likelihood import TrainingSet
from evsolve.model.priors import Prior
from evsolve.tables import inputs
from evsolve.tables.arguments import sort_arguments
from evsolve.tables.design import Design, PlainDesign
from evsolve.tables.formulas.design import FormulaDesign
from evsolve.tables.targets import labelled


class Evidence(NamedTuple):
    """The classes stand in the order that was declared, or else are sorted."""

    training: TrainingSet
    variables: Floats  # of the training rows, from which the design made their features
    design: Design
    classes: Labels
    prior: Prior
    declared: bool  # whether the user gave the order of the classes
    named: bool  # whether the columns had names
    source: Ints  # each training row's position in the table that it came from
    target: str | None = None  # the name of the column of classes

    @property
    def order(self) -> Labels | None:
        """The classes from lowest to highest, if they rise."""
        return self.classes if self.declared else natural_order(self.classes)

    def encode(self, X: Any) -> Floats:
        """The user's rows as a matrix, in the user's units."""
        X = inputs.framed(X)
        return self.design.matrix(self.variables_of(X), X.index if isinstance(X, pd.DataFrame) else None)

    def variables_of(self, X: Any) -> Floats:
        table = inputs.as_table(X)
        by_name = isinstance(table, pd.DataFrame) and self.named and (table is X or hasattr(X, "to_pandas"))
        return inputs.encode(self.design.encoder, table, by_name)

    @property
    def options(self) -> dict[str, Any]:
        """Those with which `read_evidence` would give this."""
        return {
            "classes": self.classes.tolist() if self.declared else None,
            "soft_targets": self.training.smoothing is not None,
            "l2": "auto" if self.prior.tuned else self.prior.l2,
            "l1": self.prior.l1,
            "prior": self.prior.random or self.prior.gaussian,
            "standardize": self.prior.standardize and not self.prior.tuned,
            "formula": getattr(self.design, "text", None),
        }


def read_evidence(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    trials: Any = None,
    model: str = "logit",
    formula: str | None = None,
    classes: Any = None,
    soft_targets: bool = False,
    **penalties: Any,
) -> Evidence:
    """Check and encode training data. The options are the estimator's; `penalties` go to `checked_prior`."""
    checked_choice("soft_targets", soft_targets, (True, False))
    prior = checked_prior(**penalties)
    X = X if isinstance(X, pd.Series) else inputs.framed(X)  # to fit, a Series is a column, which is refused
    table, named = inputs.as_table(X), isinstance(X, pd.DataFrame) or hasattr(X, "to_pandas")
    table, y, trials, terms = sort_arguments(table, y, trials, formula, named)
    encoder = inputs.encoder_for(table, for_formula=formula is not None)
    variables = np.array(inputs.encode(encoder, table, by_name=False), order="F")
    rows = labelled(len(variables), y, inputs.checked_weights(sample_weight, len(variables)), trials, classes)
    inputs.check_aligned(X=X, y=y, sample_weight=sample_weight, trials=trials)
    if len(rows.source) != len(variables) or trials is not None:
        variables = variables[rows.source]

    target = str(y.name) if trials is None and isinstance(y, pd.Series) and y.name is not None else None
    family = family_of(model, len(rows.classes))
    if family.ordered and not rows.declared and natural_order(rows.classes) is None:
        raise InputError(
            f"The classes {listing(rows.classes)} are text, which has no order; list them from lowest to "
            f"highest with {option('classes', ...)}."
        )
    design: Design = PlainDesign(encoder)
    index = None
    if formula is not None and terms is not None:
        index = pd.DataFrame(table).index[rows.source]
        full = bool(prior.l2 or prior.l1 or prior.tuned)
        design = FormulaDesign.learn(encoder, formula, terms, full, variables, rows.weights, index)
    training = TrainingSet.of(
        design.matrix(variables, index), rows.codes, rows.weights, family, bool(soft_targets)
    )
    return Evidence(
        training, variables, design, rows.classes, prior, rows.declared, named, rows.source, target
    )


def checked_prior(l2: Any = 0.0, l1: Any = 0.0, prior: Any = None, standardize: Any = False) -> Prior:
    tuned, random = isinstance(l2, str) and l2 == "auto", None
    standardize = bool(checked_choice("standardize", standardize, (True, False))) or tuned
    l2, l1 = 0.0 if tuned else checked_number("l2", l2), checked_number("l1", l1)
    if isinstance(prior, GaussianRandomFuzzyVector):
        random = prior if np.any(prior.precision) and prior.covariance.any() else None
        prior = (
            prior.shape
            if random or prior.is_probability
            else GaussianFuzzyVector(prior.mean, prior.precision)
        )
    if prior is not None and not isinstance(prior, GaussianFuzzyVector):
        raise InputError(
            f"prior must be a GaussianFuzzyVector or GaussianRandomFuzzyVector, not {type(prior).__name__}."
        )
    if random and (l1 or tuned):
        raise InputError("A random prior cannot be joined with l1 or with l2='auto'.")
    return Prior(l2, l1, prior, standardize, tuned, random)

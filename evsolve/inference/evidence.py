"""What a fitted model rests on, read from what users pass to `fit`."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats, Ints
from evsolve._util.checks import checked_choice
from evsolve._util.messages import listing
from evsolve._util.wording import message, option
from evsolve.belief.labels import Labels, natural_order
from evsolve.errors import InputError
from evsolve.inference.prior_options import checked_prior, options_of
from evsolve.model.families import MODELS, family_of
from evsolve.model.priors import Prior
from evsolve.model.training import TrainingSet
from evsolve.tables import inputs
from evsolve.tables.arguments import sort_arguments
from evsolve.tables.design import Design, PlainDesign
from evsolve.tables.formulas.design import FormulaDesign
from evsolve.tables.matrices import Matrix, dense, has_rare_columns
from evsolve.tables.span.coordinates import Span
from evsolve.tables.targets import labelled


class Evidence(NamedTuple):
    """The training rows, how they were encoded, and the prior.

    The classes stand in the order that was declared, or else are sorted. With a `span`, the features of
    `training` are coordinates in it, and otherwise they are the design's columns. Those and the variables may
    be sparse; a fit needs them `dense`, or in a span.
    """

    training: TrainingSet
    variables: Matrix  # of the training rows, from which the design made their features
    design: Design
    classes: Labels
    prior: Prior
    declared: bool  # whether the user gave the order of the classes
    named: bool  # whether the columns had names
    source: Ints  # each training row's position in the table that it came from
    target: str | None = None  # the name of the column of classes
    span: Span | None = None

    @property
    def order(self) -> Labels | None:
        """The classes from lowest to highest, if they rise."""
        return self.classes if self.declared else natural_order(self.classes)

    @property
    def formula(self) -> str | None:
        """The text of the formula, if there is one."""
        return getattr(self.design, "text", None)

    @property
    def takes_sparse(self) -> bool:
        """Whether new rows may stay sparse. Only a span can use them so, and no formula can."""
        return self.span is not None and isinstance(self.design, PlainDesign)

    def encode(self, X: Any) -> Floats:
        """Return the user's rows as a matrix of the features that `training` has."""
        X = inputs.framed(X)
        index = X.index if isinstance(X, pd.DataFrame) else None
        if self.span is None:
            return self.design.matrix(self.variables_of(X), index)
        variables = self.variables_of(X, keep_sparse=self.takes_sparse)
        return self.span.coordinates(self.design.matrix(variables, index))

    def without_span(self) -> "Evidence":
        """Return the same evidence with the design's columns as its features."""
        if self.span is None:
            return self
        training = replace(self.training, features=self.design.matrix(self.variables))
        return self._replace(training=training, prior=replace(self.prior, span_units=None), span=None)

    def dense(self) -> "Evidence":
        """Return the same evidence with the design's columns as its features, and with no sparse matrix."""
        if isinstance(self.variables, np.ndarray):
            return self.without_span()
        variables = np.asfortranarray(dense(self.variables))
        training = replace(self.training, features=self.design.matrix(variables))
        return self.without_span()._replace(training=training, variables=variables)

    def variables_of(self, X: Any, keep_sparse: bool = False) -> Matrix:
        """Return the encoded variables of the user's rows. Columns go by name if both tables have names."""
        table = inputs.as_table(X, keep_sparse)
        has_names = isinstance(table, pd.DataFrame) and (table is X or hasattr(X, "to_pandas"))
        by_name = has_names and self.named
        return inputs.encode(self.design.encoder, table, by_name)

    @property
    def options(self) -> dict[str, Any]:
        """The options with which `read_evidence` would give this evidence."""
        options = {
            "classes": self.classes.tolist() if self.declared else None,
            "soft_targets": self.training.smoothing is not None,
            **options_of(self.prior),
            "formula": self.formula,
        }
        if self.prior.standardize and _looks_like_text(self.design, self.variables, self.training.weights):
            options["standardize"] = True  # which is then not the default
        return options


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
    keep_sparse: bool = False,
    **penalties: Any,
) -> Evidence:
    """Check and encode training data. The options are the estimator's; `penalties` go to `checked_prior`."""
    checked_choice("soft_targets", soft_targets, (True, False))
    prior = checked_prior(**penalties)
    if not isinstance(X, pd.Series):  # to fit, a Series is a column, which is refused
        X = inputs.framed(X)
    named = isinstance(X, pd.DataFrame) or hasattr(X, "to_pandas")
    table = inputs.as_table(X, keep_sparse and formula is None)
    table, y, trials, terms = sort_arguments(table, y, trials, formula, named)

    encoder = inputs.encoder_for(table, for_formula=formula is not None)
    variables = inputs.encode(encoder, table, by_name=False)
    if isinstance(variables, np.ndarray):  # it may still be the user's own array
        variables = np.array(variables, order="F")
    n_rows = variables.shape[0]
    max_weight = MODELS[checked_choice("model", model, MODELS)].family.max_weight
    weights = inputs.checked_weights(sample_weight, n_rows, max_weight)
    rows = labelled(n_rows, y, weights, trials, classes, max_weight)
    inputs.check_aligned(X=X, y=y, sample_weight=sample_weight, trials=trials)
    if len(rows.source) != n_rows or trials is not None:
        variables = variables[rows.source]

    family = family_of(model, len(rows.classes))
    if family.needs_class_order and not rows.declared:
        _check_natural_order(rows.classes)

    design: Design = PlainDesign(encoder)
    index = None
    if formula is not None and terms is not None:
        index = pd.DataFrame(table).index[rows.source]
        penalised = bool(prior.l2 or prior.l1 or prior.tuned)
        design = FormulaDesign.learn(encoder, formula, terms, penalised, variables, rows.weights, index)
    features = design.matrix(variables, index)
    standardises_by_default = prior.standardize and penalties.get("standardize") is None
    if standardises_by_default and _looks_like_text(design, variables, rows.weights):
        prior = replace(prior, standardize=False)
    return Evidence(
        training=TrainingSet.of(features, rows.codes, rows.weights, family, bool(soft_targets)),
        variables=variables,
        design=design,
        classes=rows.classes,
        prior=prior,
        declared=rows.declared,
        named=named,
        source=rows.source,
        target=_target_name(y, trials),
    )


def _looks_like_text(design: Design, variables: Matrix, weights: Floats) -> bool:
    """Tell whether the table is of numbers with rare columns. Rare levels say nothing of other columns."""
    has_categories = any(column.levels is not None for column in design.encoder.columns)
    return not has_categories and has_rare_columns(variables, weights)


def _check_natural_order(classes: Labels) -> None:
    if natural_order(classes) is None:
        raise InputError(
            message(
                "The classes {} are text, which has no order; list them from lowest to highest with {}.",
                listing(classes),
                option("classes", ...),
            )
        )


def _target_name(y: Any, trials: Any) -> str | None:
    """Return the name of the column of classes. With trials, `y` holds counts and there is no such column."""
    if trials is None and isinstance(y, pd.Series) and y.name is not None:
        return str(y.name)
    return None

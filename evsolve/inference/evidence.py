"""What a fitted model rests on, read from what users pass to `fit`."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve._util.checks import checked_choice, checked_number
from evsolve.belief import GaussianFuzzyVector
from evsolve.belief.labels import Labels, natural_order
from evsolve.errors import InputError
from evsolve.model.families.softmax import Softmax
from evsolve.model.likelihood import TrainingSet
from evsolve.model.priors import Prior
from evsolve.tables import inputs
from evsolve.tables.design import Design, PlainDesign
from evsolve.tables.labels import encode_labels


class Evidence(NamedTuple):
    """The classes stand in the order that was declared, or else are sorted."""

    training: TrainingSet
    variables: Floats  # of the training rows, from which the design made their features
    design: Design
    classes: Labels
    prior: Prior
    declared: bool  # whether the user gave the order of the classes
    named: bool  # whether the columns had names

    @property
    def order(self) -> Labels | None:
        """The classes from lowest to highest, if they rise."""
        return self.classes if self.declared else natural_order(self.classes)

    @property
    def options(self) -> dict[str, Any]:
        """Those with which `read_evidence` would give this."""
        return {
            "classes": self.classes.tolist() if self.declared else None,
            "soft_targets": self.training.smoothing is not None,
            "l2": self.prior.l2,
            "l1": self.prior.l1,
            "prior": self.prior.gaussian,
        }


def read_evidence(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    classes: Any = None,
    soft_targets: bool = False,
    l2: float = 0.0,
    l1: float = 0.0,
    prior: GaussianFuzzyVector | None = None,
) -> Evidence:
    """Check and encode training data. The options are the estimator's."""
    checked_choice("soft_targets", soft_targets, (True, False))
    X = X if isinstance(X, pd.Series) else inputs.framed(X)  # to fit, a Series is a column, which is refused
    table = inputs.as_table(X)
    encoder = inputs.encoder_for(table)
    variables = np.array(inputs.encode(encoder, table, by_name=False), order="F")
    labels, codes = encode_labels(y, classes)
    if len(codes) != len(variables):
        raise InputError(f"X has {len(variables)} rows but y has {len(codes)}.")
    weights = inputs.checked_weights(sample_weight, len(variables))
    inputs.check_aligned(X=X, y=y, sample_weight=sample_weight)
    if classes is None and sample_weight is not None and not weights.all():
        # A row of weight zero is absent, and so is a class that has no other.
        variables, weights, kept = variables[weights > 0], weights[weights > 0], labels[codes[weights > 0]]
        labels, codes = encode_labels(kept)
    declared = classes is not None
    if not declared and (ranked := _ordered_categories(y)) is not None:
        declared, order = True, np.argsort(ranked.get_indexer(labels))
        labels, codes = labels[order], np.argsort(order)[codes]
    if not weights.all():
        variables, codes, weights = variables[weights > 0], codes[weights > 0], weights[weights > 0]
    design = PlainDesign(encoder)
    return Evidence(
        TrainingSet.of(design.matrix(variables), codes, weights, Softmax(len(labels)), bool(soft_targets)),
        variables,
        design,
        labels,
        checked_prior(l2, l1, prior),
        declared,
        named=isinstance(X, pd.DataFrame) or hasattr(X, "to_pandas"),
    )


def _ordered_categories(y: Any) -> pd.Index | None:
    dtype = y.dtypes.iloc[0] if isinstance(y, pd.DataFrame) else getattr(y, "dtype", None)
    return dtype.categories if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered else None


def checked_prior(l2: Any, l1: Any, gaussian: Any) -> Prior:
    if gaussian is not None and not isinstance(gaussian, GaussianFuzzyVector):
        raise InputError(f"prior must be a GaussianFuzzyVector, not {type(gaussian).__name__}.")
    return Prior(checked_number("l2", l2), checked_number("l1", l1), gaussian)

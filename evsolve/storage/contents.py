"""What a saved model's document and arrays hold, and the checks of them on reading.

A reader raises ValueError, KeyError or the like for a part that is not as it was written.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from evsolve._util.arrays import Floats, Ints
from evsolve._util.checks import checked_number
from evsolve._util.messages import quote
from evsolve._util.version import __version__
from evsolve.belief import GaussianFuzzyVector, GaussianRandomFuzzyVector
from evsolve.belief.labels import Labels
from evsolve.errors import InputError
from evsolve.inference.combination import sample_sizes
from evsolve.inference.evidence import Evidence
from evsolve.inference.fitted_model import FittedModel, Settings
from evsolve.inference.prior_options import checked_prior
from evsolve.model.families import family_of
from evsolve.model.priors import Prior
from evsolve.model.training import TrainingSet
from evsolve.solvers.registry import MODES
from evsolve.storage.designs import read_design
from evsolve.tables import inputs
from evsolve.tables.encoding import Encoder
from evsolve.tables.labels import encode_labels
from evsolve.tables.matrices import Matrix, compressed

Document = dict[str, Any]
Arrays = dict[str, NDArray[Any]]

_NOT_SAVED = ("n_jobs",)  # it belongs to the machine
_SAVED_ELSEWHERE = ("classes", "prior", "formula")
_SETTINGS_OF_THE_PRIOR = ("l2", "l1", "standardize", "kernel", "gamma")
_SETTINGS_OF_THE_FIT = (*_SETTINGS_OF_THE_PRIOR, "soft_targets")  # the others are those of `Settings`


def document_of(model: FittedModel, ids: pd.Series | None) -> Document:
    """Return all that is saved of a model as JSON: everything but its arrays."""
    evidence = model.evidence
    settings = model.settings._asdict() | evidence.options
    for name in _NOT_SAVED + _SAVED_ELSEWHERE:
        settings.pop(name, None)

    document: Document = {
        "written_by": f"evsolve {__version__}",
        "settings": settings,
        "target": evidence.target,
        "model": evidence.training.family.name,
        "chosen_l2": None,
        "chosen_gamma": None,
        "formula": evidence.design.to_dict(),
        "encoder": evidence.design.encoder.to_dict(),
        "named_features": evidence.named,
        "classes": None,
        "declared_classes": evidence.declared,
        "sample_sizes": sample_sizes(model.fit),
        "ids": None,
    }
    if evidence.prior.tuned:
        document["chosen_l2"] = evidence.prior.l2
    if evidence.prior.gamma_tuned:
        document["chosen_gamma"] = evidence.prior.gamma
    if evidence.classes.dtype == object:  # as an array, these would need a pickle
        document["classes"] = [_plain_label(label) for label in evidence.classes]
    if ids is not None:
        document["ids"] = {"column": ids.name, "values": ids.tolist()}
    return document


def _plain_label(label: Any) -> Any:
    """Return a label as a value that JSON gives back unchanged, or refuse it."""
    value = label
    if isinstance(label, np.generic):
        value = label.item()
    if type(value) not in (str, int, float, bool):
        raise InputError(
            f"The class {quote(label)} cannot be saved; use text, numbers or booleans as labels."
        )
    return value


def arrays_of(evidence: Evidence, rows: pd.Index) -> Arrays:
    """Return the arrays that are saved: the training data, the numbers of their rows, and any prior."""
    training = evidence.training
    arrays = _arrays_of_variables(evidence.variables) | {"codes": training.codes, "weights": training.weights}
    if training.smoothing is not None:
        arrays["smoothing"] = training.smoothing
    arrays["rows"] = rows.to_numpy(dtype=np.int64)
    if evidence.classes.dtype != object:
        arrays["classes"] = evidence.classes

    prior = evidence.prior
    if prior.random:
        arrays["prior_mode"] = prior.random.mean
        arrays["prior_covariance"] = prior.random.covariance
        arrays["prior_precision"] = np.atleast_1d(prior.random.precision)
    elif prior.gaussian is not None:
        arrays["prior_mode"] = prior.gaussian.mode
        arrays["prior_precision"] = prior.gaussian.precision
    return arrays


def _arrays_of_variables(variables: Matrix) -> Arrays:
    """Return the training rows as one array or, if they are sparse, as the three of the CSR form."""
    if not sparse.issparse(variables):
        return {"features": variables}
    return {
        "feature_values": variables.data,
        "feature_columns": variables.indices,
        "feature_starts": variables.indptr,
    }


def migrated(document: Document) -> Document:
    """Return the document with the entries that its format lacked."""
    if document["version"] == 1:
        document = document | {"model": "logit", "formula": None, "chosen_l2": None, "target": None}
        document["settings"] = {**document["settings"], "standardize": False}
    settings = document["settings"]
    if "kernel" not in settings:
        # Before there were kernels, l2="auto" standardised the columns even beside standardize=False.
        standardize = settings["standardize"]
        if standardize is False:
            standardize = None
        added = {"standardize": standardize, "kernel": None, "gamma": "auto"}
        document = document | {"settings": settings | added}
    return document


def read_settings(document: Document) -> Settings:
    """Return the saved settings that may change without a new fit."""
    options = dict(document["settings"])
    for name in _SETTINGS_OF_THE_FIT:
        del options[name]
    settings = Settings(**options)
    _require(settings.mode in MODES and isinstance(settings.solver, str), "settings")
    return settings


def read_evidence(document: Document, arrays: Arrays) -> tuple[Evidence, list[str]]:
    """Return what the model was fitted to, and a sentence for each mended fault of its design."""
    classes = _read_classes(document, arrays)
    prior = _read_prior(document, arrays)
    encoder = Encoder.from_dict(document["encoder"])
    n_columns = len(encoder.columns)
    _require(len(encoder.spans) == len(set(encoder.columns)) == n_columns, "columns")

    codes = _read_codes(arrays, len(classes))
    variables = _read_variables(arrays, (len(codes), len(encoder.feature_names)))
    _require(document["formula"] is None or not sparse.issparse(variables), "features")
    weights = inputs.checked_weights(arrays["weights"], len(codes))
    _require(weights.all(), "weights")
    smoothing = None
    if document["settings"]["soft_targets"]:
        smoothing = _read_smoothing(arrays, len(codes), len(classes))

    has_prior = "prior_mode" in arrays
    design, mended = read_design(
        document["version"], document["formula"], encoder, variables, weights, by_position=has_prior
    )
    features = design.matrix(variables)
    _require(features.shape[1] == len(design.feature_names), "terms")
    family = family_of(document["model"], len(classes))

    target = document["target"]
    if target is not None:
        target = str(target)
    _, source = np.unique(arrays["rows"], return_inverse=True)
    evidence = Evidence(
        training=TrainingSet(features, codes, weights, smoothing, family),
        variables=variables,
        design=design,
        classes=classes,
        prior=prior,
        declared=bool(document["declared_classes"]),
        named=bool(document["named_features"]),
        source=source,
        target=target,
    )
    return evidence, mended


def _read_variables(arrays: Arrays, shape: tuple[int, int]) -> Matrix:
    """Return the encoded training rows, which must have this shape."""
    if "feature_values" not in arrays:
        variables = arrays["features"].astype(np.float64, casting="safe", copy=False)
        _require(variables.shape == shape and np.isfinite(variables).all(), "features")
        return variables
    values = arrays["feature_values"].astype(np.float64, casting="safe", copy=False)
    columns = arrays["feature_columns"].astype(np.int64, casting="safe")
    starts = arrays["feature_starts"].astype(np.int64, casting="safe")
    _require(np.isfinite(values).all() and (np.diff(starts) >= 0).all(), "features")
    rows = sparse.csr_array((values, columns, starts), shape=shape)
    rows.check_format()  # SciPy's products trust the indices
    return compressed(rows)


def _read_classes(document: Document, arrays: Arrays) -> Labels:
    """Return the labels, which are in the document unless they all have one NumPy type."""
    listed = document["classes"]
    classes = arrays["classes"] if listed is None else np.array(listed, dtype=object)
    encode_labels(classes, classes)  # which refuses labels that a fit would refuse
    return classes


def _read_prior(document: Document, arrays: Arrays) -> Prior:
    """Return the penalties and the prior. What was chosen from the data is not chosen again."""
    options = {name: document["settings"][name] for name in _SETTINGS_OF_THE_PRIOR}
    prior = checked_prior(prior=_read_gaussian(arrays), **options)
    if prior.tuned:
        prior = replace(prior, l2=checked_number("l2", document["chosen_l2"], positive=True))
    if prior.gamma_tuned:
        prior = replace(prior, gamma=checked_number("gamma", document["chosen_gamma"], positive=True))
    return prior


def _read_gaussian(arrays: Arrays) -> GaussianFuzzyVector | GaussianRandomFuzzyVector | None:
    """Return the user's `prior`, if there was one."""
    if "prior_covariance" in arrays:
        precision = arrays["prior_precision"]
        if precision.ndim != 2:  # an infinite precision is saved as one number
            precision = precision.item()
        return GaussianRandomFuzzyVector(arrays["prior_mode"], arrays["prior_covariance"], precision)
    if "prior_mode" in arrays:
        return GaussianFuzzyVector(arrays["prior_mode"], arrays["prior_precision"])
    return None


def _read_codes(arrays: Arrays, n_classes: int) -> Ints:
    """Return the position of each training row's class."""
    codes = arrays["codes"].astype(np.int64, casting="safe", copy=False)
    _require(codes.ndim == 1 and codes.min() >= 0 and codes.max() < n_classes, "labels")
    return codes


def _read_smoothing(arrays: Arrays, n_rows: int, n_classes: int) -> Floats:
    """Return the share of each row's label that soft targets give to each other class."""
    smoothing = arrays["smoothing"].astype(np.float64, casting="safe")
    in_range = (smoothing >= 0) & (smoothing <= 1 / n_classes)
    _require(smoothing.shape == (n_rows,) and in_range.all(), "soft targets")
    return smoothing


def read_rows(document: Document, arrays: Arrays) -> tuple[list[int], pd.Index, pd.Series | None]:
    """Return the sizes of the samples that were combined, and the numbers and ids of the training rows."""
    sizes = document["sample_sizes"]
    rows = pd.Index(arrays["rows"].astype(np.int64, casting="safe"))
    _require(all(isinstance(size, int) and size > 0 for size in sizes), "samples")
    _require(sum(sizes) == len(rows) == len(arrays["codes"]), "rows")

    ids = document["ids"]
    if not ids:
        return sizes, rows, None
    values = [str(value) for value in ids["values"]]
    return sizes, rows, pd.Series(values, rows, name=str(ids["column"]))


def _require(condition: Any, part: str) -> None:
    """Report that this part of the file is damaged, unless the condition holds."""
    if not condition:
        raise ValueError(f"its {part} are not valid")

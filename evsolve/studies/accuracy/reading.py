"""Read the user's tables as one of a study's models needs them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing, indexable

from evsolve._util.checks import checked_choice, checked_count, checked_number
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.inference.evidence import Evidence, read_evidence
from evsolve.inference.predictive.monte_carlo import MAX_DRAWS
from evsolve.solvers.registry import MODES, SolverChoice
from evsolve.studies.accuracy.models import StudiedModel
from evsolve.studies.accuracy.splits import Preparation, Probe, Sampler, Table, n_rows_of
from evsolve.tables import inputs
from evsolve.tables.formulas.design import FormulaDesign
from evsolve.tables.matrices import Matrix
from evsolve.tables.targets import labelled


class Data(NamedTuple):
    """The study's data, as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any
    trials: Any
    classes: Any
    test: Any


def read_model(
    data: Data,
    steps: Any,
    *,
    components: int | None = None,
    mode: str = "exact",
    solver: str = "auto",
    soft_targets: bool = True,
    tol: float = 1e-3,
    draws: int | None = None,
    **model: Any,
) -> tuple[StudiedModel, dict[str, Any]]:
    """Return a model with the tables that it draws from, and its settings as plain values.

    `steps` are a Pipeline's transformers, and `model` holds the options of `read_evidence`.
    """
    checked_choice("mode", mode, (*MODES, "both"))
    checked_choice("soft_targets", soft_targets, (True, False))
    has_formula = model.get("formula") is not None
    if data.y is None and (not has_formula or steps is not None):
        raise InputError("A study needs the labels y.")
    if components is not None and has_formula:
        raise InputError(
            message("{} would replace the columns that the formula names.", option("components"))
        )
    if draws is not None:
        draws = checked_count("draws", draws, 2, MAX_DRAWS)

    whole, table = _whole_table(data, steps, model)
    test_table = None
    if data.test is not None:
        test_table = _test_table(data.test, whole, steps)

    family = whole.training.family
    modes = MODES if mode == "both" else (mode,)
    fit_options = model | {"classes": np.arange(family.n_classes), "soft_targets": soft_targets}
    if isinstance(whole.design, FormulaDesign):  # the draws hold only the columns that the terms use
        fit_options["formula"] = whole.design.written_out
    preparation = Preparation(fit_options, steps, components)
    studied = StudiedModel(
        sampler=Sampler(table, test_table, test_rows=None),
        preparation=preparation,
        probe=Probe.of(table, preparation),
        family=family,
        prior=whole.prior,
        solvers={each: SolverChoice.of(solver, each, family.conic) for each in modes},
        tol=checked_number("tol", tol, positive=True),
        draws=draws,
    )
    whole_options = whole.options
    settings = {
        "modes": list(modes),
        "components": components,
        "solver": solver,
        **{name: whole_options[name] for name in ("l2", "l1", "kernel", "gamma")},
        "standardize": whole.prior.standardize,
        "model": family.name,
        "formula": model.get("formula"),
        "soft_targets": studied.soft_targets,
        "tol": studied.tol,
        "draws": draws,
    }
    return studied, settings


def _whole_table(data: Data, steps: Any, model: dict[str, Any]) -> tuple[Evidence, Table]:
    """Read the table that training sets are drawn from.

    Classes and levels come from the whole of it, so that every draw has the same frame and columns.
    """
    inputs.check_aligned(X=data.X, y=data.y, sample_weight=data.sample_weight, trials=data.trials)
    options: dict[str, Any] = model | {"trials": data.trials, "classes": data.classes}
    if steps is None:
        whole = read_evidence(data.X, data.y, data.sample_weight, keep_sparse=True, **options)
        rows = _decoded(whole, whole.variables)
    else:
        # Only the user's steps can read the columns, so here a placeholder takes their place.
        placeholder = np.zeros((n_rows_of(data.X), 1))
        options["formula"] = None
        whole = read_evidence(placeholder, data.y, data.sample_weight, **options)
        rows = _taken(data.X, whole.source)
    if whole.prior.random:
        raise InputError("A study cannot take a random prior.")
    return whole, Table(rows, whole.training.codes, whole.training.weights, _classes(whole))


def _test_table(test: Any, whole: Evidence, steps: Any) -> Table:
    """Read a fixed test table, with the classes and columns of the training table."""
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise InputError(
            "test must be (X, y) or (X, y, sample_weight); or a file, if the training table is one."
        )
    X, y = test[:2]
    weights = test[2] if len(test) == 3 else None
    inputs.check_aligned(X=X, y=y, sample_weight=weights)
    n_rows = n_rows_of(X)
    weights = inputs.checked_weights(weights, n_rows)
    source, codes, weights, *_ = labelled(n_rows, y, weights, None, whole.classes)
    rows = X
    if steps is None:
        rows = _decoded(whole, whole.variables_of(X, keep_sparse=sparse.issparse(whole.variables)))
    return Table(_taken(rows, source), codes, weights, _classes(whole))


def _decoded(whole: Evidence, variables: Matrix) -> Any:
    """Return rows that keep the whole table's levels. A sparse table has none, and stays a matrix."""
    if sparse.issparse(whole.variables):
        return variables
    return whole.design.encoder.decode(variables)


def _taken(X: Any, positions: Any) -> Any:
    """Return some of the user's rows, in the type that they came in."""
    (rows,) = indexable(X)
    return _safe_indexing(rows, positions)


def _classes(whole: Evidence) -> Any:
    """Return the classes in a type that carries a declared order to the user's steps and rivals."""
    if whole.declared:
        return pd.Categorical(whole.classes, whole.classes, ordered=True)
    return whole.classes

"""Other configurations of the evidential model, which a study runs on the same splits."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from evsolve._util.messages import listing, quote
from evsolve.errors import InputError
from evsolve.estimators.base import EvidentialClassifier
from evsolve.solvers.registry import MODES
from evsolve.studies.accuracy.curves import LATENT, RIVAL
from evsolve.studies.accuracy.splits import Probe

TUNED = "tuned"

# What a variant may set. The rest, such as the classes and the seed, belongs to the splits.
VARIANT_OPTIONS = (
    *("model", "formula", "components", "soft_targets"),
    *("l2", "l1", "prior", "standardize", "kernel", "gamma"),
    *("mode", "solver", "tol", "draws"),
)


class Configuration(NamedTuple):
    """A model as the user described it."""

    options: dict[str, Any]
    steps: Pipeline | None = None  # the transformers before it

    @classmethod
    def of(cls, estimator: Any) -> "Configuration":
        """Split an estimator into our model's options, and the transformers before it if it has any."""
        steps = None
        if isinstance(estimator, Pipeline):
            if len(estimator) > 1:
                steps = estimator[:-1]
            estimator = estimator[-1]
        if not isinstance(estimator, EvidentialClassifier):
            raise InputError("estimator must be one of evsolve's models, or a Pipeline that ends in one.")
        return cls(estimator.model_options(), steps)

    def changed(self, options: Mapping[str, Any]) -> "Configuration":
        return self._replace(options={**self.options, **options})


def standardises(main: Configuration, probe: Probe) -> bool:
    """Tell whether the tuned model and the ridge rivals standardise the columns. They always do alike.

    A column that is constant in training cannot be standardised, and a row that differs there gets ignorance.
    """
    chosen = main.options.get("standardize")
    if chosen is None:
        return not probe.has_rare_columns
    return bool(chosen)


def tuned_options(main: Configuration, probe: Probe) -> dict[str, Any]:
    """Return the options in which the built-in tuned model differs from the main one."""
    options = {"l2": "auto", "l1": 0.0, "prior": None, "soft_targets": False, "solver": "auto"}
    if not standardises(main, probe):
        options["standardize"] = False
    return options


def by_name(entries: Any, plural: str) -> dict[str, Any]:
    """Name rivals or variants, which may come as a dictionary, as a list or alone. Built-in ones get None."""
    if isinstance(entries, Mapping):
        return {str(name): entry for name, entry in entries.items()}
    # A Pipeline or an ensemble can be iterated over, but is one entry.
    if isinstance(entries, str) or hasattr(entries, "fit") or not isinstance(entries, Iterable):
        entries = [entries]
    found = {}
    for entry in entries:
        name = _name_of(entry)
        if name in found:
            raise InputError(f"Two {plural} have one name; give them as a dictionary by name.")
        found[name] = None if isinstance(entry, str) else entry
    return found


def _name_of(entry: Any) -> str:
    if isinstance(entry, str):
        return entry
    if isinstance(entry, Mapping):
        return ",".join(f"{option}={value}" for option, value in entry.items())
    return type(entry).__name__


def configured(name: str, variant: Any, main: Configuration, probe: Probe) -> Configuration:
    """Return a variant's whole configuration: the main model's, with what the variant changes."""
    if not name or name in (*MODES, LATENT, RIVAL):  # its name stands among these, in one column
        raise InputError(f"A variant cannot be called {quote(name)}; give it another name.")
    if main.options.get("mode") == "both":
        main = main.changed({"mode": MODES[0]})

    if variant is None:
        if name != TUNED:
            raise InputError(
                f"There is no variant {quote(name)}; choose {quote(TUNED)}, or give its options."
            )
        return main.changed(tuned_options(main, probe))
    if hasattr(variant, "fit"):
        options, steps = Configuration.of(variant)
        own = {option: value for option, value in options.items() if option in VARIANT_OPTIONS}
        return Configuration(main.options | {"model": "logit"} | own, steps)
    if not isinstance(variant, Mapping):
        raise InputError(
            f"The variant {quote(name)} must be an estimator or a dictionary of options, "
            "as in variants={'curved': {'kernel': 'rbf'}}."
        )
    for option in variant:
        if option not in VARIANT_OPTIONS:
            known = ", ".join(VARIANT_OPTIONS)
            raise InputError(f"The variant {quote(name)} cannot set {quote(option)}; it may set {known}.")
    if variant.get("mode") == "both":
        raise InputError(f"The variant {quote(name)} may have one mode: {listing(MODES)}.")
    return main.changed(variant)

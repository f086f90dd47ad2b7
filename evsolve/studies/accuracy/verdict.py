"""What a study found, in words and numbers."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from evsolve.studies.accuracy.reportable import Reportable

# The rule that stands for a model in the verdict and its figure, for each measure.
HEADLINE_RULES = {"area": "pessimistic", "u80": "pignistic"}
DIFFERENCE_FORMATS = {"area": "+z.4f", "u65": "+z.3f", "u80": "+z.3f"}

_AGAINST_PLUG_IN = {
    "better": "Better than the plug-in rule",
    "worse": "Worse than the plug-in rule",
    "undecided": "Not told apart from the plug-in rule",
}
_AGAINST_OTHER = {"better": "beats", "undecided": "is not told apart from", "worse": "loses to"}
_SUBJECTS = {"area": "In area, the pessimistic rule of {}", "u80": "In u80 of sets, the pignistic rule of {}"}


def with_interval(frame: pd.DataFrame, name: str, spec: str) -> list[str]:
    """Format a column with its bounds, as in `0.120 [0.110, 0.130]`."""
    rows = frame[[name, f"{name}_lower", f"{name}_upper"]].to_numpy()
    return [f"{mean:{spec}} [{lower:{spec}}, {upper:{spec}}]" for mean, lower, upper in rows]


def headline_modes(study: Reportable) -> list[str]:
    """Return the mode that stands for each model: the main model's first, and the variants' names."""
    return [study.settings["modes"][0], *study.settings["variants"]]


def model_name(study: Reportable, mode: str) -> str:
    """Return what to call the model whose results stand under this mode."""
    if mode in study.settings["variants"]:
        return mode
    return "main"


def headline_differences(study: Reportable, training_size: int, measure: str) -> pd.DataFrame:
    """Return the differences that the verdict states. `rival` names a rival or an earlier model."""
    between_models = study.variant_differences
    against = [f"the {model_name(study, mode)} model" for mode in between_models["against"]]
    frames = [study.rival_differences, between_models.assign(rival=against)]
    rows = pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)
    is_stated = (rows["measure"] == measure) & (rows["rule"] == HEADLINE_RULES[measure])
    return rows[
        is_stated & (rows["training_size"] == training_size) & rows["mode"].isin(headline_modes(study))
    ]


def findings(study: Reportable, training_size: int) -> list[str]:
    """Return the verdict on the plug-in rule, and then one on each model for areas and for sets."""
    found = [_against_plug_in(study, training_size)]
    for measure, subject in _SUBJECTS.items():
        rows = headline_differences(study, training_size, measure)
        for mode in headline_modes(study):
            clauses = _clauses(rows[rows["mode"] == mode], DIFFERENCE_FORMATS[measure])
            if clauses:
                model = f"the {model_name(study, mode)} model"
                found.append(f"{subject.format(model)} {'; '.join(clauses)}.")
    return found


def _against_plug_in(study: Reportable, training_size: int) -> str:
    mode = study.settings["modes"][0]
    areas = study.areas[(study.areas["training_size"] == training_size) & (study.areas["mode"] == mode)]
    sentences = [f"Training size {training_size:,}, {mode} mode."]
    for verdict, words in _AGAINST_PLUG_IN.items():
        rules = areas.loc[areas["verdict"] == verdict, "rule"].tolist()
        if rules:
            sentences.append(f"{words}: {listed(rules)}.")
    return " ".join(sentences)


def _clauses(differences: pd.DataFrame, spec: str) -> list[str]:
    """Return clauses such as "beats ridge (-0.0120 [-0.0150, -0.0090])"."""
    clauses = []
    for verdict, words in _AGAINST_OTHER.items():
        rows = differences[differences["verdict"] == verdict]
        numbers = with_interval(rows, "difference", spec)
        others = [f"{name} ({number})" for name, number in zip(rows["rival"], numbers, strict=True)]
        if others:
            clauses.append(f"{words} {listed(others)}")
    return clauses


def describe_model(settings: dict[str, Any]) -> str:
    """List the kind of targets, and each setting of a model that is not the default."""
    parts = ["soft targets" if settings["soft_targets"] else "plain labels"]
    if settings["components"]:
        parts.append(f"{settings['components']} principal components")
    if settings["kernel"]:
        parts.append(f"the {settings['kernel']} kernel")
    if settings["gamma"] != "auto":
        parts.append(f"gamma = {settings['gamma']:g}")
    for penalty in ("l2", "l1"):
        strength = settings[penalty]
        if strength == "auto":
            parts.append(f"{penalty} = auto")
        elif strength:
            parts.append(f"{penalty} = {strength:g}")
    if settings["l2"] == "auto" and not settings["standardize"]:
        parts.append("columns not standardised")
    if settings["model"] != "logit":
        parts.append(f"the {settings['model']} model")
    if settings["formula"]:
        parts.append(settings["formula"])
    return ", ".join(parts)


def listed(items: Sequence[Any]) -> str:
    """Join the items as in "a, b and c"."""
    *others, last = map(str, items)
    if not others:
        return last
    return f"{', '.join(others)} and {last}"

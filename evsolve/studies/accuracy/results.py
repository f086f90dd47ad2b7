"""The result of a study, as tables and in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve._util.wording import Message, joined, message, option
from evsolve.belief.decisions import RULES
from evsolve.belief.scores import REJECTION_RATES, SetScores, area_under
from evsolve.errors import InputError
from evsolve.studies.accuracy.curves import PLUG_IN, Interval
from evsolve.studies.accuracy.plan import PAPER_REPETITIONS
from evsolve.studies.accuracy.repetition import LATENT, RIVAL, Outcome
from evsolve.studies.accuracy.report import write_report

TABLES = ("areas", "mode_differences", "sets", "curves", "repetitions")
_RATE_LIMITS = (0.0, 1.0)

# By the sign of a difference in area. The lower area is the better.
_VERDICTS = {-1: "better", 0: "undecided", 1: "worse"}
_BETTER_MODE = {-1: "exact", 0: "undecided", 1: "normal"}
_AGAINST_RIVAL = {-1: "beats", 0: "is not told apart from", 1: "loses to"}

_AGAINST_PLUG_IN = {
    "better": "Better than the plug-in rule",
    "worse": "Worse than the plug-in rule",
    "undecided": "Not told apart from the plug-in rule",
}


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Error-reject curves over repeated random training sets, as `evsolve.study` returns them.

    A method is a pair of a mode and a rule. The mode is "exact", "normal", "latent" or "rival". The rule is
    a decision rule or, for a rival, its name. Printing a study shows its table `areas`.

    Attributes
    ----------
    settings : dict
        The settings that the study ran with, defaults included.
    methods : list of (str, str)
        The mode and the rule of each curve.
    set_methods : list of (str, str)
        The mode and the rule of each way to choose sets of classes.
    outcomes : dict of int to list
        The raw result of each repetition, by training size.
    resumed : int
        The number of repetitions that were read from checkpoints.
    """

    settings: dict[str, Any]
    methods: list[tuple[str, str]]
    set_methods: list[tuple[str, str]]
    outcomes: dict[int, list[Outcome]]
    resumed: int

    def __repr__(self) -> str:
        return self.areas.to_string(index=False, float_format="{:.4f}".format)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """The mean error rate of each method at each rejection rate, with its pointwise band."""
        frames = []
        for method, curves in self._curves_by_method():
            band = _columns("error_rate", Interval.of(curves, _RATE_LIMITS))
            frames.append(pd.DataFrame(method | {"rejection_rate": REJECTION_RATES} | band))
        return pd.concat(frames, ignore_index=True)

    @cached_property
    def areas(self) -> pd.DataFrame:
        """The area under each mean curve, and its paired difference from the plug-in rule's."""
        records = []
        for method, curves in self._curves_by_method():
            areas = area_under(curves)
            difference = Interval.of(areas - self.area_samples(method["training_size"], PLUG_IN))
            verdict = "baseline" if method["rule"] == PLUG_IN else _VERDICTS[difference.sign]
            records.append(
                {
                    **method,
                    "error_without_rejection": curves[:, 0].mean(),
                    **_columns("area", Interval.of(areas, _RATE_LIMITS)),
                    **_columns("difference", difference),
                    "verdict": verdict,
                }
            )
        return pd.DataFrame(records)

    @cached_property
    def mode_differences(self) -> pd.DataFrame:
        """Each rule's area in exact mode less that in normal mode. It has no rows unless both were run."""
        records = []
        if len(self.settings["modes"]) == 2:
            rules = [rule for rule in RULES if rule != PLUG_IN]
            for size, rule in product(self.outcomes, rules):
                exact = self.area_samples(size, rule, "exact")
                normal = self.area_samples(size, rule, "normal")
                difference = Interval.of(exact - normal)
                records.append((size, rule, *difference, _BETTER_MODE[difference.sign]))
        names = ["training_size", "rule", "difference", "difference_lower", "difference_upper", "better"]
        return pd.DataFrame(records, columns=names)

    @cached_property
    def sets(self) -> pd.DataFrame:
        """The mean coverage, size, u65 and u80 of each way to choose sets of classes."""
        records = []
        for size, (mode, rule) in product(self.outcomes, self.set_methods):
            record = {"training_size": size, "mode": mode, "rule": rule}
            for name, samples in self.set_samples(size, rule, mode)._asdict().items():
                record |= _columns(name, Interval.of(samples))
            records.append(record)
        return pd.DataFrame(records)

    def set_samples(self, training_size: int, rule: str, mode: str | None = None) -> SetScores:
        """Return the scores of one method's sets in each repetition, for paired comparisons.

        Parameters
        ----------
        training_size : int
            One of the study's training sizes.
        rule : str
            "plug-in", "pignistic", "interval dominance" or a rival's name.
        mode : str, optional
            "exact", "normal" or "rival". By default the study's first mode.

        Returns
        -------
        SetScores
            A named tuple of coverage, size, u65 and u80, each of shape (repetitions,).
        """
        method = (mode or self.settings["modes"][0], rule)
        if training_size not in self.outcomes or method not in self.set_methods:
            raise InputError(f"The study has no sets for {method} at the training size {training_size}.")
        position = self.set_methods.index(method)
        samples = np.array([outcome.sets[position] for outcome in self.outcomes[training_size]])
        return SetScores(*samples.T)

    @cached_property
    def repetitions(self) -> pd.DataFrame:
        """The raw rows: for each repetition and method, facts of the draw, the area and the whole curve."""
        records = []
        curves = []
        for size, outcomes in self.outcomes.items():
            for number, outcome in enumerate(outcomes, 1):
                draw = {
                    "training_size": size,
                    "repetition": number,
                    "test_size": outcome.test_size,
                    "separated": outcome.separated,
                    "absent_classes": outcome.absent_classes,
                    "unidentified_share": outcome.unidentified_share,
                }
                records += [draw | {"mode": mode, "rule": rule} for mode, rule in self.methods]
                curves.append(outcome.curves)
        errors = pd.DataFrame(np.vstack(curves), columns=[f"error_at_{rate:.2f}" for rate in REJECTION_RATES])
        return pd.DataFrame(records).assign(area=area_under(errors.to_numpy())).join(errors)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The five tables that `write` saves, by name."""
        return {name: getattr(self, name) for name in TABLES}

    @property
    def seconds(self) -> float:
        """The time of all repetitions, summed over workers, resumed ones included."""
        return sum(outcome.seconds for outcomes in self.outcomes.values() for outcome in outcomes)

    def area_samples(self, training_size: int, rule: str, mode: str | None = None) -> Floats:
        """Return the area under one method's curve in each repetition, for paired comparisons.

        Parameters
        ----------
        training_size : int
            One of the study's training sizes.
        rule : str
            A decision rule, or a rival's name.
        mode : str, optional
            "exact", "normal", "latent" or "rival". By default the study's first mode.

        Returns
        -------
        ndarray of shape (repetitions,)
            The areas. Lower is better.
        """
        method = (mode or self.settings["modes"][0], rule)
        if training_size not in self.outcomes or method not in self.methods:
            raise InputError(f"The study has no curve for {method} at the training size {training_size}.")
        return area_under(self._samples(training_size, method))

    @property
    def description(self) -> str:
        """One sentence on the training sets, the test rows and the model."""
        settings = self.settings
        sizes = _listed([f"{size:,}" for size in self.outcomes])
        tested = "all"
        if settings["test_rows"]:
            tested = f"up to {settings['test_rows']:,}"
        rest = "test table" if settings["fixed_test"] else "rest"
        return (
            f"{settings['repetitions']} random training sets of {sizes} out of {settings['observations']:,} "
            f"observations, each tested on {tested} of the {rest} ({_model_description(settings)})."
        )

    def conclusion(self, training_size: int) -> str:
        """Say which rules the intervals tell apart from the plug-in rule, in the study's first mode.

        Parameters
        ----------
        training_size : int
            One of the study's training sizes.

        Returns
        -------
        str
            A few sentences. The last compares the pessimistic rule with the rivals, if there are any.
        """
        mode = self.settings["modes"][0]
        areas = self.areas[(self.areas["training_size"] == training_size) & (self.areas["mode"] == mode)]
        sentences = [f"Training size {training_size:,}, {mode} mode."]
        for verdict, words in _AGAINST_PLUG_IN.items():
            rules = areas.loc[areas["verdict"] == verdict, "rule"].tolist()
            if rules:
                sentences.append(f"{words}: {_listed(rules)}.")
        clauses = self._against_rivals(training_size)
        if clauses:
            sentences.append(f"The pessimistic rule {'; '.join(clauses)}.")
        return " ".join(sentences)

    def _against_rivals(self, training_size: int) -> list[str]:
        """Return clauses on how the pessimistic rule fares, such as "beats ridge and laplace"."""
        ours = self.area_samples(training_size, "pessimistic")
        rivals_by_sign: dict[int, list[str]] = {sign: [] for sign in _AGAINST_RIVAL}
        for name in self.settings["rivals"]:
            theirs = self.area_samples(training_size, name, RIVAL)
            rivals_by_sign[Interval.of(ours - theirs).sign].append(name)
        return [f"{_AGAINST_RIVAL[sign]} {_listed(names)}" for sign, names in rivals_by_sign.items() if names]

    @property
    def notes(self) -> list[str]:
        """What was unusual about the draws, and how it was treated."""
        notes = []
        for size, outcomes in self.outcomes.items():
            among = f"of the {len(outcomes)} training sets of size {size:,}"
            n_lacking = sum(outcome.absent_classes > 0 for outcome in outcomes)
            if n_lacking:
                notes.append(
                    f"{n_lacking} {among} lack a class; they are kept, and fitted with all the classes."
                )
            n_separated = sum(outcome.separated for outcome in outcomes)
            if n_separated:
                notes.append(
                    f"{n_separated} {among} are separated; they are kept. "
                    f"Exact masses are well defined there, but the {LATENT} belief function rests on "
                    "the large coefficients at which the fit stopped."
                )
            share = np.mean([outcome.unidentified_share for outcome in outcomes])
            if share:
                notes.append(
                    f"At training size {size:,}, {100 * share:.3g}% of the test rows get ignorance: they "
                    "have a category level without training rows, or lie outside the training rows' span."
                )
        return notes

    @property
    def advice(self) -> str:
        """How to get narrower intervals, use more cores and resume a run."""
        count = self.settings["repetitions"]
        suggested = PAPER_REPETITIONS if count < PAPER_REPETITIONS else 4 * count
        larger: list[str] = [option("repetitions", suggested)]
        if self.settings["test_rows"]:
            larger.append(option("test_rows", "all"))
        return message(
            "For narrower intervals use {}. {} a folder for {} a run resumes.",
            joined(" ", larger),
            Message("n_jobs=-1 uses all cores; with", "With"),
            Message("checkpoints=", "--out"),
        )

    def write(self, folder: str | Path, title: str = "Error-reject study") -> Path:
        """Write the tables as CSV files, and an HTML report.

        Parameters
        ----------
        folder : str or pathlib.Path
            Where to write. It is created if need be.
        title : str, default "Error-reject study"
            The report's title.

        Returns
        -------
        pathlib.Path
            The path of the report, `study.html`.
        """
        return write_report(self, folder, title)

    def _samples(self, size: int, method: tuple[str, str]) -> Floats:
        position = self.methods.index(method)
        return np.array([outcome.curves[position] for outcome in self.outcomes[size]])

    def _curves_by_method(self) -> Iterator[tuple[dict[str, Any], Floats]]:
        """Yield the columns that name each training size and method, with its curve in each repetition."""
        for size in self.outcomes:
            for mode, rule in self.methods:
                yield {"training_size": size, "mode": mode, "rule": rule}, self._samples(size, (mode, rule))


def _model_description(settings: dict[str, Any]) -> str:
    """List the classes, the kind of targets, and each setting of the model that is not the default."""
    parts = [f"{len(settings['classes'])} classes"]
    parts.append("soft targets" if settings["soft_targets"] else "plain labels")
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
    if settings["model"] != "logit":
        parts.append(f"the {settings['model']} model")
    if settings["formula"]:
        parts.append(settings["formula"])
    return ", ".join(parts)


def _columns(name: str, interval: Interval) -> dict[str, Floats]:
    return {name: interval.mean, f"{name}_lower": interval.lower, f"{name}_upper": interval.upper}


def _listed(items: Sequence[Any]) -> str:
    """Join the items as in "a, b and c"."""
    *others, last = map(str, items)
    if not others:
        return last
    return f"{', '.join(others)} and {last}"

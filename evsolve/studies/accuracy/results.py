"""The result of a study, as tables and in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve._util.wording import Message, joined, message, option
from evsolve.belief.decisions import RULES
from evsolve.belief.scores import REJECTION_RATES, SetScores, area_under
from evsolve.errors import InputError
from evsolve.studies.accuracy.curves import LATENT, PLUG_IN, RIVAL, Interval
from evsolve.studies.accuracy.differences import VERDICTS, Pair, paired_differences
from evsolve.studies.accuracy.plan import PAPER_REPETITIONS
from evsolve.studies.accuracy.repetition import Method, Outcome
from evsolve.studies.accuracy.report import write_report
from evsolve.studies.accuracy.sets import SET_MEASURES
from evsolve.studies.accuracy.verdict import describe_model, findings, headline_modes, listed

TABLES = (
    "areas",
    "sets",
    "rival_differences",
    "variant_differences",
    "mode_differences",
    "curves",
    "repetitions",
)
_RATE_LIMITS = (0.0, 1.0)
_BETTER_MODE = {-1: "exact", 0: "undecided", 1: "normal"}  # by the sign of exact minus normal area


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Error-reject curves over repeated random training sets, as `evsolve.study` returns them.

    A method is a pair of a mode and a rule. The mode is "exact", "normal" or "latent" for the main model,
    the name of a variant, or "rival". The rule is a decision rule or, for a rival, its name. Printing a study
    shows its table `areas`.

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
        """The area under each mean curve, and its paired difference from the main model's plug-in rule."""
        records = []
        for method, curves in self._curves_by_method():
            areas = area_under(curves)
            difference = Interval.of(areas - self.area_samples(method["training_size"], PLUG_IN))
            verdict = VERDICTS["area"][difference.sign]
            if method["rule"] == PLUG_IN and method["mode"] in self.settings["modes"]:
                verdict = "baseline"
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
    def rival_differences(self) -> pd.DataFrame:
        """Each rule's area, u65, u80, coverage and size less each rival's, paired by training set."""
        pairs: list[Pair] = []
        for method, name in product(self._own_methods(), self.settings["rivals"]):
            pairs.append((method, (RIVAL, name), name))
        return paired_differences(self._measures, self.outcomes, pairs, "rival")

    @cached_property
    def variant_differences(self) -> pd.DataFrame:
        """Each variant's measures less those of the main model and of earlier variants, rule by rule."""
        pairs: list[Pair] = []
        for earlier, later in combinations(headline_modes(self), 2):
            rules = [rule for mode, rule in self._own_methods() if mode == later]
            pairs += [((later, rule), (earlier, rule), earlier) for rule in rules]
        return paired_differences(self._measures, self.outcomes, pairs, "against")

    @cached_property
    def sets(self) -> pd.DataFrame:
        """The mean coverage, size, u65 and u80 of each way to choose sets of classes.

        Probabilities give the sets of greatest expected score, so u65 and u80 have different ones. `coverage`
        and `size` are those of the sets for u80; the others have `coverage_for_u65` and `size_for_u65`.
        """
        records = []
        for size, (mode, rule) in product(self.outcomes, self.set_methods):
            record = {"training_size": size, "mode": mode, "rule": rule}
            for name, samples in self._set_measures(size, (mode, rule)).items():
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
            "exact", "normal", "rival" or a variant's name. By default the study's first mode.

        Returns
        -------
        SetScores
            A named tuple of coverage, size, u65 and u80, each of shape (repetitions,). Where the sets
            depend on the score, the coverage and size are those of the sets for u80.
        """
        method = (mode or self.settings["modes"][0], rule)
        if training_size not in self.outcomes or method not in self.set_methods:
            raise InputError(f"The study has no sets for {method} at the training size {training_size}.")
        measures = self._set_measures(training_size, method)
        return SetScores(*[measures[name] for name in SetScores._fields])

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
        """The tables that `write` saves, by name."""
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
            "exact", "normal", "latent", "rival" or a variant's name. By default the study's first mode.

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
        """A sentence on the training sets, the test rows and the main model, and one on each variant."""
        settings = self.settings
        sizes = listed([f"{size:,}" for size in self.outcomes])
        tested = "all"
        if settings["test_rows"]:
            tested = f"up to {settings['test_rows']:,}"
        rest = "test table" if settings["fixed_test"] else "rest"
        model = f"{len(settings['classes'])} classes, {describe_model(settings)}"
        sentences = [
            f"{settings['repetitions']} random training sets of {sizes} out of {settings['observations']:,} "
            f"observations, each tested on {tested} of the {rest} ({model})."
        ]
        for name, variant in settings["variants"].items():
            sentences.append(f"The {name} model: {describe_model(variant)}, {variant['modes'][0]} mode.")
        return " ".join(sentences)

    def conclusion(self, training_size: int) -> str:
        """Say what the intervals tell apart, with the main model in its first mode.

        Parameters
        ----------
        training_size : int
            One of the study's training sizes.

        Returns
        -------
        str
            One finding a line. The first sets the rules against the plug-in rule. The others give each
            model's paired differences from the rivals and the models before it, in area and in u80.
        """
        return "\n".join(findings(self, training_size))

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
                notes.append(self._note_on_ignorance(size, float(share)))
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
        """Write the tables as CSV files, the figures as PDF files, and an HTML report.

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

    def _note_on_ignorance(self, size: int, share: float) -> str:
        if self.settings["standardize"]:
            cause = "they differ in a column that is constant in training, which cannot be standardised"
        else:
            cause = "they have a category level without training rows, or lie outside the training rows' span"
        return f"At training size {size:,}, {100 * share:.3g}% of the test rows get ignorance: {cause}."

    def _own_methods(self) -> list[Method]:
        """Return the methods of the main model and the variants, whether they have a curve, sets or both."""
        modes = [*self.settings["modes"], *self.settings["variants"]]
        methods = dict.fromkeys([*self.methods, *self.set_methods])
        own: list[Method] = []
        for wanted in modes:
            own += [(mode, rule) for mode, rule in methods if mode == wanted]
        return own

    def _measures(self, size: int, method: Method) -> dict[str, Floats]:
        """Return by name the measures that a method has, in each repetition."""
        measures = {}
        if method in self.methods:
            measures["area"] = area_under(self._samples(size, method))
        if method in self.set_methods:
            measures |= self._set_measures(size, method)
        return measures

    def _set_measures(self, size: int, method: Method) -> dict[str, Any]:
        position = self.set_methods.index(method)
        samples = np.array([outcome.sets[position] for outcome in self.outcomes[size]])
        return dict(zip(SET_MEASURES, samples.T, strict=True))

    def _samples(self, size: int, method: tuple[str, str]) -> Floats:
        position = self.methods.index(method)
        return np.array([outcome.curves[position] for outcome in self.outcomes[size]])

    def _curves_by_method(self) -> Iterator[tuple[dict[str, Any], Floats]]:
        """Yield the columns that name each training size and method, with its curve in each repetition."""
        for size in self.outcomes:
            for mode, rule in self.methods:
                yield {"training_size": size, "mode": mode, "rule": rule}, self._samples(size, (mode, rule))


def _columns(name: str, interval: Interval) -> dict[str, Floats]:
    return {name: interval.mean, f"{name}_lower": interval.lower, f"{name}_upper": interval.upper}

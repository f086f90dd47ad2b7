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
from evsolve._util.wording import on_command_line, option
from evsolve.belief.decisions import RULES
from evsolve.belief.scores import REJECTION_RATES, SetScores, area_under
from evsolve.errors import InputError
from evsolve.reports.page import write_tables
from evsolve.studies.accuracy.curves import PLUG_IN, Interval
from evsolve.studies.accuracy.plan import PAPER_REPETITIONS
from evsolve.studies.accuracy.repetition import LATENT, RIVAL, Outcome

TABLES = ("areas", "mode_differences", "sets", "curves", "repetitions")
_RATE = 0.0, 1.0
_VERDICTS = {-1: "better", 0: "undecided", 1: "worse"}
_BETTER_MODE = {-1: "exact", 0: "undecided", 1: "normal"}


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Error-reject curves over repeated training sets.

    A method is a `mode` ("exact", "normal", "latent" or "rival") with a `rule`, or a rival's name.
    """

    settings: dict[str, Any]
    methods: list[tuple[str, str]]
    set_methods: list[tuple[str, str]]
    outcomes: dict[int, list[Outcome]]  # by training size
    resumed: int  # repetitions read from checkpoints

    def __repr__(self) -> str:
        return self.areas.to_string(index=False, float_format="{:.4f}".format)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """The mean error rate of each method at each rejection rate, with its pointwise band."""
        frames = []
        for method, curves in self._each():
            band = _columns("error_rate", Interval.of(curves, _RATE))
            frames.append(pd.DataFrame(method | {"rejection_rate": REJECTION_RATES} | band))
        return pd.concat(frames, ignore_index=True)

    @cached_property
    def areas(self) -> pd.DataFrame:
        """The area under each mean curve, and its paired difference from the plug-in rule's."""
        records = []
        for method, curves in self._each():
            areas = area_under(curves)
            difference = Interval.of(areas - self.area_samples(method["training_size"], PLUG_IN))
            records.append(
                method
                | {"error_without_rejection": curves[:, 0].mean()}
                | _columns("area", Interval.of(areas, _RATE))
                | _columns("difference", difference)
                | {"verdict": "baseline" if method["rule"] == PLUG_IN else _VERDICTS[difference.sign]}
            )
        return pd.DataFrame(records)

    @cached_property
    def mode_differences(self) -> pd.DataFrame:
        """Each rule's area in exact mode less that in normal mode. It has no rows unless both were run."""
        records = []
        for size in self.outcomes if len(self.settings["modes"]) == 2 else ():
            for rule in (rule for rule in RULES if rule != PLUG_IN):
                exact, normal = (self.area_samples(size, rule, mode) for mode in ("exact", "normal"))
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
        """Each score of one method's sets in each repetition, for paired comparisons."""
        method = mode or self.settings["modes"][0], rule
        if training_size not in self.outcomes or method not in self.set_methods:
            raise InputError(f"The study has no sets for {method} at the training size {training_size}.")
        at = self.set_methods.index(method)
        return SetScores(*np.array([outcome.sets[at] for outcome in self.outcomes[training_size]]).T)

    @cached_property
    def repetitions(self) -> pd.DataFrame:
        """The raw rows: for each repetition and method, facts of the draw, the area and the whole curve."""
        records, curves = [], []
        for size, outcomes in self.outcomes.items():
            for number, outcome in enumerate(outcomes, 1):
                facts = {k: v for k, v in outcome._asdict().items() if k not in ("curves", "sets", "seconds")}
                draw = {"training_size": size, "repetition": number} | facts
                records += [draw | {"mode": mode, "rule": rule} for mode, rule in self.methods]
                curves.append(outcome.curves)
        errors = pd.DataFrame(np.vstack(curves), columns=[f"error_at_{rate:.2f}" for rate in REJECTION_RATES])
        return pd.DataFrame(records).assign(area=area_under(errors.to_numpy())).join(errors)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: getattr(self, name) for name in TABLES}

    @property
    def seconds(self) -> float:
        """The time of all repetitions, summed over workers, resumed ones included."""
        return sum(outcome.seconds for outcomes in self.outcomes.values() for outcome in outcomes)

    def area_samples(self, training_size: int, rule: str, mode: str | None = None) -> Floats:
        """(repetitions,): one method's areas, for paired comparisons; by default in the first mode."""
        method = mode or self.settings["modes"][0], rule
        if training_size not in self.outcomes or method not in self.methods:
            raise InputError(f"The study has no curve for {method} at the training size {training_size}.")
        return area_under(self._samples(training_size, method))

    @property
    def description(self) -> str:
        settings, rows = self.settings, self.settings["test_rows"]
        sizes = _listed([f"{size:,}" for size in self.outcomes])
        tested = f"up to {rows:,}" if rows else "all"
        rest = "test table" if settings["fixed_test"] else "rest"
        model = [
            f"{len(settings['classes'])} classes",
            "soft targets" if settings["soft_targets"] else "plain labels",
            *([f"{settings['components']} principal components"] if settings["components"] else []),
            *(
                f"{name} = {settings[name]:{'' if settings[name] == 'auto' else 'g'}}"
                for name in ("l2", "l1")
                if settings[name]
            ),
            *([f"the {settings['model']} model"] if settings["model"] != "logit" else []),
            *([settings["formula"]] if settings["formula"] else []),
        ]
        return (
            f"{settings['repetitions']} random training sets of {sizes} out of {settings['observations']:,} "
            f"observations, each tested on {tested} of the {rest} ({', '.join(model)})."
        )

    def conclusion(self, training_size: int) -> str:
        """Which rules the intervals tell apart from the plug-in rule, in the study's first mode."""
        areas, mode = self.areas, self.settings["modes"][0]
        chosen = areas[(areas["training_size"] == training_size) & (areas["mode"] == mode)]
        parts = [
            f"{words}: {_listed(rules)}."
            for verdict, words in [
                ("better", "Better than the plug-in rule"),
                ("worse", "Worse than the plug-in rule"),
                ("undecided", "Not told apart from the plug-in rule"),
            ]
            if (rules := chosen["rule"][chosen["verdict"] == verdict].tolist())
        ]
        ours = self.area_samples(training_size, "pessimistic")
        signs = {
            name: Interval.of(ours - self.area_samples(training_size, name, RIVAL)).sign
            for name in self.settings["rivals"]
        }
        against = [
            f"{words} {_listed(names)}"
            for sign, words in {-1: "beats", 0: "is not told apart from", 1: "loses to"}.items()
            if (names := [name for name in signs if signs[name] == sign])
        ]
        parts += [f"The pessimistic rule {'; '.join(against)}."] if against else []
        return f"Training size {training_size:,}, {mode} mode. {' '.join(parts)}"

    @property
    def notes(self) -> list[str]:
        """What was unusual about the draws, and how it was treated."""
        notes = []
        for size, outcomes in self.outcomes.items():
            among = f"of the {len(outcomes)} training sets of size {size:,}"
            if count := sum(outcome.absent_classes > 0 for outcome in outcomes):
                notes.append(f"{count} {among} lack a class; they are kept, and fitted with all the classes.")
            if count := sum(outcome.separated for outcome in outcomes):
                notes.append(
                    f"{count} {among} are separated; they are kept. Exact masses are well defined there, but "
                    f"the {LATENT} belief function rests on the large coefficients at which the fit stopped."
                )
            if share := np.mean([outcome.unidentified_share for outcome in outcomes]):
                notes.append(
                    f"At training size {size:,}, {100 * share:.3g}% of the test rows get ignorance: they "
                    "have a category level without training rows, or lie outside the training rows' span."
                )
        return notes

    @property
    def advice(self) -> str:
        """How to ask for more."""
        count = self.settings["repetitions"]
        more = [option("repetitions", PAPER_REPETITIONS if count < PAPER_REPETITIONS else 4 * count)]
        more += [option("test_rows", "all")] if self.settings["test_rows"] else []
        folder = option("out" if on_command_line() else "checkpoints", ...)
        return (
            f"For narrower intervals use {' '.join(more)}. {option('n_jobs', -1)} uses all cores; "
            f"with a folder for {folder} a run resumes."
        )

    def write(self, folder: str | Path, title: str = "Error-reject study") -> Path:
        """Write the tables as CSV files and an HTML report, whose path is returned."""
        from evsolve.studies.accuracy.report import study_page

        write_tables(folder, self.tables)
        return study_page(self, title).write(Path(folder) / "study.html")

    def _samples(self, size: int, method: tuple[str, str]) -> Floats:
        at = self.methods.index(method)
        return np.array([outcome.curves[at] for outcome in self.outcomes[size]])

    def _each(self) -> Iterator[tuple[dict[str, Any], Floats]]:
        for size in self.outcomes:
            for mode, rule in self.methods:
                yield {"training_size": size, "mode": mode, "rule": rule}, self._samples(size, (mode, rule))


def _columns(name: str, interval: Interval) -> dict[str, Floats]:
    return dict(zip((name, f"{name}_lower", f"{name}_upper"), interval, strict=True))


def _listed(items: Sequence[Any]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last

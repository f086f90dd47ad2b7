"""What `evsolve counts` prints, in each format."""

from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TextIO

import numpy as np
import pandas as pd

from evsolve._util.messages import listing
from evsolve._util.table_writer import csv_text
from evsolve.belief import MAX_FULL_CLASSES, MassFunctions
from evsolve.belief.labels import set_name
from evsolve.cli.output.terminal import note, print_json, print_table
from evsolve.errors import InputError
from evsolve.inference.counts import count_intervals, from_counts
from evsolve.inference.counts.methods import INTERVAL_METHODS
from evsolve.inference.profiles.cut import percent
from evsolve.tables.kinds import plain

_DEFAULT_ALPHA = 0.05
_SHOWN_SETS = 32
_NEGLIGIBLE = 1e-9  # what a solver leaves on a set that has no mass


class _Query(NamedTuple):
    query: str
    belief: float
    plausibility: float


@dataclass(frozen=True)
class CountsReport:
    belief: MassFunctions
    by_class: dict[str, list[Any]]
    queries: list[_Query]
    settings: dict[str, Any]

    @classmethod
    def of(
        cls, seen: dict[Any, float], ordered: bool, arguments: dict[str, Any], asked: list[tuple[str, str]]
    ) -> Self:
        labels, counts = {str(label): label for label in seen}, list(seen.values())
        if unknown := [name for _, name in asked if name not in labels]:
            raise InputError(f"{unknown[0]!r} is not one of the classes {listing(labels, 30)}.")
        belief = from_counts(counts, ordered=ordered, classes=list(seen), **arguments)
        by_class = {
            "count": [int(count) for count in counts],
            "belief": belief.belief().tolist(),
            "plausibility": belief.plausibility().tolist(),
            "pignistic": belief.pignistic().tolist(),
        }
        arguments = arguments | {"method": belief.method}
        if belief.method in INTERVAL_METHODS:
            lower, upper = count_intervals(counts, **arguments)
            by_class |= {"lower": lower.tolist(), "upper": upper.tolist()}
            arguments["level"] = 1 - arguments.get("alpha", _DEFAULT_ALPHA)
        ask = {"at least": belief.at_least, "at most": belief.at_most}
        queries = [_Query(f"{side} {name}", *map(float, ask[side](labels[name]))) for side, name in asked]
        return cls(belief, by_class, queries, arguments | {"ordered": ordered})

    def write(self, kind: str, stream: TextIO) -> None:
        with redirect_stdout(stream):
            {"table": self._table, "csv": self._csv, "json": self._json}[kind]()
        if kind != "json":
            note(f"Method: {self.settings['method']}.")

    def _focal(self) -> list[tuple[Any, float]]:
        """The sets that have mass, the smaller sets first."""
        belief = self.belief
        if len(belief.classes) > MAX_FULL_CLASSES and not belief.lists_sets:
            return []
        sets, (masses,) = belief.focal_sets()
        order = np.argsort(sets.sum(axis=1), kind="stable")
        return [(belief.classes[sets[at]], float(masses[at])) for at in order if masses[at] > _NEGLIGIBLE]

    def _class_rows(self) -> list[tuple[Any, ...]]:
        return list(zip(self.belief.classes, *self.by_class.values(), strict=True))

    def _table(self) -> None:
        print_table(
            ["class", *self.by_class],
            [
                [label, f"{count:,}", *map("{:.3f}".format, rest)]
                for label, count, *rest in self._class_rows()
            ],
        )
        if "level" in self.settings:
            level = percent(self.settings["level"])
            print(f"lower and upper bound all the classes' probabilities at once, at the {level} level.")
        if focal := self._focal():
            heaviest = sorted(np.argsort([-mass for _, mass in focal], kind="stable")[:_SHOWN_SETS])
            print()
            print_table(["set", "mass"], [[set_name(focal[at][0]), f"{focal[at][1]:.4f}"] for at in heaviest])
        if self.queries:
            print()
            print_table(
                _Query._fields, [[name, f"{low:.4f}", f"{high:.4f}"] for name, low, high in self.queries]
            )
        if len(focal) > _SHOWN_SETS:
            note(f"The {_SHOWN_SETS} heaviest of {len(focal):,} sets are shown; --format csv gives them all.")

    def _csv(self) -> None:
        rows = [
            {"kind": "class", "name": label, **dict(zip(self.by_class, values, strict=True))}
            for label, *values in self._class_rows()
        ]
        rows += [{"kind": "set", "name": set_name(labels), "mass": mass} for labels, mass in self._focal()]
        rows += [{"kind": "query", "name": query.query, **query._asdict()} for query in self.queries]
        table = pd.DataFrame(rows, columns=["kind", "name", *self.by_class, "mass"], dtype=object)
        if "level" in self.settings:
            table["level"] = self.settings["level"]
        print(csv_text(table), end="")

    def _json(self) -> None:
        belief = self.belief
        document = {"classes": list(map(plain, belief.classes)), **self.settings, **self.by_class}
        document["ignorance"] = float(belief.ignorance)
        if len(belief.classes) <= MAX_FULL_CLASSES:
            document |= {"mass": belief.mass.tolist(), "stderr": belief.stderr.tolist()}
        document["focal_sets"] = [
            {"set": list(map(plain, held)), "mass": mass} for held, mass in self._focal()
        ]
        document["queries"] = [query._asdict() for query in self.queries]
        print_json(document)

"""What `evsolve counts` prints, in each format."""

from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TextIO

import numpy as np
import pandas as pd

from evsolve._util.messages import listing
from evsolve._util.table_writer import csv_text
from evsolve.belief import MAX_FULL_CLASSES, MassFunctions
from evsolve.belief.labels import Labels, set_name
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
    """The answer to one use of --at-least or --at-most."""

    query: str
    belief: float
    plausibility: float


class _FocalSet(NamedTuple):
    """A set of classes that has mass."""

    labels: Labels
    mass: float


@dataclass(frozen=True)
class CountsReport:
    """The belief that some counts give, with everything that is printed about it."""

    belief: MassFunctions
    by_class: dict[str, list[Any]]  # each quantity's value for each class
    queries: list[_Query]
    settings: dict[str, Any]

    @classmethod
    def of(
        cls, seen: dict[Any, float], ordered: bool, arguments: dict[str, Any], asked: list[tuple[str, str]]
    ) -> Self:
        """Compute the report from each class's count. `asked` holds the side and the class of each query."""
        labels = {str(label): label for label in seen}
        for _, name in asked:
            if name not in labels:
                raise InputError(f"{name!r} is not one of the classes {listing(labels, 30)}.")

        counts = list(seen.values())
        belief = from_counts(counts, ordered=ordered, classes=list(seen), **arguments)
        by_class = {
            "count": [int(count) for count in counts],
            "belief": belief.belief().tolist(),
            "plausibility": belief.plausibility().tolist(),
            "pignistic": belief.pignistic().tolist(),
        }
        settings: dict[str, Any] = arguments | {"method": belief.method}
        if belief.method in INTERVAL_METHODS:
            lower, upper = count_intervals(counts, **settings)
            by_class.update(lower=lower.tolist(), upper=upper.tolist())
            settings["level"] = 1 - settings.get("alpha", _DEFAULT_ALPHA)
        settings["ordered"] = ordered

        ask = {"at least": belief.at_least, "at most": belief.at_most}
        queries = []
        for side, name in asked:
            low, high = ask[side](labels[name])
            queries.append(_Query(f"{side} {name}", float(low), float(high)))
        return cls(belief, by_class, queries, settings)

    def write(self, kind: str, stream: TextIO) -> None:
        """Write the report to `stream` as a table, CSV or JSON."""
        printers = {"table": self._print_tables, "csv": self._print_csv, "json": self._print_json}
        with redirect_stdout(stream):
            printers[kind]()
        if kind != "json":
            note(f"Method: {self.settings['method']}.")

    def _focal_sets(self) -> list[_FocalSet]:
        """Return the sets that have mass, smaller sets first, or none if there are too many to list."""
        belief = self.belief
        if len(belief.classes) > MAX_FULL_CLASSES and not belief.lists_sets:
            return []
        members, (masses,) = belief.focal_sets()
        by_size = np.argsort(members.sum(axis=1), kind="stable")
        return [
            _FocalSet(belief.classes[members[at]], float(masses[at]))
            for at in by_size
            if masses[at] > _NEGLIGIBLE
        ]

    def _class_rows(self) -> list[tuple[Any, ...]]:
        """Return each class's label, followed by its values in the order of `by_class`."""
        return list(zip(self.belief.classes, *self.by_class.values(), strict=True))

    def _print_tables(self) -> None:
        """Print a table of the classes, one of the heaviest sets and one of the queries."""
        class_rows = []
        for label, count, *shares in self._class_rows():
            rounded = [f"{share:.3f}" for share in shares]
            class_rows.append([label, f"{count:,}", *rounded])
        print_table(["class", *self.by_class], class_rows)
        if "level" in self.settings:
            level = percent(self.settings["level"])
            print(f"lower and upper bound all the classes' probabilities at once, at the {level} level.")

        focal = self._focal_sets()
        if focal:
            heaviest_first = np.argsort([-each.mass for each in focal], kind="stable")
            shown = [focal[at] for at in sorted(heaviest_first[:_SHOWN_SETS])]
            print()
            print_table(["set", "mass"], [[set_name(labels), f"{mass:.4f}"] for labels, mass in shown])
        if self.queries:
            query_rows = [[name, f"{low:.4f}", f"{high:.4f}"] for name, low, high in self.queries]
            print()
            print_table(_Query._fields, query_rows)
        if len(focal) > _SHOWN_SETS:
            note(f"The {_SHOWN_SETS} heaviest of {len(focal):,} sets are shown; --format csv gives them all.")

    def _print_csv(self) -> None:
        """Print one table, whose first column says whether a row is a class, a set or a query."""
        rows = []
        for label, *values in self._class_rows():
            quantities = dict(zip(self.by_class, values, strict=True))
            rows.append({"kind": "class", "name": label, **quantities})
        for labels, mass in self._focal_sets():
            rows.append({"kind": "set", "name": set_name(labels), "mass": mass})
        for query in self.queries:
            rows.append({"kind": "query", "name": query.query, **query._asdict()})
        table = pd.DataFrame(rows, columns=["kind", "name", *self.by_class, "mass"], dtype=object)
        if "level" in self.settings:
            table["level"] = self.settings["level"]
        print(csv_text(table), end="")

    def _print_json(self) -> None:
        belief = self.belief
        document = {"classes": list(map(plain, belief.classes)), **self.settings, **self.by_class}
        document["ignorance"] = float(belief.ignorance)
        if len(belief.classes) <= MAX_FULL_CLASSES:
            document.update(mass=belief.mass.tolist(), stderr=belief.stderr.tolist())
        document["focal_sets"] = [
            {"set": list(map(plain, labels)), "mass": mass} for labels, mass in self._focal_sets()
        ]
        document["queries"] = [query._asdict() for query in self.queries]
        print_json(document)

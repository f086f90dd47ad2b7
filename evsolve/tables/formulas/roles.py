"""Let a formula choose the columns of a training table that is being loaded."""

from typing import Any

from evsolve._util.messages import quote
from evsolve._util.wording import option
from evsolve.errors import InputError
from evsolve.tables.formulas.parsing import Outcome, parse_formula, parse_sides, written_out
from evsolve.tables.formulas.syntax import columns_of
from evsolve.tables.readers.cells import Block, RawTable
from evsolve.tables.roles import default_features


class FormulaRoles:
    """Completes the `settings` of `load_dataset`: the target at once, and the rest once the header is known.

    Attributes
    ----------
    computed : the left side, if it is more than the name of the column of classes.
    used, categories : after `choose`, the columns of the terms, and those that are used only as categories.
    for_features : after `choose`, a formula with these terms that needs no other column.
    """

    def __init__(self, text: str, settings: dict[str, Any], given: dict[str, Any]) -> None:
        self._sides = parse_sides(text)
        self._settings = settings
        self._text = text
        self.for_features = text
        self.takes_rest = self._sides.has_dot
        self.categories: list[str] = []
        self.used: set[str] = set()
        self.computed: Outcome | None = None
        if given.get("features") is not None and not self.takes_rest:
            raise InputError(f"The formula names the features; leave out {option('features', ...)}.")

        outcome = self._sides.outcome
        if outcome is None:
            return
        target = outcome.columns[0]
        if given.get("target") not in (None, target):
            raise InputError(f"The formula's target is {quote(target)}; leave out {option('target', ...)}.")
        settings["target"] = target
        if outcome.column is None:
            self.computed = outcome
            if given.get("trials") is not None:
                raise InputError(f"The formula computes the outcome; leave out {option('trials', ...)}.")
            settings.pop("trials", None)

    def choose(self, table: RawTable, block: Block, roles: list[str]) -> list[str]:
        """The columns to read besides those in `roles`."""
        names = self._spellings(table, roles)
        taken = [table.find(name) for name in roles]
        rest: list[str] = []
        if self.takes_rest and "features" in self._settings:
            rest = [names[table.find(name)] for name in self._settings["features"]]
        elif self.takes_rest:
            rest = default_features(table, block, taken, by_formula=True)
        formula = parse_formula(self._text, names, rest)
        for name in formula.mentioned:
            table.find(name)  # a misspelt name must not pass for a removed column

        self.used = set(formula.columns)
        self.categories = formula.categories
        self._settings["categorical"] = [*self._settings.get("categorical", ()), *self.categories]
        wanted = formula.columns
        if self.takes_rest:
            wanted = [*(name for name in rest if name in self.used), *wanted]
        shared = [self._settings.get("trials")]  # a term may use the number of trials
        if self.computed is not None:
            self.computed = formula.outcome
            wanted = [*wanted, *(formula.outcome.columns if formula.outcome else ())]
            shared = [self._settings["target"]]
        if self.computed is not None or not self.used.issuperset(formula.mentioned):
            self.for_features = written_out(formula.terms)
        return [name for name in dict.fromkeys(wanted) if name not in shared]

    def _spellings(self, table: RawTable, roles: list[str]) -> list[str]:
        """The table's names, in the letter case in which the user wrote those that are not behind a point."""
        names = list(table.names)
        typed = [] if self.takes_rest else columns_of(self._sides.right)
        for name in [*typed, *roles]:
            if table.has(name):
                names[table.find(name)] = name
        return names

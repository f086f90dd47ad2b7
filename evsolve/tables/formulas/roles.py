"""Let a formula choose the columns of a training table that is being loaded."""

from typing import Any

from evsolve._util.messages import quote
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.tables.formulas.parsing import Formula, Outcome, parse_formula, parse_sides, written_out
from evsolve.tables.formulas.syntax import columns_of
from evsolve.tables.readers.cells import Block, RawTable
from evsolve.tables.roles import default_features


class FormulaRoles:
    """Completes the `settings` of `load_dataset`: the target at once, and the rest once the header is known.

    `given` holds the arguments of the call itself, which must not contradict the formula. A setting that
    comes from a problem instance is overridden.

    Attributes
    ----------
    computed : Outcome or None
        The left side, if it is more than the name of the column of classes.
    takes_rest : bool
        Whether the right side has a point, which stands for all the columns without another role.
    used : set of str
        After `choose`, the columns that the terms use.
    categories : list of str
        After `choose`, the columns that the terms use only as categories.
    for_features : str
        After `choose`, a formula with the same terms that needs no column but those in `used`.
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
            raise InputError(
                message("The formula names the features; leave out {}.", option("features", ...))
            )
        if self._sides.outcome is not None:
            self._take_target(self._sides.outcome, given)

    def _take_target(self, outcome: Outcome, given: dict[str, Any]) -> None:
        """Make the first column of the left side the target."""
        target = outcome.columns[0]
        if given.get("target") not in (None, target):
            template = "The formula's target is {}; leave out {}."
            raise InputError(message(template, quote(target), option("target", ...)))
        self._settings["target"] = target
        if outcome.column is not None:
            return
        self.computed = outcome
        if given.get("trials") is not None:
            raise InputError(
                message("The formula computes the outcome; leave out {}.", option("trials", ...))
            )
        self._settings.pop("trials", None)

    def choose(self, table: RawTable, block: Block, roles: list[str]) -> list[str]:
        """Expand the formula for this table, and return the columns to read besides those in `roles`."""
        names = self._spellings(table, roles)
        rest = self._rest(table, block, roles, names)
        formula = parse_formula(self._text, names, rest)
        for name in formula.mentioned:
            table.find(name)  # a misspelt name must not pass for a removed column

        self.used = set(formula.columns)
        self.categories = formula.categories
        self._settings["categorical"] = [*self._settings.get("categorical", ()), *self.categories]
        if self.computed is not None:
            self.computed = formula.outcome  # now spelled as in the table
        if self.computed is not None or not self.used.issuperset(formula.mentioned):
            self.for_features = written_out(formula.terms)
        return self._columns_to_read(formula, rest)

    def _rest(self, table: RawTable, block: Block, roles: list[str], names: list[str]) -> list[str]:
        """Return the columns for which a point stands."""
        if not self.takes_rest:
            return []
        if "features" in self._settings:
            return [names[table.find(name)] for name in self._settings["features"]]
        taken = [table.find(name) for name in roles]
        return default_features(table, block, taken, by_formula=True)

    def _columns_to_read(self, formula: Formula, rest: list[str]) -> list[str]:
        """Return the columns of both sides, but for one that may also have a role and is read for that."""
        wanted = [name for name in rest if name in self.used]  # these keep the table's order
        wanted += formula.columns
        if self.computed is None:
            read_for_role = self._settings.get("trials")  # a term may use the number of trials
        else:
            wanted += self.computed.columns
            read_for_role = self._settings["target"]
        return [name for name in dict.fromkeys(wanted) if name != read_for_role]

    def _spellings(self, table: RawTable, roles: list[str]) -> list[str]:
        """Return the table's names, in the letter case in which the user wrote them.

        In a formula with a point, only the columns in `roles` are respelled.
        """
        names = list(table.names)
        written = list(roles)
        if not self.takes_rest:
            written = columns_of(self._sides.right) + written
        for name in written:
            if table.has(name):
                names[table.find(name)] = name
        return names

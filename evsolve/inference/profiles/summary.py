"""The table of coefficients and the tests of terms, in the user's units."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from evsolve._util.table_writer import aligned, html_table, html_text
from evsolve._util.text import list_item, printable
from evsolve.inference.evidence import Evidence
from evsolve.inference.profiles.calibration import Calibrated, Calibration
from evsolve.inference.profiles.cut import SAMPLING_WEIGHTS, Cut
from evsolve.inference.profiles.digits import chance_text, estimate_texts, odds_ratio_text
from evsolve.inference.profiles.profile import Profile
from evsolve.inference.profiles.solver import ProfileSolver
from evsolve.inference.profiles.terms import Terms

_Pairs = tuple[tuple[int, int], ...]

_ESTIMATES = ["estimate", "lower", "upper"]
_ODDS = ["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]
_CALIBRATED_ENDS = ["calibrated_lower", "calibrated_upper"]
_LEAST_CHANCE = np.finfo(float).tiny  # stands for every smaller p-value or possibility
_INSIDE_INTERACTION = (
    "A term inside an interaction is tested together with the terms that contain it. Its own coefficients "
    "hold only where the interaction's other columns are zero or at their baseline levels."
)
_CALIBRATED = (
    "cal.: calibrated by {:,} simulated samples at each value. Its p is the calibrated possibility of zero, "
    "with its standard error."
)
_TESTS = {"exact": "likelihood-ratio", "normal": "Wald"}
_SCALES = {
    "logit": "Log-odds against the class {}",
    "probit": "Probits against the class {}",
    "ordinal": "Log-odds of a higher class",
    "ordinal-probit": "Probits of a higher class",
}


@dataclass(frozen=True, repr=False)
class Summary:
    """The table of a fit.

    Attributes
    ----------
    coefficients : class, term, estimate, lower, upper and pl_zero; then p_value, where it is valid, and with
        a logit link odds_ratio and its ends. An estimate is ±inf where separation drives it there, and NaN
        where the data leave it open. A calibrated summary adds calibrated_zero, _stderr, _lower and _upper.
    groups : column (the term), tested_with (the interactions that contain it, joined by " + "), df (how many
        of all their coefficients are identified), statistic (-2 ln pl_zero), pl_zero and p_value.
    level, possibility : the cut of the intervals. The level is None where the weights are not counts.
    rows, class_counts : the rows of positive weight, and the observations of each class.
    """

    coefficients: pd.DataFrame
    groups: pd.DataFrame
    baseline: Any
    baseline_levels: dict[str, Any]
    level: float | None
    possibility: float
    mode: str
    notes: list[str]  # what a reader must know about the data and the tests
    model: str
    rows: int
    class_counts: dict[Any, float]
    log_likelihood: float
    penalised: bool  # whether that includes penalties, a prior or soft targets
    separated: bool
    simulations: int | None  # behind each calibrated value

    def _blocks(self) -> list[str | tuple[list[list[str]], int]]:
        """Paragraphs, and tables with the number of their columns that hold users' text."""
        blocks: list[Any] = ["\n".join(map(printable, self._heading())), self._coefficient_table()]
        if len(self.groups):
            blocks += ["All the coefficients of a term at once:", self._group_table()]
        if self.coefficients["estimate"].isna().any():
            blocks.append("open: the data fit every value equally well.")
        return [*blocks, *(fill(printable(note), 100) for note in self.notes)]

    def _heading(self) -> list[str]:
        counts = ", ".join(f"{list_item(label)}: {count:,.10g}" for label, count in self.class_counts.items())
        likelihood = "penalised or smoothed log-likelihood" if self.penalised else "log-likelihood"
        separation = "separated" if self.separated else "not separated"
        lines = [
            f"{_SCALES[self.model].format(self.baseline)}; {self.mode} mode.",
            f"{self.rows:,} rows ({counts}); {likelihood} {self.log_likelihood:.8g}; {separation}.",
        ]
        if self.baseline_levels:
            levels = (list_item(f"{column}={level}") for column, level in self.baseline_levels.items())
            lines.append(f"Baseline levels: {', '.join(levels)}.")

        intervals = f"Likelihood intervals at {Cut(self.possibility, self.level)}"
        if "p_value" in self.coefficients:
            intervals += f"; p from {_TESTS[self.mode]} tests"
        elif self.level is not None:
            intervals += "; a penalty, a prior or soft targets make that level nominal"
        return [*lines, f"{intervals}."]

    def _coefficient_table(self) -> tuple[list[list[str]], int]:
        labels = ["term"] if self.baseline is None else ["class", "term"]
        rows = []
        for record in self.coefficients.to_dict("records"):
            estimates = [record[name] for name in _ESTIMATES]
            cells = {name: str(record[name]) for name in labels}
            cells.update(zip(_ESTIMATES, estimate_texts(estimates), strict=True))
            cells.update(self._test_cells(record))
            if self.simulations:
                ends = estimate_texts([record[name] for name in _CALIBRATED_ENDS])
                cells.update(zip(["cal. lower", "cal. upper"], ends, strict=True))
            if "odds_ratio" in record:
                has_ratio = not np.isnan(record["odds_ratio"])
                cells["odds ratio [interval]"] = odds_ratio_text(*estimates) if has_ratio else ""
            rows.append(cells)
        return _with_header(rows), len(labels)

    def _group_table(self) -> tuple[list[list[str]], int]:
        rows = []
        for record in self.groups.to_dict("records"):
            tested = str(record["column"])
            if record["tested_with"]:
                tested += f" + {record['tested_with']}"
            cells = {"column": tested, "df": str(record["df"]), "statistic": f"{record['statistic']:.6g}"}
            rows.append(cells | self._test_cells(record))
        return _with_header(rows), 1

    def _test_cells(self, record: dict[Any, Any]) -> dict[str, str]:
        cells = {"Pl(zero)": chance_text(record["pl_zero"])}
        if "p_value" in record:
            cells["p"] = chance_text(record["p_value"])
        if self.simulations:
            cells["cal. p"] = chance_text(record["calibrated_zero"], least=1 / self.simulations)
            cells["±"] = f"{record['calibrated_stderr']:.3g}"
        return cells

    def __repr__(self) -> str:
        return "\n\n".join(each if isinstance(each, str) else aligned(*each) for each in self._blocks())

    def _repr_html_(self) -> str:
        return "".join(
            html_text(each) if isinstance(each, str) else html_table(*each) for each in self._blocks()
        )


def _with_header(rows: list[dict[str, str]]) -> list[list[str]]:
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def summarise(
    solver: ProfileSolver,
    terms: Terms,
    evidence: Evidence,
    notes: list[str],
    cut: Cut,
    progress: Callable[[int], Any] | None,
    calibration: Calibration | None = None,
) -> Summary:
    training = evidence.training
    cut = cut.given(evidence)
    penalised = bool(evidence.prior) or training.smoothing is not None
    tests = _ZeroTests(solver, terms, calibration, with_p_values=not penalised and cut.level is not None)
    coefficients = _coefficients(tests, cut, progress)
    groups = _groups(tests)

    notes = list(notes)
    if cut.level is None:
        notes.append(SAMPLING_WEIGHTS)
    if any(groups["tested_with"]):
        notes.append(_INSIDE_INTERACTION)
    if calibration:
        notes.append(_CALIBRATED.format(calibration.simulations))
    return Summary(
        coefficients=coefficients,
        groups=groups,
        baseline=terms.classes[terms.baseline],
        baseline_levels=terms.baseline_levels,
        level=cut.level,
        possibility=cut.possibility,
        mode=solver.choice.mode,
        notes=notes,
        model=solver.fit.family.name,
        rows=len(np.unique(evidence.source)),
        class_counts=dict(zip(evidence.classes.tolist(), training.totals.tolist(), strict=True)),
        log_likelihood=float(solver.fit.log_likelihood),
        penalised=penalised,
        separated=solver.fit.separation is not None,
        simulations=calibration.simulations if calibration else None,
    )


class _ZeroTests:
    """Tests that some coefficients, given as pairs of positions (class, term), are all zero."""

    def __init__(
        self, solver: ProfileSolver, terms: Terms, calibration: Calibration | None, with_p_values: bool
    ) -> None:
        self.solver = solver
        self.terms = terms
        self.calibration = calibration
        self.chances = ["pl_zero", "p_value"] if with_p_values else ["pl_zero"]
        self.simulated = ["calibrated_zero", "calibrated_stderr"] if calibration else []
        self._done: dict[_Pairs, dict[str, Any]] = {}  # a term of one coefficient is in both tables

    def of(self, pairs: _Pairs, profile: Profile | None = None) -> dict[str, Any]:
        """The test's cells, by the names of their columns. Pass the pairs' profile if it is at hand."""
        if pairs not in self._done:
            self._done[pairs] = self._test(profile or self.terms.profile(self.solver, pairs), len(pairs))
        return self._done[pairs]

    def _test(self, profile: Profile, count: int) -> dict[str, Any]:
        zeros = np.zeros((1, count))
        excess = profile.excess(zeros, enough=np.inf).item()
        cells = {
            "df": profile.rank,
            "statistic": 2 * excess,
            "pl_zero": max(np.exp(-excess), _LEAST_CHANCE),
            "p_value": max(chdtrc(max(profile.rank, 1), 2 * excess), _LEAST_CHANCE),
        }
        if self.calibration:
            found = Calibrated.of(self.calibration.possibility(profile, zeros), self.calibration.simulations)
            cells.update(calibrated_zero=found.item(), calibrated_stderr=found.stderr.item())
        return cells


def _coefficients(tests: _ZeroTests, cut: Cut, progress: Callable[[int], Any] | None) -> pd.DataFrame:
    terms, calibration = tests.terms, tests.calibration
    records = []
    for k, (at, name) in product(terms.others, enumerate(terms.names)):
        pairs = ((k, at),)
        profile = terms.profile(tests.solver, pairs)
        record = {"class": terms.classes[k], "term": name, **tests.of(pairs, profile)}
        estimates = [profile.estimate(), *profile.interval(cut.possibility)]
        record.update(zip(_ESTIMATES, estimates, strict=True))
        if at >= terms.n_intercepts:
            with np.errstate(over="ignore"):
                record.update(zip(_ODDS, np.exp(estimates), strict=True))
        if calibration:
            record.update(zip(_CALIBRATED_ENDS, calibration.interval(profile, cut), strict=True))
        records.append(record)
        if progress:
            progress(1)

    columns = ["class", "term", *_ESTIMATES, *tests.chances]
    if tests.solver.fit.family.link.name == "logit":
        columns += _ODDS
    if calibration:
        columns += [*tests.simulated, *_CALIBRATED_ENDS]
    return pd.DataFrame(records, columns=columns)


def _groups(tests: _ZeroTests) -> pd.DataFrame:
    """A term is dropped along with those that contain it; alone, its test would depend on the baselines."""
    terms = tests.terms
    records = []
    for name, own in terms.groups.items():
        containing = terms.containing[name]
        positions = [at for term in (name, *containing) for at in terms.groups[term]]
        pairs = tuple(product(terms.others, positions))
        listed = len(pairs) > 1 or terms.all_tested or name in terms.baseline_levels
        if own and listed:
            records.append({"column": name, "tested_with": " + ".join(containing), **tests.of(pairs)})
    columns = ["column", "df", *tests.chances, *tests.simulated, "statistic", "tested_with"]
    return pd.DataFrame(records, columns=columns)

"""The table of coefficients and the tests of terms, in the user's units."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evsolve._util.table_writer import aligned, html_table, html_text
from evsolve._util.text import list_item, printable
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.inference.checks.chi_squared import chi_squared_tail
from evsolve.inference.checks.report import LACK_OF_FIT, PEARSON, PROPORTIONAL_ODDS, Check, check_model
from evsolve.inference.evidence import Evidence
from evsolve.inference.profiles.calibration import Calibrated, Calibration
from evsolve.inference.profiles.cut import SAMPLING_WEIGHTS, Cut
from evsolve.inference.profiles.digits import chance_text, estimate_texts, odds_ratio_text
from evsolve.inference.profiles.profile import Profile
from evsolve.inference.profiles.solver import ProfileSolver
from evsolve.inference.profiles.terms import Terms
from evsolve.model.families import family_of

_Pairs = tuple[tuple[int, int], ...]  # coefficients, each as its positions (class, term)

_ESTIMATES = ["estimate", "lower", "upper"]
_ODDS = ["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]
_CALIBRATED_ENDS = ["calibrated_lower", "calibrated_upper"]
# Profiles are solved in batches. Each may copy the training rows, which limits a batch on a long table.
_BATCH_LENGTH = 64
_BATCH_ENTRIES = 2**24
_INSIDE_INTERACTION = (
    "A term inside an interaction is tested together with the terms that contain it. Its own coefficients "
    "hold only where the interaction's other columns are zero or at their baseline levels."
)
_CALIBRATED = (
    "cal.: calibrated by {:,} simulated samples at each value. Its p is the calibrated possibility of zero, "
    "with its standard error."
)
_TESTS = {"exact": "likelihood-ratio", "normal": "Wald"}
_CHECK_TITLES = {
    LACK_OF_FIT: "lack of fit, by deviance",
    PEARSON: "lack of fit, by Pearson",
    PROPORTIONAL_ODDS: "proportional odds",
}
_NOTE_WIDTH = 100


class _Table(NamedTuple):
    """A table of text, ready to print."""

    cells: list[list[str]]  # the header first
    n_labels: int  # how many of the first columns hold users' text

    @classmethod
    def of(cls, rows: list[dict[str, str]], n_labels: int) -> "_Table":
        cells = [list(rows[0])]
        cells.extend(list(row.values()) for row in rows)
        return cls(cells, n_labels)


@dataclass(frozen=True, repr=False)
class Summary:
    """A fit's coefficients with their likelihood intervals, and the tests of its terms.

    A model's `summary` method returns it. It prints as a report, and shows as one in a notebook.

    Attributes
    ----------
    coefficients : pandas.DataFrame
        A row for each coefficient, with the columns `class`, `term`, `estimate`, `lower`, `upper` and
        `pl_zero`, the plausibility that the coefficient is zero. An estimate is ±inf where separation drives
        it there, and NaN where the data leave it open. `p_value` follows where it is valid. A logit link
        adds `odds_ratio`, `odds_ratio_lower` and `odds_ratio_upper`. A calibrated summary adds
        `calibrated_zero`, `calibrated_stderr`, `calibrated_lower` and `calibrated_upper`.
    groups : pandas.DataFrame
        Tests that all the coefficients of a term are zero. `column` names the term, and `tested_with` the
        interactions that contain it, joined by " + ". `df` is how many of all their coefficients the data
        identify, and `statistic` is -2 ln `pl_zero`. `p_value` is there where it is valid.
    baseline : label or None
        The class against which the coefficients are taken. An ordinal model has none.
    baseline_levels : dict
        The level of each category against which its other levels are taken.
    level : float or None
        The confidence level of the intervals. It is None where the weights are not whole numbers.
    possibility : float
        The cut: the possibility at the ends of each interval.
    mode : {"exact", "normal"}
        Whether the intervals and tests come from the likelihood or from its normal approximation.
    notes : list of str
        What a reader must know about the data and the tests.
    model : str
        The name of the model, such as "logit" or "ordinal".
    rows : int
        The number of training rows of positive weight.
    class_counts : dict
        The number of observations of each class.
    log_likelihood : float
        The greatest log-likelihood, or its supremum on separated data.
    penalised : bool
        Whether `log_likelihood` includes penalties, a prior or soft targets.
    separated : bool
        Whether the data are separated, so that no finite coefficients maximise the likelihood.
    simulations : int or None
        The number of simulated samples behind each calibrated value, if there are any.
    deviance : float or None
        -2 `log_likelihood`; with trials, less that of a model which fits each row exactly. Like `aic` and the
        checks, it is not given under a penalty, a prior, soft targets or sampling weights.
    aic : float or None
        Akaike's information criterion. With trials it includes the binomial coefficients, as R's does.
    dispersion : float
        The dispersion that the intervals and tests assume.
    estimated_dispersion : float or None
        For grouped data, Pearson's statistic divided by its degrees of freedom.
    checks : pandas.DataFrame
        Tests of the model itself, with the columns `check`, `term`, `statistic`, `df` and `p_value`. Grouped
        data have the checks "lack_of_fit" and "pearson", whose `p_value` is NaN if the counts are too small.
        An ordinal model has "proportional_odds", for all terms (`term` is empty) and for each.

    Examples
    --------
    >>> from evsolve import EvidentialLogisticRegression
    >>> model = EvidentialLogisticRegression().fit([[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1])
    >>> summary = model.summary(level=0.9)
    >>> summary.coefficients["term"].tolist()
    ['(intercept)', 'x0']
    >>> summary.level, summary.separated
    (0.9, False)
    """

    coefficients: pd.DataFrame
    groups: pd.DataFrame
    baseline: Any
    baseline_levels: dict[str, Any]
    level: float | None
    possibility: float
    mode: str
    notes: list[str]
    model: str
    rows: int
    class_counts: dict[Any, float]
    log_likelihood: float
    penalised: bool
    separated: bool
    simulations: int | None
    deviance: float | None
    aic: float | None
    dispersion: float
    estimated_dispersion: float | None
    checks: pd.DataFrame

    def _blocks(self) -> list[str | _Table]:
        """Return the report as paragraphs and tables."""
        heading = "\n".join(printable(line) for line in self._heading())
        blocks: list[str | _Table] = [heading, self._coefficient_table()]
        if len(self.groups):
            blocks += ["All the coefficients of a term at once:", self._group_table()]
        if len(self.checks):
            blocks += ["Checks of the model, where a small p is a failure:", self._check_table()]
        if self.coefficients["estimate"].isna().any():
            blocks.append("open: the data fit every value equally well.")
        blocks.extend(fill(printable(note), _NOTE_WIDTH) for note in self.notes)
        return blocks

    def _heading(self) -> list[str]:
        """Return the lines that describe the model, the data and the intervals."""
        scale = family_of(self.model, 2).scale_title.format(self.baseline)
        counts = ", ".join(f"{list_item(label)}: {count:,.10g}" for label, count in self.class_counts.items())
        likelihood = "penalised or smoothed log-likelihood" if self.penalised else "log-likelihood"
        separation = "separated" if self.separated else "not separated"
        lines = [
            f"{scale}; {self.mode} mode.",
            f"{self.rows:,} rows ({counts}); {likelihood} {self.log_likelihood:.8g}; {separation}.",
        ]
        if self.deviance is not None:
            measures = f"Deviance {self.deviance:.7g}; AIC {self.aic:.7g}"
            if self.estimated_dispersion is not None:
                measures += f"; estimated dispersion {self.estimated_dispersion:.4g}"
            lines.append(f"{measures}.")
        if self.baseline_levels:
            levels = (list_item(f"{column}={level}") for column, level in self.baseline_levels.items())
            lines.append(f"Baseline levels: {', '.join(levels)}.")

        intervals = f"Likelihood intervals at {Cut(self.possibility, self.level, self.dispersion)}"
        if "p_value" in self.coefficients:
            intervals += f"; p from {_TESTS[self.mode]} tests"
        elif self.level is not None:
            intervals += "; a penalty, a prior or soft targets make that level nominal"
        return [*lines, f"{intervals}."]

    def _coefficient_table(self) -> _Table:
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
        return _Table.of(rows, n_labels=len(labels))

    def _group_table(self) -> _Table:
        rows = []
        for record in self.groups.to_dict("records"):
            tested = str(record["column"])
            if record["tested_with"]:
                tested += f" + {record['tested_with']}"
            cells = {"column": tested, "df": str(record["df"]), "statistic": f"{record['statistic']:.6g}"}
            rows.append(cells | self._test_cells(record))
        return _Table.of(rows, n_labels=1)

    def _check_table(self) -> _Table:
        rows = []
        for record in self.checks.to_dict("records"):
            title = _CHECK_TITLES[record["check"]]
            if record["term"]:
                title += f" of {record['term']}"
            cells = {"check": title, "df": str(record["df"]), "statistic": f"{record['statistic']:.6g}"}
            cells["p"] = "" if np.isnan(record["p_value"]) else chance_text(record["p_value"])
            rows.append(cells)
        return _Table.of(rows, n_labels=1)

    def _test_cells(self, record: dict[Any, Any]) -> dict[str, str]:
        """Return the texts of a row's test of zero, by the headings of their columns."""
        cells = {"Pl(zero)": chance_text(record["pl_zero"])}
        if "p_value" in record:
            cells["p"] = chance_text(record["p_value"])
        if self.simulations:
            cells["cal. p"] = chance_text(record["calibrated_zero"], least=1 / self.simulations)
            cells["±"] = f"{record['calibrated_stderr']:.3g}"
        return cells

    def __repr__(self) -> str:
        parts = []
        for block in self._blocks():
            if isinstance(block, _Table):
                parts.append(aligned(block.cells, block.n_labels))
            else:
                parts.append(block)
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        parts = []
        for block in self._blocks():
            if isinstance(block, _Table):
                parts.append(html_table(block.cells, block.n_labels))
            else:
                parts.append(html_text(block))
        return "".join(parts)


def summarise(
    solver: ProfileSolver,
    terms: Terms,
    evidence: Evidence,
    notes: list[str],
    cut: Cut,
    progress: Callable[[int], Any] | None,
    calibration: Calibration | None = None,
) -> Summary:
    """Compute the summary of a fit. `progress` is called with 1 after each coefficient."""
    if calibration and cut.dispersion != 1:
        template = "Calibration simulates from the model itself, so it cannot be joined with {}."
        raise InputError(message(template, option("dispersion", ...)))
    training = evidence.training
    cut = cut.given(evidence)
    penalised = bool(evidence.prior) or training.smoothing is not None
    p_values_are_valid = not penalised and cut.level is not None
    tests = _ZeroTests(solver, terms, cut, calibration, p_values_are_valid)
    coefficients = _coefficients(tests, progress)
    n_empty_classes = 0
    if not penalised and not training.family.shares_coefficients:
        n_empty_classes = int(np.count_nonzero(training.totals == 0))
    groups = _groups(tests, n_empty_classes)
    report = check_model(solver.fit, evidence, terms.containing, cut.dispersion)

    notes = [*notes, *report.notes]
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
        deviance=report.deviance,
        aic=report.aic,
        dispersion=cut.dispersion,
        estimated_dispersion=report.estimated_dispersion,
        checks=_frame(report.checks, list(Check._fields)),
    )


class _ZeroTests:
    """Tests that some coefficients, given as pairs of positions (class, term), are all zero."""

    def __init__(
        self,
        solver: ProfileSolver,
        terms: Terms,
        cut: Cut,
        calibration: Calibration | None,
        with_p_values: bool,
    ) -> None:
        self.solver = solver
        self.terms = terms
        self.cut = cut
        self.calibration = calibration
        # The columns that the tests contribute to both tables.
        self.columns = ["pl_zero"]
        if with_p_values:
            self.columns.append("p_value")
        self.calibrated_columns = ["calibrated_zero", "calibrated_stderr"] if calibration else []
        # Each test's cells, by the names of their columns. A term of one coefficient is in both tables.
        self.cells: dict[_Pairs, dict[str, Any]] = {}

    def run(self, hypotheses: list[_Pairs]) -> Iterator[dict[_Pairs, Profile]]:
        """Fill `cells` for the new hypotheses, a batch at a time, and yield each batch's profiles."""
        likelihood = self.solver.fit.likelihood
        entries = max(likelihood.n_rows * (likelihood.rank + likelihood.n_classes), 1)
        length = min(max(_BATCH_ENTRIES // entries, 1), _BATCH_LENGTH)
        if self.calibration:  # simulation takes nearly all the time, and progress should show it
            length = 1
        new = [pairs for pairs in hypotheses if pairs not in self.cells]
        for start in range(0, len(new), length):
            profiles = {
                pairs: self.terms.profile(self.solver, pairs) for pairs in new[start : start + length]
            }
            excesses = Profile.excess_of_zero(list(profiles.values()))
            for (pairs, profile), excess in zip(profiles.items(), excesses, strict=True):
                self.cells[pairs] = self._test(profile, len(pairs), excess)
            yield profiles

    def _test(self, profile: Profile, count: int, excess: float) -> dict[str, Any]:
        cells = {
            "df": profile.rank,
            "statistic": self.cut.statistic(excess),
            "pl_zero": self.cut.plausibility(excess),
            "p_value": self.cut.p_value(excess, max(profile.rank, 1)),
        }
        if self.calibration:
            possibility = self.calibration.possibility(profile, np.zeros((1, count)))
            calibrated = Calibrated.of(possibility, self.calibration.simulations)
            cells["calibrated_zero"] = calibrated.item()
            cells["calibrated_stderr"] = calibrated.stderr.item()
        return cells


def _coefficients(tests: _ZeroTests, progress: Callable[[int], Any] | None) -> pd.DataFrame:
    """Return the table `Summary.coefficients`."""
    terms = tests.terms
    hypotheses: list[_Pairs] = [(pair,) for pair in product(terms.others, range(len(terms.names)))]
    records = []
    for profiles in tests.run(hypotheses):
        all_ends = Profile.ends_of_all(list(profiles.values()), tests.cut.excess)
        for (pairs, profile), ends in zip(profiles.items(), all_ends, strict=True):
            records.append(_coefficient_record(tests, pairs, profile, ends))
            if progress:
                progress(1)

    columns = ["class", "term", *_ESTIMATES, *tests.columns]
    if tests.solver.fit.family.has_odds_ratios:
        columns += _ODDS
    if tests.calibration:
        columns += [*tests.calibrated_columns, *_CALIBRATED_ENDS]
    return pd.DataFrame(records, columns=columns)


def _coefficient_record(
    tests: _ZeroTests, pairs: _Pairs, profile: Profile, ends: tuple[float, float]
) -> dict[str, Any]:
    """Return the estimate, the intervals and the test of one class's coefficient of one term."""
    terms = tests.terms
    k, term = pairs[0]
    record = {"class": terms.classes[k], "term": terms.names[term], **tests.cells[pairs]}
    estimates = [profile.estimate(), *ends]
    record.update(zip(_ESTIMATES, estimates, strict=True))
    if term >= terms.n_intercepts:
        with np.errstate(over="ignore"):
            record.update(zip(_ODDS, np.exp(estimates), strict=True))
    if tests.calibration:
        record.update(zip(_CALIBRATED_ENDS, tests.calibration.interval(profile, tests.cut), strict=True))
    return record


def _groups(tests: _ZeroTests, n_empty_classes: int) -> pd.DataFrame:
    """Return the table `Summary.groups`.

    A term is dropped along with those that contain it; alone, its test would depend on the baselines. The
    coefficients of classes without rows change no likelihood, and so add no degrees of freedom.
    """
    terms = tests.terms
    hypotheses: dict[str, _Pairs] = {}
    for name, own_positions in terms.groups.items():
        containing = terms.containing[name]
        positions = list(own_positions)
        for interaction in containing:
            positions.extend(terms.groups[interaction])
        pairs = tuple(product(terms.others, positions))
        # A plain number with a single coefficient has its test in the other table.
        is_listed = len(pairs) > 1 or terms.all_tested or name in terms.baseline_levels
        if own_positions and is_listed:
            hypotheses[name] = pairs
    for _ in tests.run(list(hypotheses.values())):
        pass

    records = []
    for name, pairs in hypotheses.items():
        record = {"column": name, "tested_with": " + ".join(terms.containing[name]), **tests.cells[pairs]}
        if n_empty_classes:
            df_per_class = record["df"] // len(terms.others)
            record["df"] -= n_empty_classes * df_per_class
            record["p_value"] = chi_squared_tail(record["statistic"], max(record["df"], 1))
        records.append(record)
    columns = ["column", "df", *tests.columns, *tests.calibrated_columns, "statistic", "tested_with"]
    return _frame(records, columns)


def _frame(records: list[Any], columns: list[str]) -> pd.DataFrame:
    if not records:  # pandas takes twice as long over an empty list
        return pd.DataFrame(np.empty((0, len(columns)), object), columns=columns)
    return pd.DataFrame(records, columns=columns)

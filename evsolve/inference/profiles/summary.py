"""The table of coefficients, and their normal approximation, in the user's units."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import chdtrc, chdtri

from evsolve._util.checks import checked_range
from evsolve._util.table_writer import aligned, html_table, html_text
from evsolve._util.text import printable
from evsolve.belief import GaussianFuzzyVector
from evsolve.errors import InputError
from evsolve.inference.evidence import Evidence
from evsolve.inference.profiles.calibration import Calibrated, Calibration
from evsolve.inference.profiles.solver import ProfileSolver
from evsolve.inference.profiles.terms import Terms
from evsolve.model.fitted import Fit
from evsolve.model.priors import in_user_units

POSSIBILITY_95 = float(np.exp(-chdtri(1, 0.05) / 2))  # 0.1465
LEVELS = (1e-6, 0.99)  # outside them, the possibilities' own accuracy cannot place an interval's end
_ODDS = ["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]
_HEADINGS = {"pl_zero": "Pl(zero)", "p_value": "p", "calibrated_zero": "cal. p", "calibrated_stderr": "±"}
_CALIBRATED = (
    "cal.: calibrated by {:,} simulated samples at each value. Its p is the calibrated possibility of zero, "
    "with its standard error."
)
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
    groups : column (the term), df (how many of its coefficients are identified), pl_zero and p_value.
    rows, class_counts : the rows of positive weight, and the observations of each class.
    """

    coefficients: pd.DataFrame
    groups: pd.DataFrame
    baseline: Any
    baseline_levels: dict[str, Any]
    possibility: float
    mode: str
    notes: list[str]  # on separated data and on columns that repeat others
    model: str
    rows: int
    class_counts: dict[Any, float]
    log_likelihood: float
    penalised: bool  # whether that includes penalties, a prior or soft targets
    separated: bool

    def _blocks(self) -> list[str | tuple[list[list[str]], int]]:
        """Paragraphs, and tables with the number of their columns that hold users' text."""
        counts = ", ".join(f"{label}: {count:,.10g}" for label, count in self.class_counts.items())
        lines = [
            f"{_SCALES[self.model].format(self.baseline)}; {self.mode} mode.",
            f"{self.rows:,} rows ({counts}); {'penalised or smoothed ' * self.penalised}log-likelihood "
            f"{self.log_likelihood:.8g}; {'not ' * (not self.separated)}separated.",
        ]
        if self.baseline_levels:
            lines.append(
                f"Baseline levels: {', '.join(map('{0[0]}={0[1]}'.format, self.baseline_levels.items()))}."
            )
        level = " (the 95% level)" if self.possibility == POSSIBILITY_95 else ""
        test = f"; p from {'likelihood-ratio' if self.mode == 'exact' else 'Wald'} tests" * (
            not self.penalised
        )
        lines.append(f"Likelihood intervals at possibility {self.possibility:.4g}{level}{test}.")
        shown = self.coefficients.drop(columns=["class"] * (self.baseline is None))
        blocks: list[Any] = ["\n".join(map(printable, lines)), _cells(shown, 1 + ("class" in shown))]
        if len(self.groups):
            blocks += ["All the coefficients of a term at once:", _cells(self.groups, 1)]
        if self.coefficients["estimate"].isna().any():
            blocks.append("open: the data fit every value equally well.")
        return [*blocks, *(fill(printable(note), 100) for note in self.notes)]

    def __repr__(self) -> str:
        return "\n\n".join(each if isinstance(each, str) else aligned(*each) for each in self._blocks())

    def _repr_html_(self) -> str:
        return "".join(
            html_text(each) if isinstance(each, str) else html_table(*each) for each in self._blocks()
        )


def _cells(frame: pd.DataFrame, labels: int) -> tuple[list[list[str]], int]:
    def number(name: str, value: float) -> str:
        return "open" if np.isnan(value) else f"{value:.{3 if name in _HEADINGS else 5}g}"

    columns = {
        _HEADINGS.get(str(name), str(name).replace("calibrated_", "cal. ")): [
            str(each) if at < labels else number(str(name), each) for each in column
        ]
        for at, (name, column) in enumerate(frame.drop(columns=_ODDS, errors="ignore").items())
    }
    if _ODDS[0] in frame:
        columns["odds ratio [interval]"] = [
            "" if np.isnan(ratio) else f"{ratio:.3g} [{low:.3g}, {high:.3g}]"
            for ratio, low, high in frame[_ODDS].to_numpy()
        ]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))], labels


def summarise(
    solver: ProfileSolver,
    terms: Terms,
    evidence: Evidence,
    notes: list[str],
    possibility: float | None,
    progress: Callable[[int], Any] | None,
    calibration: Calibration | None = None,
) -> Summary:
    level = POSSIBILITY_95 if possibility is None else checked_range("possibility", possibility, *LEVELS)
    singles, groups, excess = [], [], {}
    calibrated: dict[Any, tuple[float, ...]] = {}
    for k, (at, name) in product(terms.others, enumerate(terms.names)):
        profile = terms.profile(solver, [(k, at)])
        excess[k, at] = profile.rank, profile.excess(np.zeros((1, 1))).item()
        singles.append(
            (terms.classes[k], name, profile.estimate(), *profile.interval(level), excess[k, at][1])
        )
        if calibration:
            calibrated[((k, at),)] = (
                calibration.possibility(profile, np.zeros((1, 1))).item(),
                *calibration.interval(profile, level),
            )
        if progress:
            progress(1)
    of_groups = []
    for name, positions in terms.groups.items():
        pairs = tuple(product(terms.others, positions))
        zeros = np.zeros((1, len(terms.others) * len(positions)))
        if len(pairs) > 1:
            profile = terms.profile(solver, pairs)
            groups.append((name, profile.rank, profile.excess(zeros).item()))
            of_groups += [calibration.possibility(profile, zeros).item()] if calibration else []
        elif pairs and (terms.all_tested or name in terms.baseline_levels):
            groups.append((name, *excess[pairs[0]]))
            of_groups += [calibrated[pairs][0]] if calibration else []

    training, fit = evidence.training, solver.fit
    penalised = bool(evidence.prior) or training.smoothing is not None
    coefficients = _with_tests(singles, ["class", "term", "estimate", "lower", "upper"], penalised)
    if fit.family.link.name == "logit":
        is_slope = np.arange(len(singles)) % len(terms.names) >= terms.n_intercepts
        with np.errstate(over="ignore"):
            coefficients[_ODDS] = np.exp(coefficients[["estimate", "lower", "upper"]][is_slope])
    tested = _with_tests(groups, ["column", "df"], penalised)
    if calibration:
        at_zero, *ends = np.transpose(list(calibrated.values()))
        for frame, values in (coefficients, at_zero), (tested, np.array(of_groups)):
            frame["calibrated_zero"] = values
            frame["calibrated_stderr"] = Calibrated.of(values, calibration.simulations).stderr
        coefficients["calibrated_lower"], coefficients["calibrated_upper"] = ends
        notes = [*notes, _CALIBRATED.format(calibration.simulations)]
    return Summary(
        coefficients,
        tested,
        terms.classes[terms.baseline],
        terms.baseline_levels,
        float(level),
        solver.choice.mode,
        notes,
        fit.family.name,
        len(np.unique(evidence.source)),
        dict(zip(evidence.classes.tolist(), training.totals.tolist(), strict=True)),
        float(fit.log_likelihood),
        penalised,
        fit.separation is not None,
    )


def _with_tests(records: list[Any], names: list[str], penalised: bool) -> pd.DataFrame:
    """Each record ends in the excess at zero."""
    frame = pd.DataFrame([each[:-1] for each in records], columns=names)
    excess = np.array([each[-1] for each in records])
    frame["pl_zero"] = np.exp(-excess)
    if not penalised:
        frame["p_value"] = chdtrc(np.maximum(np.asarray(frame.get("df", 1), float), 1), 2 * excess)
    return frame


def normal_in_user_units(fit: Fit) -> GaussianFuzzyVector:
    """(19) on the β that users see. Its precision is zero where the data identify nothing."""
    coordinates, blocks = fit.coordinates, np.eye(fit.likelihood.blocks)
    one_class = np.zeros((coordinates.rank, len(coordinates.scale) + 1))
    one_class[0] = 1.0, *coordinates.mean
    one_class[1:, 1:] = (coordinates.basis * coordinates.spread).T * coordinates.scale
    to_user = in_user_units(fit.family, len(blocks), coordinates)
    from_user = block_diag(np.kron(blocks, one_class), np.eye(fit.family.n_gaps))
    if fit.family.ordered:
        layout = fit.family.layout(len(to_user))
        from_user, to_user = from_user @ np.linalg.inv(layout), layout @ to_user
    information = fit.information
    precision = from_user.T @ information @ from_user
    # Far from zero, what is known of a slope survives only in the last digits of the matrix.
    rounding = np.finfo(float).eps * np.square(np.sqrt(precision.diagonal()) @ np.abs(to_user))
    if (rounding > 1e-5 * information.diagonal()).any():
        raise InputError(
            "In these units the precision matrix would be lost to rounding; "
            "centre the features that lie far from zero, and drop those that nearly repeat others."
        )
    return GaussianFuzzyVector(to_user @ fit.coef, precision)

"""Make every check that applies to a model, and say in words which ones fail."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from evsolve._util.messages import listing
from evsolve._util.wording import Message, message, option
from evsolve.inference.checks.chi_squared import chi_squared_tail
from evsolve.inference.checks.grouped import GroupedCounts
from evsolve.inference.checks.plain_fit import PlainFit, obstacle
from evsolve.inference.checks.proportional_odds import MAX_COEFFICIENTS, ScoreTest
from evsolve.inference.evidence import Evidence
from evsolve.model.fitted import Fit

LACK_OF_FIT = "lack_of_fit"
PEARSON = "pearson"
PROPORTIONAL_ODDS = "proportional_odds"
_FAILURE = 0.01  # a p-value below this is put in words

_SPARSE = "The expected counts are too small for the lack of fit to have a p-value."
_OVERDISPERSED = (
    "The model fits badly: the counts vary {} times as much as it allows, so the intervals are too narrow "
    "and the p-values too small. Look for a missing term, curve or interaction. If the groups themselves "
    "vary, widen the intervals with {}."
)
_NOT_PROPORTIONAL = (
    "Proportional odds fails{}: the effects differ from one threshold to the next, and a single slope "
    "misleads. Consider {}, which gives each class its own slopes."
)
_MULTINOMIAL = Message("EvidentialLogisticRegression", "--model logit")


class Check(NamedTuple):
    """One test of the model. `term` is empty where it concerns the whole model."""

    check: str
    term: str
    statistic: float
    df: int
    p_value: float  # NaN where the statistic is not chi-squared


@dataclass
class Report:
    """What the checks found. A number is None where it has no meaning."""

    deviance: float | None = None
    aic: float | None = None
    estimated_dispersion: float | None = None
    checks: list[Check] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def check_model(
    fit: Fit, evidence: Evidence, containing: Mapping[str, list[str]], dispersion: float
) -> Report:
    """Return the checks of a fit whose intervals assume this dispersion.

    `containing` names, for each term, the interactions that contain it.
    """
    if obstacle(fit, evidence):
        return Report()
    plain = PlainFit.of(fit, evidence)
    counts = GroupedCounts.of(plain)

    # As in R, a row of trials is one binomial observation, and any other row stands for single ones.
    deviance = 0.0 - 2 * float(plain.fit.log_likelihood)
    aic = deviance + 2 * plain.n_parameters
    if counts is not None and plain.has_trials:
        deviance = counts.deviance
        aic -= 2 * counts.log_orderings
    report = Report(deviance, aic)

    if counts is not None and counts.df > 0:
        _check_counts(report, counts, dispersion)
    has_several_thresholds = plain.fit.family.n_queries > 1
    if has_several_thresholds and plain.fit.coordinates.rank > 1:
        _check_slopes(report, plain, _features_to_test(evidence, containing), dispersion)
    return report


def _check_counts(report: Report, counts: GroupedCounts, dispersion: float) -> None:
    """Add the lack of fit and the estimate of the dispersion."""
    report.estimated_dispersion = counts.dispersion
    sparse = counts.sparse
    for name, statistic in (LACK_OF_FIT, counts.deviance), (PEARSON, counts.pearson()):
        p_value = np.nan if sparse else chi_squared_tail(statistic, counts.df)
        report.checks.append(Check(name, "", statistic, counts.df, p_value))
    if sparse:
        report.notes.append(_SPARSE)

    # With a floor under the expected counts, the statistic errs on the small side however sparse they are.
    cautious_statistic = counts.pearson(least_expected=1.0) / dispersion
    if chi_squared_tail(cautious_statistic, counts.df) < _FAILURE:
        ratio = f"{counts.dispersion / dispersion:.3g}"
        report.notes.append(message(_OVERDISPERSED, ratio, option("dispersion", "auto")))


def _features_to_test(evidence: Evidence, containing: Mapping[str, list[str]]) -> dict[str, list[int]]:
    """Return the features of each term, and of the terms inside it, so that no baseline plays a part."""
    spans = evidence.design.terms
    features = {name: list(range(span.start, span.stop)) for name, span in spans.items()}
    for name, span in spans.items():
        for interaction in containing[name]:
            features[interaction].extend(range(span.start, span.stop))
    return features


def _check_slopes(report: Report, plain: PlainFit, terms: Mapping[str, list[int]], dispersion: float) -> None:
    """Add the tests of proportional odds: of all the slopes and, if there are several terms, of each."""
    fit = plain.fit
    if not fit.regular:
        report.notes.append("Proportional odds cannot be tested on data that are separated, or nearly so.")
        return
    if fit.family.n_queries * fit.coordinates.rank > MAX_COEFFICIENTS:
        report.notes.append(
            f"Proportional odds is not tested, since that would take over {MAX_COEFFICIENTS:,} coefficients."
        )
        return

    def checked(term: str, score: float, df: int) -> Check:
        statistic = score / dispersion
        return Check(PROPORTIONAL_ODDS, term, statistic, df, chi_squared_tail(statistic, df))

    test = ScoreTest(plain)
    overall = checked("", *test.of_all())
    by_term = []
    if len(terms) > 1:
        for name, positions in terms.items():
            score, df = test.of_features(positions)
            if df:
                by_term.append(checked(name, score, df))
    report.checks += [overall, *by_term]

    # Bonferroni's correction keeps many terms from raising false alarms.
    failing = [check.term for check in by_term if check.p_value * len(by_term) < _FAILURE]
    if failing:
        report.notes.append(message(_NOT_PROPORTIONAL, f" for {listing(failing)}", _MULTINOMIAL))
    elif overall.p_value < _FAILURE:
        report.notes.append(message(_NOT_PROPORTIONAL, "", _MULTINOMIAL))

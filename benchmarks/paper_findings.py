"""The findings of Section 5 of the paper, each as differences in area that it says are positive."""

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd

from evsolve._util.arrays import Floats
from evsolve.belief.decisions import RULES
from evsolve.studies.accuracy.curves import LATENT, LATENT_RULES, Interval
from evsolve.studies.accuracy.results import PLUG_IN, Study

MARGIN = 0.002  # areas closer than this count as the same, where a finding claims that there is no difference
VERDICTS = ("holds", "reversed", "undecided")

Claim = tuple[str, str, list[Floats]]  # a finding, a case, and for each repetition what must be positive


def verdict(differences: list[Floats]) -> str:
    """A finding holds if every interval is above zero, and is reversed if any is below."""
    signs = [Interval.of(difference).sign for difference in differences]
    if -1 in signs:
        return "reversed"
    if all(signs):
        return "holds"
    return "undecided"


def findings_table(studies: dict[str, Study]) -> pd.DataFrame:
    """For each finding and mode, the cases under each verdict."""
    cases: dict[str, dict[str, dict[str, list[str]]]] = {}
    for mode in ("exact", "normal"):
        for finding, case, differences in _claims(studies, mode):
            by_verdict = cases.setdefault(finding, {}).setdefault(mode, {name: [] for name in VERDICTS})
            by_verdict[verdict(differences)].append(case)
    records = []
    for finding, by_mode in cases.items():
        for mode, by_verdict in by_mode.items():
            total = sum(map(len, by_verdict.values()))
            cells = {name: _listed(by_verdict[name], total) for name in VERDICTS}
            records.append({"finding": finding if mode == "exact" else "", "mode": mode, **cells})
    return pd.DataFrame(records)


def case_name(name: str, study: Study, size: int) -> str:
    return f"{name} ({size})" if len(study.outcomes) > 1 else name


def _listed(cases: list[str], total: int) -> str:
    if len(cases) == total and total > 2:
        return f"all {total}"
    return ", ".join(cases) or "–"


def _claims(studies: dict[str, Study], mode: str) -> Iterator[Claim]:
    binary = {name: study for name, study in studies.items() if len(study.settings["classes"]) == 2}

    def gain(name: str, size: int) -> Floats:
        return binary[name].area_samples(size, PLUG_IN) - binary[name].area_samples(size, "pessimistic", mode)

    for name, study in binary.items():
        for size in study.outcomes:
            for finding, differences in _two_classes(partial(study.area_samples, size, mode=mode)):
                yield f"Two classes: {finding}", case_name(name, study, size), differences
        larger = gain(name, 30) - gain(name, 100)
        yield "Two classes: the pessimistic rule gains more at n = 30 than at 100", name, [larger]
        if name == "ionosphere" and len(binary) > 1:
            for size in study.outcomes:
                leads = [gain(name, size) - gain(other, size) for other in binary if other != name]
                yield "Two classes: it gains most on ionosphere", f"n = {size}", leads
    for name, study in studies.items():
        if name in binary:
            continue
        for size in study.outcomes:
            areas = partial(study.area_samples, size, mode=mode)
            for finding, differences in _more_classes(areas, len(study.settings["classes"])):
                yield finding, case_name(name, study, size), differences
    for name, study in studies.items():
        for size in study.outcomes:
            areas = partial(study.area_samples, size)
            case = case_name(name, study, size)
            latent = [areas(rule, LATENT) for rule in LATENT_RULES]
            excess = [each - areas(PLUG_IN) + MARGIN for each in latent]
            yield "No rule on the latent belief function beats plug-in", case, excess
            best = areas(best_rule(len(study.settings["classes"])), mode)
            yield "The paper's best rule beats every latent one", case, [each - best for each in latent]


def best_rule(n_classes: int) -> str:
    return "pignistic" if n_classes == 6 else "pessimistic"


def _two_classes(area: Callable[[str], Floats]) -> Iterator[tuple[str, list[Floats]]]:
    for rule in ("pessimistic", "pignistic", "plausibility"):
        yield f"{rule} beats plug-in", [area(PLUG_IN) - area(rule)]
    yield "optimistic is worse than plug-in", [area("optimistic") - area(PLUG_IN)]
    gaps = [area(rule) - area("pessimistic") for rule in ("pignistic", "plausibility")]
    yield "pignistic and plausibility match pessimistic", [MARGIN + s * gap for gap in gaps for s in (1, -1)]


def _more_classes(area: Callable[[str], Floats], n_classes: int) -> Iterator[tuple[str, list[Floats]]]:
    best = best_rule(n_classes)
    yield "More classes: the paper's best rule beats plug-in", [area(PLUG_IN) - area(best)]
    below_optimistic = [area("optimistic") - area(rule) for rule in RULES if rule != "optimistic"]
    yield "More classes: optimistic is worst", below_optimistic
    yield "More classes: plausibility is worse than pignistic", [area("plausibility") - area("pignistic")]
    above_best = [area(rule) - area(best) for rule in RULES if rule != best]
    yield f"{'Six' if n_classes == 6 else 'Three or four'} classes: {best} is best", above_best

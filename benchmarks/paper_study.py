"""Section 5 of the paper in exact and normal mode, and against rivals. Fills in docs/paper-study.md.

    EVSOLVE_DATA=FOLDER python -m benchmarks.paper_study --n-jobs -1

A run that is stopped resumes from its checkpoints.
"""

import argparse
import math
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.pages import markdown, write_page
from benchmarks.paper_findings import MARGIN, case_name, findings_table
from benchmarks.paper_rivals import KERNEL_REPETITIONS, Case, cell, kernel_study, rival_parts
from evsolve._util.files import atomic_path
from evsolve.errors import EvsolveError
from evsolve.reports.style import new_figure
from evsolve.studies.accuracy.curves import LATENT, LATENT_RULES
from evsolve.studies.accuracy.plan import PAPER_REPETITIONS
from evsolve.studies.accuracy.plots import plot_error_reject
from evsolve.studies.accuracy.results import PLUG_IN, Study
from evsolve.studies.accuracy.run import study
from evsolve.tables.dataset import Dataset, load_dataset

ROOT = Path(__file__).resolve().parents[1]
NAMES = ("simul2", "pima", "ionosphere", "sonar", "simul4", "glass", "vowel3", "vowel6", "letter3", "letter6")
EVIDENTIAL_RULES = ("pessimistic", "optimistic", "pignistic", "plausibility")
FIGURE = "images/paper-study.png"

# A row of six classes costs ten times what the others do, so these data get smaller studies.
SIX_CLASSES = ("vowel6", "letter6")
SIX_CLASS_TEST_ROWS = 150
SIX_CLASS_REPETITIONS = 30
SIX_CLASS_KERNEL_REPETITIONS = 10


def differences_table(
    cases: list[Case], rules: tuple[str, ...], mode: str, baseline_mode: str | None = None
) -> pd.DataFrame:
    """Each rule's area less the plug-in rule's, or less the same rule's in `baseline_mode`."""
    records = []
    for name, result, size in cases:
        plug_in = result.area_samples(size, PLUG_IN)
        record = {"data": name}
        if not baseline_mode:
            record["plug-in area"] = f"{100 * plug_in.mean():.2f}"
        for rule in rules:
            baseline = result.area_samples(size, rule, baseline_mode) if baseline_mode else plug_in
            record[rule] = cell(result.area_samples(size, rule, mode) - baseline)
        records.append(record)
    return pd.DataFrame(records)


def extent_text(studies: dict[str, Study], kernel_studies: dict[str, Study]) -> str:
    records = [
        {
            "data": name,
            "training sizes": ", ".join(map(str, result.outcomes)),
            "repetitions": result.settings["repetitions"],
            "test rows in all": f"{predicted_rows(result):,.0f}",
            "kernel study: repetitions": kernel_studies[name].settings["repetitions"],
            "kernel study: test rows in all": f"{predicted_rows(kernel_studies[name]):,.0f}",
        }
        for name, result in studies.items()
    ]
    return markdown(pd.DataFrame(records))


def predicted_rows(result: Study) -> float:
    return sum(outcome.test_size for outcomes in result.outcomes.values() for outcome in outcomes)


def draw_figure(studies: dict[str, Study], path: Path) -> None:
    """Each data set at its smallest training size: the exact curves, and the normal ones as thin lines."""
    columns = min(len(studies), 5)
    rows = math.ceil(len(studies) / columns)
    figure, axes = new_figure(rows, columns, (max(2.3 * columns, 8), 2.1 * rows + 0.7), squeeze=False)
    for (name, result), ax in zip(studies.items(), axes.flat, strict=False):
        size = min(result.outcomes)
        plot_error_reject(result, size, "exact", (PLUG_IN, *LATENT_RULES), ax)
        curves = result.curves.query("training_size == @size and mode == 'normal'").groupby("rule")
        for line in ax.get_lines()[1:]:
            normal = curves.get_group(line.get_label())
            ax.plot(normal["rejection_rate"], normal["error_rate"], color=line.get_color(), linewidth=0.6)
        ax.set(title=f"{name}, n = {size}", xlabel="", ylabel="", xticks=[0, 0.5, 1], ylim=(0, None))
    for ax in axes.flat[len(studies) :]:
        ax.remove()
    first = axes.flat[0]
    first.plot([], [], color="grey", linewidth=0.6, label="thin lines: normal mode")
    figure.legend(*first.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    figure.supxlabel("Rejection rate")
    figure.supylabel("Error rate of accepted rows")
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=90, pil_kwargs={"optimize": True})


def cases_of(studies: dict[str, Study]) -> list[Case]:
    return [(case_name(name, s, size), s, size) for name, s in studies.items() for size in s.outcomes]


def generated_parts(studies: dict[str, Study], kernel_studies: dict[str, Study]) -> dict[str, str]:
    cases = cases_of(studies)
    margin = f"Areas within {100 * MARGIN:g} percentage points count as equal where a finding claims no gain."
    return {
        "figure": f"![Error-reject curves of each data set, in exact and in normal mode]({FIGURE})",
        "findings": f"{markdown(findings_table(studies))}\n\n{margin}",
        "exact": markdown(differences_table(cases, EVIDENTIAL_RULES, "exact")),
        "normal": markdown(differences_table(cases, EVIDENTIAL_RULES, "normal")),
        "modes": markdown(differences_table(cases, EVIDENTIAL_RULES, "exact", "normal")),
        "latent": markdown(differences_table(cases, LATENT_RULES, LATENT)),
        **rival_parts(cases, cases_of(kernel_studies)),
        "extent": extent_text(studies, kernel_studies),
    }


def run_studies(
    name: str, dataset: Dataset, repetitions: int, kernel_repetitions: int, **options: Any
) -> tuple[Study, Study]:
    """Return the paper's study of one data set, and its kernel study."""
    test_rows: int | str = "all"
    if name in SIX_CLASSES:
        test_rows = SIX_CLASS_TEST_ROWS
        repetitions = min(repetitions, SIX_CLASS_REPETITIONS)
        kernel_repetitions = min(kernel_repetitions, SIX_CLASS_KERNEL_REPETITIONS)
    papers = study(
        dataset, mode="both", soft_targets=True, repetitions=repetitions, test_rows=test_rows, **options
    )
    return papers, kernel_study(dataset, repetitions=kernel_repetitions, **options)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--n-jobs", type=int, help="worker processes; -1 for all cores")
    parser.add_argument("--scheduler", help="the address of a Dask scheduler")
    parser.add_argument("--repetitions", type=int, default=PAPER_REPETITIONS)
    parser.add_argument("--kernel-repetitions", type=int, default=KERNEL_REPETITIONS)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, help="these data sets alone")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs", help="the folder of paper-study.md")
    parser.add_argument("--checkpoints", type=Path, default=ROOT / "build" / "paper-study")
    options = vars(parser.parse_args(arguments))
    names = options.pop("only")
    docs = options.pop("docs")

    # All are read first, so that a missing file costs no time.
    datasets = {name: load_dataset(ROOT / "problems" / "study" / f"{name}.toml") for name in names}
    studies = {}
    kernel_studies = {}
    for name, dataset in datasets.items():
        studies[name], kernel_studies[name] = run_studies(name, dataset, **options)
        for result in studies[name], kernel_studies[name]:
            print(f"{name}: {result.seconds:.1f} s, {result.resumed} resumed", *result.notes, file=sys.stderr)

    draw_figure(studies, docs / FIGURE)
    write_page(docs / "paper-study.md", generated_parts(studies, kernel_studies))


if __name__ == "__main__":
    try:
        main()
    except EvsolveError as error:
        sys.exit(f"Error: {error}")

"""Compare every solver on all of problems/, for docs/solver-comparison.md.

python -m benchmarks.solvers
"""

import evsolve
from benchmarks.cases import PROBLEMS
from benchmarks.pages import DOCS, markdown, write_page
from evsolve.reports.compare_plots import plot_profile
from evsolve.reports.plots import save_figure
from evsolve.studies.compare.report import by_instance, false_claims, ranking

TOLERANCE = 1e-7


def generated_parts(result):
    """Return the page's blocks: the machine, a table for each kind of problem, the notes and a ranking."""
    versions = [f"{name} {value}" for name, value in result.environment.items() if name != "system"]
    parts = {"machine": "; ".join(versions) + "."}
    for kind, rows in by_instance(result, TOLERANCE).groupby("problem", sort=False):
        table = rows.drop(columns="problem")
        has_times = (table != "").any()
        parts[kind] = markdown(table.loc[:, has_times])
    notes = [note for note in result.notes if "do not exist" not in note]
    parts["claims"] = "\n\n".join([result.clocks, false_claims(result), *notes])
    parts["ranking"] = markdown(ranking(result, "exact", TOLERANCE).drop(columns="set-up"))
    return parts


def main():
    sources = [PROBLEMS, PROBLEMS / "study"]
    result = evsolve.compare(sources, tolerances=[TOLERANCE], n_problems=6, budget=2.0, time_limit=10.0)
    figure = plot_profile(result, "exact").figure
    figure.legend(loc="outside right center", frameon=False)
    save_figure(figure, DOCS / "images" / "solver-profile.png")
    write_page(DOCS / "solver-comparison.md", generated_parts(result))


if __name__ == "__main__":
    main()

"""Compare every solver on all of problems/, for docs/solver-comparison.md.

python -m benchmarks.solvers
"""

import evsolve
from benchmarks.cases import PROBLEMS
from benchmarks.pages import DOCS, markdown, write_page
from evsolve.reports.compare_plots import plot_profile
from evsolve.reports.plots import save_figure
from evsolve.studies.compare.report import by_instance, false_claims

TOLERANCE = 1e-7

if __name__ == "__main__":
    sources = [PROBLEMS, PROBLEMS / "study"]
    result = evsolve.compare(sources, tolerances=[TOLERANCE], n_problems=6, budget=2.0, time_limit=10.0)
    (ax := plot_profile(result, "exact")).figure.legend(loc="outside right center", frameon=False)
    save_figure(ax.figure, DOCS / "images" / "solver-profile.png")
    parts = {
        "machine": "; ".join(
            f"{name} {value}" for name, value in result.environment.items() if name != "system"
        )
        + "."
    }
    for name, rows in by_instance(result, TOLERANCE).groupby("problem", sort=False):
        parts[name] = markdown(rows.drop(columns="problem").loc[:, lambda frame: (frame != "").any()])
    write_page(
        DOCS / "solver-comparison.md",
        parts
        | {
            "claims": "\n\n".join(
                [false_claims(result), *(note for note in result.notes if "do not exist" not in note)]
            )
        },
    )

"""`evsolve compare`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from evsolve._util.wording import for_command_line
from evsolve.cli.groups import with_groups
from evsolve.cli.help import Heading
from evsolve.cli.jobs import JobOptions, note_report
from evsolve.cli.options import ModelOptions, ProblemCount, TableOptions
from evsolve.cli.output.terminal import note, print_frame, print_json, print_line, share_done
from evsolve.cli.values import names, optional_names
from evsolve.errors import InputError

if TYPE_CHECKING:
    from evsolve.studies.compare.results import Comparison

EXAMPLES = """
# Time two solvers; leave out --solvers to time all that are installed
evsolve compare example:wine --features alcohol --solvers newton,clarabel
"""


@dataclass(frozen=True)
class CompareModelOptions(ModelOptions):
    """The model's options. --solver is read only so that its error can point to --solvers."""

    solver: Annotated[str | None, Option(hidden=True)] = None


@with_groups
def compare(
    train: Annotated[
        list[str],
        Argument(
            metavar="PROBLEM...", help="Tables, saved models, problems' .toml files or folders of those."
        ),
    ],
    table: TableOptions,
    model: CompareModelOptions,
    job: JobOptions,
    solvers: Annotated[
        str | None,
        Heading.SOLVERS.option(
            "A,B,C", "The solvers; name yours as module:function. Default: all installed."
        ),
    ] = None,
    tolerances: Annotated[str, Heading.SOLVERS.option("A,B,C", "Stopping tolerances.")] = "1e-5,1e-7,1e-9",
    problems: ProblemCount = 20,
    budget: Annotated[
        float, Heading.SOLVERS.option("SECONDS", "Time for a solver at one setting; the rest is skipped.")
    ] = 0.5,
    time_limit: Annotated[
        float, Heading.SOLVERS.option("SECONDS", "Time after which one solve is stopped and fails.")
    ] = 5.0,
    answers: Annotated[
        Path | None, Heading.SOLVERS.option("FILE", "Score another program's answers to exported problems.")
    ] = None,
) -> None:
    """Time every solver on the same problems, and check its answers against certified values."""
    from evsolve.solvers.registry import register_if_imported
    from evsolve.studies.compare import run as study
    from evsolve.studies.compare.instances import problem_files
    from evsolve.studies.compare.report import TABLES, document

    if model.solver is not None:
        raise InputError("compare runs several solvers: name them with --solvers, not --solver.")
    stopping_tolerances = _read_tolerances(tolerances)
    solver_names = optional_names(solvers)
    for name in solver_names or ():
        register_if_imported(name)

    left_out: list[str] = []
    sources = problem_files(train, left_out)
    job.reserve(TABLES, answers, *sources.values())
    instances = {name: job.model_and_rows(source, table, model) for name, source in sources.items()}
    with share_done("Comparing") as progress:
        result = study.compare(
            instances,
            answers=answers,
            solvers=solver_names,
            tolerances=stopping_tolerances,
            n_problems=problems,
            budget=budget,
            time_limit=time_limit,
            n_jobs=model.n_jobs,
            scheduler=job.scheduler,
            progress=progress,
        )
    result.notes[:] = [for_command_line(line) for line in result.notes + left_out]

    if job.format == "json":
        print_json(document(result))
    else:
        _print_result(result)
    advice = "For more, raise --problems, --budget or --time-limit"
    if job.out is None:
        note(f"{advice}; --out DIR writes a report.")
    else:
        note_report(result.write(job.out))
        note(f"{advice}.")


def _read_tolerances(listed: str) -> list[float]:
    try:
        return [float(text) for text in names(listed)]
    except ValueError:
        raise InputError(f"--tolerances must be numbers such as 1e-6,1e-8, not {listed!r}.") from None


def _print_result(result: "Comparison") -> None:
    """Print the instances, and then a ranking of the solvers for each kind of problem."""
    from evsolve.reports.compare_plots import middle_tolerance
    from evsolve.studies.compare.report import BY_INSTANCE, by_instance, false_claims, ranking
    from evsolve.studies.compare.scores import NAMES

    tolerance = middle_tolerance(result)
    for name, about in result.instances.items():
        print_line(f"{name}. {about}")
    print()
    if len(result.instances) > 1:
        print_frame(by_instance(result, tolerance), left=2)
        print(f"{BY_INSTANCE}\n")
    for kind in result.summary["problem"].unique():
        print(f"{NAMES[kind].capitalize()}, at tolerance {tolerance:g}")
        print_frame(ranking(result, kind, tolerance))
        print()
    print(f"Times are geometric means for one problem; a failure is charged {result.time_limit:g} s.")
    print_line(result.clocks)
    print_line(false_claims(result))
    for line in result.notes:
        print_line(line)

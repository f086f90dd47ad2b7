"""`evsolve compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from evsolve._util.text import printable
from evsolve._util.wording import for_command_line
from evsolve.cli.commands.validate import JobOptions
from evsolve.cli.options import ModelOptions, TableOptions, names, with_groups
from evsolve.cli.output.terminal import note, print_json, print_table, share_done
from evsolve.errors import InputError

if TYPE_CHECKING:
    from evsolve.studies.compare.run import Comparison


@with_groups
def compare(
    train: Annotated[
        list[str],
        Argument(
            metavar="PROBLEM...", help="Tables, saved models, problems' .toml files or folders of those."
        ),
    ],
    table: TableOptions,
    model: ModelOptions,
    job: JobOptions,
    solvers: Annotated[
        str | None, Option(help="Solvers, a,b,c; yours as module:function. Default: all installed.")
    ] = None,
    tolerances: Annotated[str, Option(help="Stopping tolerances, a,b,c.")] = "1e-5,1e-7,1e-9",
    problems: Annotated[int, Option(help="How many exact problems, and as many approximate ones.")] = 20,
    budget: Annotated[float, Option(help="Seconds for a solver at one setting; the rest is skipped.")] = 0.5,
    time_limit: Annotated[float, Option(help="Seconds after which one solve is stopped and fails.")] = 5.0,
    answers: Annotated[
        Path | None, Option(help="Score another program's answers to exported problems.")
    ] = None,
) -> None:
    """Time every solver on the same problems, and check its answers against certified values."""
    from evsolve.solvers.registry import register_if_imported
    from evsolve.studies.compare import run as study
    from evsolve.studies.compare.instances import problem_files
    from evsolve.studies.compare.report import TABLES, document

    if model.solver is not None:
        raise InputError("compare runs several solvers: name them with --solvers, not --solver.")
    try:
        wanted = [float(each) for each in names(tolerances) or ()]
    except ValueError:
        raise InputError(f"--tolerances must be numbers such as 1e-6,1e-8, not {tolerances!r}.") from None
    for name in names(solvers) or ():
        register_if_imported(name)
    left_out: list[str] = []
    sources = problem_files(train, left_out)
    job.reserve(TABLES, answers, *sources.values())
    instances = {name: job.model_and_rows(source, table, model) for name, source in sources.items()}
    with share_done("Comparing") as progress:
        result = study.compare(
            instances,
            answers=answers,
            solvers=names(solvers),
            tolerances=wanted,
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
        _show(result)
    job.write(result)
    note(
        "For more, raise --problems, --budget or --time-limit"
        + ("." if job.out else "; --out DIR writes a report.")
    )


def _show(result: "Comparison") -> None:
    from evsolve.studies.compare.report import (
        BY_INSTANCE,
        by_instance,
        false_claims,
        middle_tolerance,
        ranking,
    )
    from evsolve.studies.compare.scores import NAMES

    tolerance = middle_tolerance(result)
    print(*(printable(f"{name}. {about}") for name, about in result.instances.items()), "", sep="\n")
    if len(result.instances) > 1:
        print_table(list(shown := by_instance(result, tolerance)), shown.to_numpy().tolist(), 2)
        print(f"{BY_INSTANCE}\n")
    for kind in result.summary["problem"].unique():
        shown = ranking(result, kind, tolerance)
        print(f"{NAMES[kind].capitalize()}, at tolerance {tolerance:g}")
        print_table(list(shown), shown.to_numpy().tolist())
        print()
    print(f"Times are geometric means for one problem; a failure is charged {result.time_limit:g} s.")
    for line in false_claims(result), *result.notes:
        print(printable(line))

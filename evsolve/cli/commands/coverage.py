"""`evsolve coverage`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from evsolve._util.cores import all_cores_by_default
from evsolve.cli.groups import with_groups
from evsolve.cli.help import Heading
from evsolve.cli.jobs import JobOptions, note_report
from evsolve.cli.models import fitted_model
from evsolve.cli.options import CutOptions, ModelOptions, TableOptions, TrainOrModel
from evsolve.cli.output.terminal import print_frame, print_json, print_paragraph, share_done
from evsolve.cli.values import whole_numbers

EXAMPLES = """
# A quick check; more repetitions narrow the errors
evsolve coverage example:wine --features alcohol --repetitions 10
"""
_JSON_KEYS = ("description", "level", "possibility", "summary")


@dataclass(frozen=True)
class CoverageModelOptions(ModelOptions):
    """The model's options, with the default mode of a coverage study."""

    mode: Annotated[str | None, Heading.SPEED.option("NAME", "exact, normal or both (default).")] = None


@with_groups
@all_cores_by_default()
def coverage(
    train: TrainOrModel,
    table: TableOptions,
    model: CoverageModelOptions,
    job: JobOptions,
    cut: CutOptions,
    training_sizes: Annotated[
        str | None,
        Heading.STUDY.option(
            "A,B", "Rows in a training set, such as 30,100. Default: as many as the table's."
        ),
    ] = None,
    repetitions: Annotated[int, Heading.STUDY.option("N", "Training sets of each size.")] = 100,
    test_rows: Annotated[int, Heading.STUDY.option("N", "Rows to test each on.")] = 10,
) -> None:
    """Take the fitted model as the truth: how often do the intervals hold the true probabilities?"""
    from evsolve.reports.page import json_value
    from evsolve.studies.coverage import run
    from evsolve.studies.coverage.results import DEFINITION, TABLES

    job.reserve(TABLES, train)
    truth_options = replace(model, mode=None)  # --mode chooses the intervals to check, not the truth
    if job.at is None:
        truth = fitted_model(train, table, truth_options)
        rows = None
    else:
        truth, rows = job.model_and_rows(train, table, truth_options)

    options: dict[str, Any] = {"level": cut.level, "possibility": cut.possibility}
    if training_sizes is not None:
        options["training_sizes"] = whole_numbers(training_sizes)
    with share_done("Simulating") as progress:
        result = run.coverage(
            truth,
            rows,
            repetitions=repetitions,
            test_rows=test_rows,
            mode=model.mode or "both",
            n_jobs=model.n_jobs,
            scheduler=job.scheduler,
            checkpoints=job.out,
            progress=progress,
            **options,
        )

    if job.format == "json":
        print_json(json_value({key: getattr(result, key) for key in _JSON_KEYS}))
    else:
        print_paragraph(result.description)
        print()
        print_frame(result.readable(), left=2)
        print()
        print_paragraph(DEFINITION)
    if job.out is not None:
        note_report(result.write(job.out, f"Coverage on {Path(train).name}"))

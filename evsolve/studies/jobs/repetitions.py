"""Repetitions of an experiment at several training sizes, which resume from checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from evsolve.studies.jobs.checkpoints import Checkpoints
from evsolve.studies.jobs.workers import map_tasks

Progress = Callable[[int, int], Any]


class Repetition(NamedTuple):
    training_size: int
    number: int  # from 1

    def __str__(self) -> str:
        return f"n{self.training_size}-{self.number:04d}"


@dataclass(frozen=True)
class Job:
    """Where repetitions run, where they are kept, and who is told of the progress."""

    saved: Checkpoints
    n_jobs: int | None
    scheduler: str | None
    progress: Progress | None

    def complete(
        self,
        run: Callable[[Repetition], Any],
        record: Any,
        sizes: list[int],
        count: int,
        check: Callable[[Repetition], Any] | None = None,
    ) -> tuple[dict[int, list[Any]], int]:
        """Run `count` repetitions of each size; return the outcomes by size, and how many were found saved.

        `run` returns a `record`, which is a NamedTuple of numbers and arrays. If `check` is given, it is
        called on every repetition that is still to do, before any is run.
        """
        tasks = [Repetition(size, number) for size in sizes for number in range(1, count + 1)]
        outcomes = self._saved_outcomes(tasks, record)
        n_resumed = len(outcomes)
        missing = [task for task in tasks if task not in outcomes]
        self._report(n_resumed, len(tasks))
        if check:
            list(map_tasks(check, missing, self.n_jobs, self.scheduler))
        for task, outcome in zip(missing, map_tasks(run, missing, self.n_jobs, self.scheduler), strict=True):
            self.saved.save(str(task), outcome)
            outcomes[task] = outcome
            self._report(len(outcomes), len(tasks))

        by_size: dict[int, list[Any]] = {size: [] for size in sizes}
        for task in tasks:
            by_size[task.training_size].append(outcomes[task])
        return by_size, n_resumed

    def _saved_outcomes(self, tasks: list[Repetition], record: Any) -> dict[Repetition, Any]:
        """Return the outcomes that have a checkpoint, with JSON's lists turned back into arrays."""
        outcomes = {}
        for task in tasks:
            saved = self.saved.load(str(task))
            if saved:
                fields = [np.array(field) if isinstance(field, list) else field for field in saved]
                outcomes[task] = record(*fields)
        return outcomes

    def _report(self, done: int, total: int) -> None:
        if self.progress:
            self.progress(done, total)

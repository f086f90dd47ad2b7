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
        """The outcomes by size, and how many were found saved. `check` is first run on all the others.

        An outcome is the NamedTuple `record`, of numbers and arrays.
        """
        tasks = [Repetition(size, number + 1) for size in sizes for number in range(count)]
        outcomes = {
            task: record(*(np.array(part) if isinstance(part, list) else part for part in parts))
            for task in tasks
            if (parts := self.saved.load(str(task)))
        }
        missing = [task for task in tasks if task not in outcomes]
        self._report(len(outcomes), len(tasks))
        if check:
            list(map_tasks(check, missing, self.n_jobs, self.scheduler))
        for task, outcome in zip(missing, map_tasks(run, missing, self.n_jobs, self.scheduler), strict=True):
            self.saved.save(str(task), outcome)
            outcomes[task] = outcome
            self._report(len(outcomes), len(tasks))
        by_size = {size: [outcomes[task] for task in tasks if task.training_size == size] for size in sizes}
        return by_size, len(tasks) - len(missing)

    def _report(self, done: int, total: int) -> None:
        if self.progress:
            self.progress(done, total)

"""Stages and batches, which either job workers or a plain loop can run. Does not import Django."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class BatchContext:
    """The argument of `Stage.run` for one batch.

    `report_progress` takes the completed fraction of the batch, in [0, 1], and raises if the job
    was cancelled. A batch that runs for more than a few seconds must call it regularly.
    """

    batch_index: int
    thread_count: int
    report_progress: Callable[[float], None] = lambda fraction: None

    def iterate_with_progress[Item](self, items: Sequence[Item]) -> Iterator[Item]:
        """Yield `items`, reporting progress before each one."""
        for index, item in enumerate(items):
            self.report_progress(index / len(items))
            yield item


@dataclass(frozen=True)
class Stage:
    """A set of idempotent batches, which may run in any order and in any process.

    A stage starts after every batch of the previous stage has finished, so `batch_count` may be a
    function of that stage's output. `estimated_seconds` is the approximate duration of the entire
    stage, used to compute the remaining time. A stage's only batch gets all cores.
    """

    name: str
    run: Callable[[BatchContext], None]
    batch_count: int | Callable[[], int] = 1
    estimated_seconds: float = 1.0

    def get_batch_count(self) -> int:
        return self.batch_count() if callable(self.batch_count) else self.batch_count


def run_sequentially(stages: Iterable[Stage]) -> None:
    """Run every batch of `stages` in the current process, on all available cores."""
    for stage in stages:
        for batch_index in range(stage.get_batch_count()):
            stage.run(BatchContext(batch_index, len(os.sched_getaffinity(0))))

"""Job kinds, periodic tasks and stored-file references, collected from the installed apps.

An app lists them in its `declarations` module:

- `JOB_KINDS: dict[str, JobKind]`
- `PERIODIC_TASKS: list[PeriodicTask]`
- `FILE_REFERENCES: list[FileReference]`

Hooks are dotted paths, so that only the process that calls one imports its module.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from typing import Any

from django.apps import apps
from django.utils.module_loading import module_has_submodule

type FileReference = Callable[[], Iterable[str]]
"""Returns the storage names that rows reference. `backup`, `restore` and `health` verify them."""


@dataclass(frozen=True)
class JobKind:
    """The hooks of one kind of job. Each takes the `Job`.

    Attributes:
        plan: Returns the job's stages.
        clean_up: Deletes the partial output of a failed or cancelled job.
        can_retry: Returns whether the job's inputs still exist. Runs in the web process.
        queue: "bulk", or "transfer" for a job that needs no model and must not wait for a training.
    """

    plan: str
    clean_up: str | None = None
    can_retry: str | None = None
    queue: str = "bulk"


@dataclass(frozen=True)
class PeriodicTask:
    """A function without arguments that one worker calls every `interval`. It may be killed."""

    function: str
    interval: timedelta


@functools.cache
def get_job_kinds() -> dict[str, JobKind]:
    return {name: kind for kinds in _collect("JOB_KINDS") for name, kind in kinds.items()}


def get_periodic_tasks() -> list[PeriodicTask]:
    return [task for tasks in _collect("PERIODIC_TASKS") for task in tasks]


def list_referenced_files() -> set[str]:
    """Return the storage name of every file that a row references."""
    references = [function for functions in _collect("FILE_REFERENCES") for function in functions]
    return {name for list_names in references for name in list_names() if name}


def _collect(attribute: str) -> Iterator[Any]:
    for app in apps.get_app_configs():
        if module_has_submodule(app.module, "declarations"):
            module = import_module(f"{app.name}.declarations")
            if hasattr(module, attribute):
                yield getattr(module, attribute)

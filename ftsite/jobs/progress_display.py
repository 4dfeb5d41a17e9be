"""Job progress on standard error: a progress bar on a terminal, periodic lines otherwise."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import InterfaceError, OperationalError, connection
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import cancel_job, wait_for_job

BAR_WIDTH = 20
POLL_INTERVAL_SECONDS = 0.25
LOG_INTERVAL_SECONDS = 15
DATABASE_TIMEOUT_SECONDS = 120


def follow_job(job: Job, cancel_on_interrupt: bool) -> Job:
    """Show progress until `job` succeeds and return it. Raise UserError if it does not succeed."""
    try:
        with open_display() as show_progress:
            while not _poll_job(job).ended:
                show_progress(job)
    except KeyboardInterrupt:
        # The interrupt may have left the connection in the middle of a query.
        connection.close()
        if cancel_on_interrupt:
            cancel_job(job)
        raise
    if job.status == Job.Status.FAILED:
        raise UserError(job.error)
    if job.status == Job.Status.CANCELLED:
        raise UserError(f"{job} was cancelled.")
    if job.started_at and job.ended_at:
        elapsed_seconds = (job.ended_at - job.started_at).total_seconds()
        print(f"{job}: done in {format_duration(elapsed_seconds)}", file=sys.stderr)
    return job


def format_duration(seconds: float) -> str:
    minutes, remaining_seconds = divmod(max(1, round(seconds)), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {remaining_seconds} s" if minutes else f"{remaining_seconds} s"


@contextmanager
def open_display() -> Iterator[Callable[[Job], None]]:
    """Yield a function that shows a job's progress. A progress bar is erased on exit."""
    console = Console(stderr=True, force_terminal=sys.stderr.isatty())
    if not console.is_interactive:
        yield ProgressLog().show_progress
        return
    # Job titles contain user input, which must not be interpreted as markup.
    text_column = TextColumn(
        "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
    )
    with Progress(
        BarColumn(BAR_WIDTH),
        text_column,
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        expand=True,
    ) as bar:
        task_id = bar.add_task("", total=1)

        def show_progress(job: Job) -> None:
            description = f"{_format_status(job)}  ({job})"
            bar.update(task_id, completed=job.progress, description=description, refresh=True)

        yield show_progress


class ProgressLog:
    """Prints a line when the stage changes, and at least every `LOG_INTERVAL_SECONDS`."""

    def __init__(self) -> None:
        self.stage, self.printed_at = "", time.monotonic()

    def show_progress(self, job: Job) -> None:
        if job.stage != self.stage or time.monotonic() > self.printed_at + LOG_INTERVAL_SECONDS:
            self.stage, self.printed_at = job.stage, time.monotonic()
            print(f"{job}: {_format_status(job).strip()}", file=sys.stderr)


def _format_status(job: Job) -> str:
    if job.status == Job.Status.QUEUED:
        return "waiting for a worker"
    status = f"{job.progress:4.0%}  {job.stage}"
    if job.seconds_left is not None:
        status += f", about {format_duration(job.seconds_left)} left"
    return status


def _poll_job(job: Job) -> Job:
    """Refresh `job` after one poll interval, retrying while the database restarts."""
    deadline = time.monotonic() + DATABASE_TIMEOUT_SECONDS
    while True:
        try:
            return wait_for_job(job, POLL_INTERVAL_SECONDS)
        except Job.DoesNotExist:
            raise UserError(f"{job} was deleted.") from None
        except (OperationalError, InterfaceError) as error:
            connection.close()
            if time.monotonic() > deadline:
                raise UserError(
                    f"The database has been unreachable for {DATABASE_TIMEOUT_SECONDS} seconds. "
                    f"Job {job.pk} will resume when it is reachable."
                ) from error
            time.sleep(0.5)

"""A job kind for testing the runner, with a trace file and fault injection.

`params["batch_counts"]` holds the batch count of each stage; a publishing stage named "last"
follows them. Each batch appends to the trace in `params["directory"]`. A file there named
STAGE.BATCH.FAULT injects a fault into that batch:

- block: wait while the file exists, reporting progress.
- hang: wait while the file exists, without reporting progress.
- kill: send SIGKILL to the worker.
- user_error, crash, disk_full: raise `UserError`, `KeyError` or ENOSPC.
- s3_outage: raise boto3's error for a download whose connection keeps failing.
"""

import errno
import os
import signal
import time
from functools import partial
from pathlib import Path

from django.contrib.auth.models import Group
from django.db import transaction

from ftsite import commands
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import complete_job, submit_job
from ftsite.jobs.stage import Stage


def plan_stages(job):
    directory = Path(job.params["directory"])
    stages = [
        Stage(f"Stage {stage_index}", partial(_run_batch, directory, stage_index), batch_count)
        for stage_index, batch_count in enumerate(job.params["batch_counts"])
    ]
    return [*stages, Stage("Publishing", partial(_publish_result, job, directory))]


def clean_up_job(job):
    _append_trace(Path(job.params["directory"]), "cleaned")


def has_directory(job):
    return Path(job.params["directory"]).exists()


def _run_batch(directory, stage_name, context):
    batch_name = f"{stage_name}.{context.batch_index}"

    def has_fault(fault):
        return (directory / f"{batch_name}.{fault}").exists()

    _append_trace(directory, f"started {batch_name}")
    (directory / f"{batch_name}.worker").write_text(f"{os.getpid()} {context.thread_count}")
    while has_fault("block"):
        context.report_progress(0.5)
        time.sleep(0.02)
    while has_fault("hang"):
        time.sleep(0.02)
    if has_fault("kill"):
        os.kill(os.getpid(), signal.SIGKILL)
    if has_fault("user_error"):
        raise UserError("Injected user error.")
    if has_fault("crash"):
        raise KeyError("postgresql://me:hunter2@db/x")
    if has_fault("s3_outage"):
        from boto3.exceptions import RetriesExceededError

        raise RetriesExceededError(ConnectionResetError())
    if has_fault("disk_full"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    _append_trace(directory, f"finished {batch_name}")


def _publish_result(job, directory, context):
    _run_batch(directory, "last", context)
    with transaction.atomic():
        # One row per committed publication, which `FakeJob.count_publications` counts.
        Group.objects.create(name=f"fake {job.pk} {time.time_ns()}")
        complete_job(job, {"job": job.pk})


def _append_trace(directory, line):
    with (directory / "trace").open("a") as trace_file:
        trace_file.write(line + "\n")


class FakeJob:
    """Submits a fake job, injects faults into it and reads its trace."""

    def __init__(self, directory):
        self.directory = directory
        directory.mkdir(exist_ok=True)

    def submit(self, *batch_counts, kind="fake", **options):
        params = {"directory": str(self.directory), "batch_counts": batch_counts}
        self.job = submit_job(kind, params, title="Fake job", **options)
        return self.job

    def inject_fault(self, name):
        (self.directory / name).touch()

    def clear_fault(self, name):
        (self.directory / name).unlink()

    def read_trace(self):
        path = self.directory / "trace"
        return path.read_text().splitlines() if path.exists() else []

    def get_worker(self, batch_name):
        """Return the (pid, thread count) of the batch's worker, or None before it starts."""
        path = self.directory / f"{batch_name}.worker"
        return (path.exists() and tuple(map(int, path.read_text().split()))) or None

    def count_publications(self):
        return Group.objects.filter(name__startswith=f"fake {self.job.pk} ").count()


class FollowCommand(commands.Command):
    """Follows the fake job of `directory`, and submits one first if none exists."""

    requires_workers = True

    def add_arguments(self, parser):
        parser.add_argument("directory")

    def run_command(self, directory, **options):
        job = Job.objects.filter(params__directory=directory).first()
        return self.follow_job(job or FakeJob(Path(directory)).submit(1, 1)).result

from typing import Any

from django.conf import settings
from django.db import models

from ftsite.scope import Scope, ScopeCondition, get_scope

DATASET_RESOURCE_PREFIX = "dataset:"


class IsVisibleJob(ScopeCondition):
    """Requires every dataset in `uses` to be visible. Only its owner sees a job that has none."""

    def __init__(self) -> None:
        super().__init__("uses", "owner")

    def build_sql(self, scope: Scope, *columns: str) -> tuple[str, tuple[Any, ...]]:
        uses, owner = columns
        has_dataset = f"""@? '$[*] ? (@ starts with "{DATASET_RESOURCE_PREFIX}")'"""
        has_hidden_dataset = (
            f"{uses} ?| %s::text[]"
            if scope.visible.is_complement
            else f"({uses} - %s::text[]) {has_dataset}"
        )
        resources = [f"{DATASET_RESOURCE_PREFIX}{pk}" for pk in scope.visible.ids]
        sql = (
            f"CASE WHEN {uses} {has_dataset} THEN NOT ({has_hidden_dataset}) ELSE {owner} = %s END"
        )
        return sql, (resources, scope.user_id)


class JobQuerySet(models.QuerySet["Job"]):
    def filter_active(self) -> JobQuerySet:
        return self.filter(status__in=[Job.Status.QUEUED, Job.Status.RUNNING])

    def filter_by_resource(self, resource: str) -> JobQuerySet:
        """Return the jobs that list `resource` in `uses`."""
        return self.filter(uses__contains=[resource])

    def filter_long_running(self) -> JobQuerySet:
        return self.filter(quick=False)

    def filter_queued(self) -> JobQuerySet:
        return self.filter(status=Job.Status.QUEUED)


class ScopedJobManager(models.Manager["Job"]):
    def get_queryset(self) -> models.QuerySet[Job]:
        return super().get_queryset().filter(IsVisibleJob())


JobManager = ScopedJobManager.from_queryset(JobQuerySet)


class Job(models.Model):
    """A background job. Lock this row before changing the job or its batches."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"

    class Queue(models.TextChoices):
        QUICK = "quick"
        TRANSFER = "transfer"
        BULK = "bulk"

    kind = models.CharField(max_length=40)
    title = models.TextField()
    params = models.JSONField(default=dict)
    uses = models.JSONField(
        default=list, help_text='Resources that the job depends on, such as "dataset:3".'
    )
    quick = models.BooleanField(default=False, help_text="Takes seconds and waits for no long job.")
    queue = models.CharField(max_length=10, choices=Queue, default=Queue.BULK, editable=False)
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="jobs"
    )

    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED, db_index=True)
    stage = models.TextField(blank=True)
    progress = models.FloatField(default=0, help_text="From 0 to 1.")
    seconds_left = models.FloatField(null=True, blank=True)
    result = models.JSONField(default=dict)
    error = models.TextField(blank=True)
    timings = models.JSONField(
        default=list,
        help_text="For each finished stage: `stage`, `seconds`, `peak_memory` (bytes).",
    )
    created_at = models.DateTimeField(auto_now_add=True)
    started_at = models.DateTimeField(null=True, blank=True)
    ended_at = models.DateTimeField(null=True, blank=True)

    # Incremented by each retry, so that a worker still running an earlier attempt cannot write.
    attempt = models.PositiveIntegerField(default=1, editable=False)
    # Sequence number of the one valid queue message. Incremented when a worker receives it.
    ticket = models.PositiveIntegerField(default=0, editable=False)
    # Set while a message is in the queue.
    sent_at = models.DateTimeField(null=True, editable=False, db_index=True)
    stage_started_at = models.DateTimeField(null=True, editable=False)
    # The plan's estimate for each stage. Compared with `timings`, it calibrates later jobs.
    planned_seconds = models.JSONField(default=list, editable=False)
    # The total time in stages when `progress` was last updated.
    progress_seconds = models.FloatField(default=0, editable=False)
    needs_clean_up = models.BooleanField(default=False, editable=False)

    objects = JobManager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.title

    @property
    def ended(self) -> bool:
        return self.status not in (self.Status.QUEUED, self.Status.RUNNING)

    @property
    def dataset_resources(self) -> list[str]:
        return [key for key in self.uses if key.startswith(DATASET_RESOURCE_PREFIX)]

    @property
    def is_editable(self) -> bool:
        """Whether the user of the current request may cancel, retry or delete this job."""
        scope = get_scope()
        if resources := self.dataset_resources:
            return all(int(key.partition(":")[2]) in scope.editable for key in resources)
        return scope.can_create_datasets


class Batch(models.Model):
    """A batch of a job's current stage. A stage's rows are deleted when it ends.

    A stage starts with only batch 0. The worker that claims it computes the plan and creates the
    remaining batches.
    """

    CLEAN_UP = -1

    job = models.ForeignKey(Job, models.CASCADE, related_name="batches", db_index=False)
    stage = models.IntegerField(help_text="Index of the stage in the plan, or -1 for the clean-up.")
    index = models.PositiveIntegerField(default=0)
    done = models.BooleanField(default=False)
    share = models.FloatField(default=0, help_text="Completed fraction, from 0 to 1.")
    tries = models.PositiveIntegerField(default=0)
    lease = models.BigIntegerField(
        null=True, db_index=True, help_text="The advisory lock that its worker holds."
    )
    heartbeat_at = models.DateTimeField(null=True)
    peak_memory = models.BigIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["job", "stage", "index"], name="one_row_for_a_batch")
        ]

    def __str__(self) -> str:
        return f"job {self.job_id}, stage {self.stage}, batch {self.index}"


class ScheduledRun(models.Model):
    """The next run of the `PeriodicTask` whose dotted path is `function`."""

    function = models.TextField(primary_key=True)
    due_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.function

"""Keep a running job's `progress` and `seconds_left` up to date."""

from collections import defaultdict
from collections.abc import Sequence

from django.db.models import Avg
from django.utils import timezone

from ftsite.jobs import estimate
from ftsite.jobs.models import Job
from ftsite.jobs.stage import Stage

CALIBRATION_JOB_COUNT = 5


def estimate_stage_seconds(job: Job, stages: Sequence[Stage]) -> list[float]:
    """Return each stage's duration, calibrated by the latest successful jobs of the same kind."""
    earlier_jobs = Job.objects.filter(kind=job.kind, status=Job.Status.SUCCEEDED)
    history = earlier_jobs.exclude(planned_seconds=[]).values_list("planned_seconds", "timings")
    samples_by_name = defaultdict(list)
    for planned_seconds, timings in history[: 0 if job.quick else CALIBRATION_JOB_COUNT]:
        for seconds, timing in zip(planned_seconds, timings, strict=False):
            sample = estimate.StageSample(seconds, timing["seconds"])
            samples_by_name[timing["stage"]].append(sample)
    return [
        estimate.calibrate_estimate(stage.estimated_seconds, samples_by_name[stage.name])
        for stage in stages
    ]


def update_progress(job: Job, estimated_seconds: Sequence[float]) -> None:
    """Save the progress of the locked `job`, whose current stage has started."""
    assert job.stage_started_at
    now = timezone.now()
    elapsed_seconds = [timing["seconds"] for timing in job.timings]
    elapsed_seconds.append(max(0, (now - job.stage_started_at).total_seconds()))
    stage_fraction = job.batches.aggregate(mean=Avg("share"))["mean"]
    seconds_left = estimate.estimate_seconds_left(
        estimated_seconds, elapsed_seconds, stage_fraction
    )
    interval_seconds = max(0, sum(elapsed_seconds) - job.progress_seconds)
    job.progress = estimate.advance_progress(job.progress, interval_seconds, seconds_left)
    job.seconds_left, job.progress_seconds = seconds_left, sum(elapsed_seconds)
    job.save(update_fields=["progress", "seconds_left", "progress_seconds"])

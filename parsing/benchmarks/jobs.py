"""Time and peak memory per stage of import, training and evaluation, and disk usage."""

from django.db import connection

from datasets.selectors import count_objects
from ftsite import storage
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from parsing.benchmarks import Metrics
from parsing.benchmarks.context import BenchmarkContext
from parsing.benchmarks.memory import MemoryMonitor
from parsing.cache import CACHE_PREFIX
from parsing.models import TrainedModel

BYTES_PER_MB = 10**6


def run_benchmark(context: BenchmarkContext) -> Metrics:
    model, jobs = context.model, _find_model_jobs(context.model)
    stages = [row for job in jobs for row in _measure_stages(job, context.memory_monitor)]
    durations = {f"{job.kind}_seconds": get_elapsed_seconds(job) for job in jobs}
    return {
        "images": model.dataset.images.filter(annotation__isnull=False).count(),
        "objects": count_objects(model.dataset),
        "classes": model.classes.count(),
        "stages": stages,
        **durations,
        "total_seconds": sum(durations.values()),
        "all_processes_mb": max(row["all_processes_mb"] or 0 for row in stages) or None,
        **_measure_disk_usage(),
        "model_mb": model.size / BYTES_PER_MB,
        "measures": {key: value for key, value in jobs[-1].result.items() if key != "evaluation"},
    }


def get_elapsed_seconds(job: Job) -> float:
    assert job.started_at and job.ended_at
    return (job.ended_at - job.started_at).total_seconds()


def _find_model_jobs(model: TrainedModel) -> list[Job]:
    """Return the dataset's first import job, the training job and the first evaluation job."""
    import_job = Job.objects.filter(kind="import", result__dataset_id=model.dataset_id).last()
    evaluation = model.evaluations.filter(changes={}, by_round=False).last()
    if not (import_job and model.job and evaluation and evaluation.job):
        raise UserError(
            f"The import, training or evaluation job of {model} is missing. Run `evaluate`, pass"
            " the collection's PATH to `benchmark`, or omit `jobs` from --parts."
        )
    return [import_job, model.job, evaluation.job]


def _measure_stages(job: Job, memory_monitor: MemoryMonitor | None) -> list[Metrics]:
    assert job.started_at
    # Scale the stage durations to span the job, which includes short gaps between stages.
    time_scale = get_elapsed_seconds(job) / sum(timing["seconds"] for timing in job.timings)
    rows, start_time = [], job.started_at.timestamp()
    for timing in job.timings:
        end_time = start_time + time_scale * timing["seconds"]
        process_mb, total_mb = timing["peak_memory"] / BYTES_PER_MB, None
        if memory_monitor:
            sampled_mb = memory_monitor.get_peak_bytes(start_time, end_time) / BYTES_PER_MB
            total_mb = max(sampled_mb, process_mb)
        rows.append(
            {
                "job": job.kind,
                "stage": timing["stage"],
                "seconds": timing["seconds"],
                "largest_process_mb": process_mb,
                "all_processes_mb": total_mb,
            }
        )
        start_time = end_time
    return rows


def _measure_disk_usage() -> Metrics:
    total_bytes = sum(file.size for file in storage.list_files())
    cache_bytes = sum(file.size for file in storage.list_files(CACHE_PREFIX))
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_database_size(current_database())")
        (database_bytes,) = cursor.fetchone()
    return {
        "database_mb": database_bytes / BYTES_PER_MB,
        "files_mb": (total_bytes - cache_bytes) / BYTES_PER_MB,
        "cache_mb": cache_bytes / BYTES_PER_MB,
    }

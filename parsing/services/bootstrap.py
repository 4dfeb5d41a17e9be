"""Find the imports and models of previous `up` runs, which makes `up` idempotent."""

from pathlib import Path

from datasets.importing import start_import
from datasets.models import Dataset, Split
from datasets.snapshots import create_snapshot
from ftsite.jobs.models import Job
from parsing.models import TrainedModel

GENERATED_DATASET_NAME = "generated"
GENERATED_SHAPE = (192, 320)
GENERATED_TRAIN_COUNT = 30
GENERATED_TEST_COUNT = 10
GENERATED_UNANNOTATED_COUNT = 8
# A short schedule is sufficient for generated scenes, and keeps the first run fast.
GENERATED_SETTINGS = {"learned.views": "2", "learned.effort": "0.7"}


def find_previous_import(path: Path, name: str | None, order: str) -> Job | None:
    """Return an import job with the same arguments that need not be repeated, or None.

    The job is either active, or its dataset still exists and `path` has not been modified since.
    """
    params = {"source": str(path), "order": order, "dry_run": False}
    params |= {"name": name} if name else {}
    imports = Job.objects.filter(kind="import", params__contains=params)
    job = imports.exclude(status__in=[Job.Status.FAILED, Job.Status.CANCELLED]).first()
    if job is None or not job.ended:
        return job
    dataset_exists = Dataset.objects.filter(pk=job.result["dataset_id"]).exists()
    return job if dataset_exists and _get_latest_ctime(path) < job.created_at.timestamp() else None


def import_generated_scenes(directory: Path) -> Job:
    """Return the job that imports generated scenes, writing them to `directory` if necessary."""
    from datasets.generated.collection import write_collection

    name = GENERATED_DATASET_NAME
    if directory.exists() and (job := find_previous_import(directory, name, "file")):
        return job
    write_collection(
        directory,
        GENERATED_TRAIN_COUNT,
        GENERATED_TEST_COUNT,
        GENERATED_UNANNOTATED_COUNT,
        GENERATED_SHAPE,
    )
    return start_import(directory, name=name, order="file", generated=True)


def find_current_model(dataset: Dataset, import_job: Job) -> TrainedModel | None:
    """Return the latest model, or None if `import_job` has since changed the training set."""
    model = dataset.models.first()
    has_changes = import_job.result["added"] or import_job.result["replaced"]
    if model and has_changes and import_job.ended_at and model.created < import_job.ended_at:
        is_current = model.snapshot_id == create_snapshot(dataset, Split.TRAIN).pk
        return model if is_current else None
    return model


def _get_latest_ctime(path: Path) -> float:
    """Return the latest ctime under `path`. Editing, adding or removing a file increases it."""
    return max(descendant.lstat().st_ctime for descendant in (path, *path.rglob("*")))

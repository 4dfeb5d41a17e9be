"""Deletion of unreferenced photos and annotations, and of expired images and files."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, Func, ManyToOneRel, OuterRef, TextField
from django.utils import timezone

from datasets.exporting.archive import DOWNLOAD_PREFIX, get_job_id
from datasets.locks import Lock, acquire_transaction_lock
from datasets.models import (
    AnnotatedObject,
    Annotation,
    AnnotationVersion,
    Dataset,
    Image,
    Snapshot,
    StagedImage,
)
from datasets.selectors import get_active_jobs
from datasets.storage import photo_files
from datasets.storage.uploads import UPLOAD_PREFIX
from ftsite import storage
from ftsite.jobs.models import Job
from ftsite.jobs.stage import Stage

# An upload is retained so that its job can be retried, or its dry run confirmed.
UPLOAD_TTL = timedelta(days=1)
DOWNLOAD_TTL = timedelta(days=30)


def plan_stages(job: Job) -> list[Stage]:
    return [Stage("Removing files", lambda context: collect_garbage())]


def collect_garbage() -> None:
    _purge_expired_images()
    delete_unreferenced_annotations()
    _delete_unreferenced_photos()
    _delete_expired_uploads()
    _delete_expired_downloads()


def _purge_expired_images() -> None:
    """Delete the expired images, with their versions, unless a model or evaluation uses them."""
    expired_images = Image.with_deleted.filter(expires_at__lte=timezone.now())
    for dataset in Dataset.objects.filter(pk__in=expired_images.values("dataset")):
        with transaction.atomic():
            is_locked = (
                Dataset.objects.select_for_update(no_key=True).filter(pk=dataset.pk).exists()
            )
            if not is_locked or get_active_jobs(dataset).exists():
                continue
            image_ids = set(expired_images.filter(dataset=dataset).values_list("pk", flat=True))
            snapshots = dataset.snapshots.filter(image_ids__overlap=list(image_ids))
            unused_snapshots = snapshots
            for relation in Snapshot._meta.get_fields(include_hidden=True):
                if isinstance(relation, ManyToOneRel):
                    rows = relation.related_model._base_manager
                    references = rows.filter(**{relation.field.name: OuterRef("pk")})
                    unused_snapshots = unused_snapshots.exclude(Exists(references))
            unused_snapshots.only("pk").delete()
            image_ids.difference_update(*snapshots.values_list("image_ids", flat=True))
            Image.with_deleted.filter(pk__in=image_ids).delete()


@transaction.atomic
def delete_unreferenced_annotations() -> None:
    """Delete the annotations that no image, version, staged image or snapshot references."""
    acquire_transaction_lock(Lock.CONTENT)
    unreferenced_ids = set(
        Annotation.objects.filter(
            ~Exists(Image.with_deleted.filter(annotation=OuterRef("pk"))),
            ~Exists(AnnotationVersion.objects.filter(annotation=OuterRef("pk"))),
            ~Exists(StagedImage.objects.filter(annotation=OuterRef("pk"))),
        ).values_list("pk", flat=True)
    )
    if unreferenced_ids:
        unnested_ids = Func("annotation_ids", function="unnest", output_field=TextField())
        unreferenced_ids -= set(Snapshot.objects.values_list(unnested_ids, flat=True).distinct())
        AnnotatedObject.objects.filter(annotation__in=unreferenced_ids).delete()
        Annotation.objects.filter(pk__in=unreferenced_ids).only("pk").delete()


@transaction.atomic
def _delete_unreferenced_photos() -> None:
    acquire_transaction_lock(Lock.CONTENT)
    staged_hashes = StagedImage.objects.values_list("sha256", flat=True)
    published_hashes = Image.with_deleted.order_by().values_list("sha256", flat=True)
    # A single query, so that a photo published concurrently is visible in one of the two tables.
    photo_files.delete_unreferenced_photos(set(staged_hashes.union(published_hashes)))


def _delete_expired_uploads() -> None:
    for file in list(storage.list_files(UPLOAD_PREFIX)):
        is_in_use = Job.objects.filter_active().filter_by_resource(file.name).exists()
        if not is_in_use and timezone.now() - file.modified > UPLOAD_TTL:
            storage.delete_file(file.name)


def _delete_expired_downloads() -> None:
    """Delete downloads past their TTL, and those of deleted datasets, whose data they contain."""
    files = list(storage.list_files(DOWNLOAD_PREFIX))
    jobs_by_id = Job.objects.defer("result").in_bulk({get_job_id(file.name) for file in files})
    dataset_resources = {dataset.resource for dataset in Dataset.objects.all()}
    for file in files:
        job = jobs_by_id.get(get_job_id(file.name))
        if job and not job.ended:
            continue
        dataset_exists = job and not dataset_resources.isdisjoint(job.uses)
        age = timezone.now() - file.modified
        is_recent_dry_run = job and job.params.get("dry_run") and age < UPLOAD_TTL
        if not is_recent_dry_run and (not dataset_exists or age > DOWNLOAD_TTL):
            storage.delete_file(file.name)

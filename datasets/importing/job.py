"""The import job: survey the files, read the images into staging rows in batches, then publish."""

import hashlib
from functools import partial

from django.db import transaction

from datasets.duplicates import compute_perceptual_hash
from datasets.formats.reading import ImportItem, Order, read_batch, survey
from datasets.importing import contact_sheet
from datasets.importing.classes import serialize_class
from datasets.importing.publish import publish_import
from datasets.importing.request import ImportRequest
from datasets.importing.staging import StagedBatch, serialize_skip_records
from datasets.locks import Lock, acquire_transaction_lock, hold_shared_lock
from datasets.models import Import, ImportBatch, StagedImage
from datasets.storage.annotations import save_scenes
from datasets.storage.garbage_collection import collect_garbage, delete_unreferenced_annotations
from datasets.storage.photo_files import open_photo_writer, read_photo
from datasets.storage.uploads import LocalCopy, delete_upload
from ftsite.accounts.dataset_access import load_scope
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import complete_job
from ftsite.jobs.stage import BatchContext, Stage
from ftsite.scope import use_scope


def plan_stages(job: Job) -> list[Stage]:
    request = ImportRequest.from_json(job.params)
    local_copy = LocalCopy(request.location)
    return [
        Stage(
            "Looking through the files",
            partial(_run_survey_stage, job, request, local_copy),
            estimated_seconds=2,
        ),
        Stage(
            "Reading photos and annotations",
            partial(_run_read_stage, job, request, local_copy),
            batch_count=lambda: ImportBatch.objects.filter(run__job=job).count(),
            estimated_seconds=10,
        ),
        Stage(
            "Adding them to the dataset",
            partial(_run_publish_stage, job, request),
            estimated_seconds=1,
        ),
    ]


def clean_up_import(job: Job) -> None:
    """Delete a failed or cancelled job's staged data. Its upload is retained for a retry."""
    with transaction.atomic():
        acquire_transaction_lock(Lock.CONTENT)  # Blocks until running batches have finished.
        Import.objects.filter(job=job).delete()
    collect_garbage()


def _run_survey_stage(
    job: Job, request: ImportRequest, local_copy: LocalCopy, context: BatchContext
) -> None:
    known_names = list(request.get_known_images().values_list("name", flat=True))
    order = Order(request.options.order)
    try:
        survey_result = survey(local_copy.path, order, context.report_progress, known_names)
    except UserError:
        _discard_upload(job, request)
        raise
    survey_json = {
        "format": survey_result.format,
        "background": survey_result.background,
        "classes": [serialize_class(named_class) for named_class in survey_result.classes],
        "skipped": serialize_skip_records(survey_result.skipped),
        "warnings": survey_result.warnings,
        "annotated": survey_result.annotated_count,
        "own_export": survey_result.is_own_export,
    }
    context.report_progress(1)
    with transaction.atomic():
        import_row, created = Import.objects.get_or_create(
            job=job, defaults={"survey": survey_json}
        )
        if created:
            batches = [
                ImportBatch(run=import_row, number=batch_index, work=serialized_batch)
                for batch_index, serialized_batch in enumerate(survey_result.batches)
            ]
            ImportBatch.objects.bulk_create(batches, batch_size=50)


def _run_read_stage(
    job: Job, request: ImportRequest, local_copy: LocalCopy, context: BatchContext
) -> None:
    unread_batches = ImportBatch.objects.filter(
        run__job=job, number=context.batch_index, report__isnull=True
    )
    with hold_shared_lock(Lock.CONTENT):
        if not (batch := unread_batches.first()):
            return
        classes, annotated_count, is_own_export = Import.objects.values_list(
            "survey__classes", "survey__annotated", "survey__own_export"
        ).get(job=job)
        class_names = [named_class["name"] for named_class in classes]
        tile_count = contact_sheet.count_batch_tiles(batch.number, annotated_count or 0)
        staged = StagedBatch(request.options, class_names, bool(is_own_export))
        items = read_batch(local_copy.path, bytes(batch.work), partial(_read_known_photo, request))
        # The owner's scope selects the prediction fingerprints that annotations are compared with.
        stage_item = use_scope(load_scope(job.owner))(_stage_item)
        with open_photo_writer() as write_photo:
            for item in items:
                context.report_progress(0)
                if item.data is not None and (sha256 := stage_item(staged, item, item.data)):
                    if not request.dry_run:
                        write_photo(sha256, item.data)
                    if len(staged.findings.tiles) < tile_count:
                        staged.findings.tiles.append(
                            contact_sheet.render_tile(item.name, item.data, item.scene, class_names)
                        )
                staged.findings.skip_records += serialize_skip_records(item.skip_log)
        for image in staged.images:
            image.batch = batch
        with transaction.atomic():
            # The update matches no row if a duplicate execution of this batch committed first.
            if unread_batches.update(report=staged.findings.to_json()):
                StagedImage.objects.bulk_create(staged.images)
                save_scenes(staged.scenes)


def _stage_item(staged: StagedBatch, item: ImportItem, data: bytes) -> str | None:
    """Add `item` and return its photo's SHA-256, or None if the photo cannot be decoded."""
    try:
        perceptual_hash = compute_perceptual_hash(data)
    except UserError as error:
        item.skip_log.add_entry(item.name, str(error))
        return None
    sha256 = hashlib.sha256(data).hexdigest()
    staged.add_item(item, sha256, perceptual_hash)
    return sha256


def _read_known_photo(request: ImportRequest, name: str) -> bytes:
    if not (image := request.get_known_images().filter(name=name).first()):
        raise UserError("The image has been deleted from the dataset.")
    return read_photo(image.sha256)


def _run_publish_stage(job: Job, request: ImportRequest, context: BatchContext) -> None:
    try:
        with transaction.atomic():
            if not (import_row := Import.objects.select_for_update().filter(job=job).first()):
                return
            with transaction.atomic():
                report = publish_import(job, import_row, request)
                transaction.set_rollback(request.dry_run)
            import_row.delete()
            complete_job(job, report.to_json())
    except UserError:
        _discard_upload(job, request)
        raise
    if report.dry_run or report.replaced_count or report.unchanged_count:
        delete_unreferenced_annotations()
    if not report.dry_run:  # A dry run retains its upload, so that it can be confirmed.
        _discard_upload(job, request)


def _discard_upload(job: Job, request: ImportRequest) -> None:
    """Delete the upload, unless another job, such as a repeated confirmation, still reads it."""
    if not Job.objects.filter_active().filter_by_resource(request.location).exclude(pk=job.pk):
        delete_upload(request.location)

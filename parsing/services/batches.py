"""Submit jobs that parse many photos."""

from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q

from datasets.class_mapping import ClassMapping
from datasets.exporting.archive import DOWNLOAD_PREFIX
from datasets.storage import uploads
from datasets.text_formatting import format_count
from ftsite import storage
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import cancel_job, submit_job
from parsing import selectors
from parsing.checks.embeddings import get_unembedded_images
from parsing.engine.learned.config import LearnedConfig
from parsing.inputs import BatchInputs
from parsing.models import BatchParse, Parse, TrainedModel
from parsing.parse_options import ParseOptions


def start_batch(
    model: TrainedModel, batch_inputs: BatchInputs, *, user: User | None = None, **arguments: Any
) -> Job:
    """Submit a job that parses `batch_inputs` into one download, reusing stored parses.

    `arguments` are those of `ParseOptions.from_arguments`. The job's result has the keys `file`
    (the download), `parsed` (a count) and `skipped` (a list).
    """
    options = ParseOptions.from_arguments(model.class_resolution.classes, **arguments)
    references = batch_inputs.assign_output_names(is_export=bool(options.format))
    locations = {reference.location for reference in references}
    # A download of existing parses reproduces them as they are displayed.
    is_download = all(reference.parse_id for reference in references)
    with transaction.atomic():
        job = submit_job(
            "batch",
            # The classes are recorded, so that a rename cannot make the parts inconsistent.
            {
                "skipped": batch_inputs.skipped,
                "classes": ClassMapping.from_dataset(model.dataset).to_json(),
            },
            title=f"Parse {format_count(len(references), 'photo')} with {model}",
            owner=user,
            quick=is_download,
            uses=[*model.resources, *filter(uploads.is_upload, locations)],
        )
        default_masks = "amodal" if model.amodal or is_download else "visible"
        fields = {"masks": default_masks} | options.to_json()
        BatchParse.objects.create(model=model, job=job, inputs=references, **fields)
    return job


@transaction.atomic
def delete_batch(batch: BatchParse) -> None:
    """Cancel the batch, and delete its job, its download, its uploaded photos and their parses."""
    job = batch.job
    cancel_job(job)
    delete_job_files(job)
    Parse.objects.filter(job=job).only("pk").delete()
    job.delete()


def delete_job_files(job: Job) -> None:
    """After the transaction commits, delete the job's uploads and its download."""
    download_directory, locations = f"{DOWNLOAD_PREFIX}/{job.pk}", list(job.uses)

    def delete_files() -> None:
        for location in locations:
            uploads.delete_upload(location)
        for file in list(storage.list_files(download_directory)):
            storage.delete_file(file.name)

    transaction.on_commit(delete_files)


def supports_embedding(model: TrainedModel) -> bool:
    """Return whether `model` uses the default encoder, which embeddings need.

    The user of another encoder may be unable to download it.
    """
    config = model.config
    return config.evidence == "learned" and config.learned.encoder == LearnedConfig().encoder


def start_ranking(model: TrainedModel, *, user: User | None = None) -> Job:
    """Submit a job that parses and embeds the pending images, for `select_suggestions`."""
    images = selectors.get_pending_images(model.dataset)
    if not images.exists():
        raise UserError(
            f"Dataset '{model.dataset}' has no unannotated photos. Import some into it."
        )
    is_pending = ~Q(pk__in=selectors.get_uncertain_parses(model).values("image"))
    embed = supports_embedding(model)
    if embed:
        is_pending |= Q(pk__in=get_unembedded_images(model.dataset_id))
    image_ids = list(images.filter(is_pending).values_list("pk", flat=True))
    return submit_job(
        "rank",
        {"model": model.pk, "images": image_ids, "embed": embed},
        title=f"Rank the unannotated photos of {model.dataset}",
        owner=user,
        uses=model.resources,
    )

"""The actions of review mode. SAM runs in workers; the web process waits for their jobs."""

from collections.abc import Sequence
from typing import Any

from django.contrib.auth.models import User

from datasets.masks import raster
from datasets.models import AnnotationVersion, Image, VersionSource
from datasets.versions import save_annotation
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import cancel_job, submit_job, wait_for_job
from parsing.dashboard.viewer_data import Json
from parsing.review import drafts
from parsing.review.outlines import serialize_mask_outline
from parsing.review.payloads import Draft, MergeRequest, SegmentRequest
from parsing.review.selectors import find_active_model_id, load_source_scene

# The first job may have to download SAM.
JOB_TIMEOUT_SECONDS = 120


def accept_draft(image: Image, draft: Draft, user: User) -> AnnotationVersion:
    """Save `draft` as the image's new version. Raise `StaleVersion` if it has a newer one."""
    return save_annotation(
        image,
        drafts.build_scene(draft, load_source_scene(image, draft.source)),
        base_version=draft.base_version,
        source=VersionSource.REVIEW,
        user=user,
        new_class_kinds={item.class_name: item.kind for item in draft.objects},
    )


def merge_objects(image: Image, request: MergeRequest) -> Json:
    """Return the outline of the union of two objects."""
    source = load_source_scene(image, request.source)
    masks = [source.compute_mask(drafts.build_object(item, source)) for item in request.objects]
    return serialize_mask_outline(raster.compute_union(masks), image.shape)


def segment_prompt(image: Image, request: SegmentRequest, user: User) -> list[Json]:
    """Return the outlines of the alternative masks for `request`, best first."""
    if not request.points and not request.box:
        raise UserError("The prompt is empty: expected a point or a box.")
    params = {"image": image.pk, "request": request.model_dump(mode="json")}
    return _run_job("segment", params, f"Segment an object of {image}", image, user)["outlines"]


def parse_image(image: Image, user: User) -> None:
    """Block until the active model, if there is one, has parsed `image`."""
    params = {"images": [image.pk], "model": find_active_model_id(image), "embed": False}
    _run_job("prepare_review", params, f"Parse {image}", image, user)


def prepare_images(image: Image, upcoming_ids: Sequence[int], user: User) -> None:
    """Block until `image` can be clicked on, then have the upcoming images parsed and embedded.

    The upcoming ones go to the bulk queue, where they cannot delay a click.
    """
    params: dict[str, Any] = {"images": [image.pk], "model": None, "embed": True}
    _run_job("prepare_review", params, f"Embed {image}", image, user)
    jobs = Job.objects.filter(kind="prepare_review", queue=Job.Queue.BULK)
    jobs.filter(status=Job.Status.SUCCEEDED).delete()
    active_params = jobs.filter_active().values_list("params", flat=True)
    submitted_ids = {image_id for params in active_params for image_id in params["images"]}
    valid_ids = set(image.dataset.images.filter(pk__in=upcoming_ids).values_list("pk", flat=True))
    if image_ids := [pk for pk in upcoming_ids if pk in valid_ids - submitted_ids]:
        params = {"images": image_ids, "model": find_active_model_id(image), "embed": True}
        title, queue = f"Prepare photos of {image.dataset} for review", Job.Queue.BULK
        uses = [image.dataset.resource]
        submit_job(
            "prepare_review", params, title=title, owner=user, quick=True, uses=uses, queue=queue
        )


def _run_job(
    kind: str, params: dict[str, Any], title: str, image: Image, user: User
) -> dict[str, Any]:
    """Run a job on the quick worker, which has SAM loaded, and return its result.

    A review makes hundreds of these jobs, so the row of one that succeeded is deleted.
    """
    uses, queue = [image.dataset.resource], Job.Queue.QUICK
    job = submit_job(kind, params, title=title, owner=user, quick=True, uses=uses, queue=queue)
    if not wait_for_job(job, JOB_TIMEOUT_SECONDS).ended:
        cancel_job(job)
    if job.status != Job.Status.SUCCEEDED:
        raise UserError(job.error or f"No worker answered within {JOB_TIMEOUT_SECONDS} seconds.")
    Job.objects.filter(pk=job.pk).delete()
    return job.result

"""Quick jobs of review mode: prepare photos, and answer a click."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np
from django.db import connection, transaction

from datasets.masks.mask import Mask, Shape
from datasets.models import Image
from datasets.storage import photo_files
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import complete_job
from ftsite.jobs.stage import BatchContext, Stage
from parsing.cache import StorageCache
from parsing.dashboard.viewer_data import compute_grid_shape
from parsing.engine import device, sam
from parsing.jobs.batches import get_or_create_parse
from parsing.jobs.model_cache import get_trained_model
from parsing.parse_output import PhotoFile
from parsing.review import drafts, segmentation, selectors
from parsing.review.outlines import serialize_mask_outline
from parsing.review.payloads import SegmentRequest

MAX_LOADED_EMBEDDINGS = 4


def plan_preparation(job: Job) -> list[Stage]:
    """Parse the `images` if `model` is set, and embed them if `embed` is true.

    They are one batch, so that on two cores one remains free for clicks.
    """

    def prepare_photos(context: BatchContext) -> None:
        images = Image.objects.in_bulk(job.params["images"])
        ordered_images = [images[pk] for pk in job.params["images"] if pk in images]
        for image in context.iterate_with_progress(ordered_images):
            if model_id := job.params["model"]:
                file = PhotoFile(image.name, photo_files.read_photo(image.sha256))
                model = get_trained_model(model_id)
                get_or_create_parse(model, file, image.pk, {}, context.thread_count)
            if job.params["embed"]:
                device.set_thread_count(context.thread_count)
                _load_embedding(image.sha256)
        if job.params["embed"] and job.queue == Job.Queue.QUICK:
            # If another worker computed the embedding, the first click would have to load SAM.
            sam.load_sam()

    return [Stage("Preparing", prepare_photos)]


def plan_segmentation(job: Job) -> list[Stage]:
    """Answer the `SegmentRequest` in `request` with the result `outlines`, best first."""

    def answer_request(context: BatchContext) -> None:
        if not (image := Image.objects.filter(pk=job.params["image"]).first()):
            raise UserError(f"Image {job.params['image']} has been deleted.")
        device.set_thread_count(context.thread_count)
        masks = _compute_masks(image, SegmentRequest.model_validate(job.params["request"]))
        complete_job(job, {"outlines": [serialize_mask_outline(m, image.shape) for m in masks]})

    return [Stage("Segmenting", answer_request)]


def _compute_masks(image: Image, request: SegmentRequest) -> list[Mask]:
    embedding, shape = _load_embedding(image.sha256), image.shape
    clicks = [(_convert_point(c.x, c.y, shape), c.is_positive) for c in request.points]
    box = request.box
    prompt = sam.Prompt(
        positive_points=[point for point, is_positive in clicks if is_positive],
        negative_points=[point for point, is_positive in clicks if not is_positive],
        box=(*_convert_point(*box[:2], shape), *_convert_point(*box[2:], shape)) if box else None,
    )
    if request.base is None or not clicks:
        return segmentation.segment_object(embedding, prompt)
    source = selectors.load_source_scene(image, request.source)
    mask = source.compute_mask(drafts.build_object(request.base, source))
    return segmentation.correct_mask(embedding, mask, prompt, *clicks[-1])


def _convert_point(x: float, y: float, shape: Shape) -> sam.Point:
    """Return the pixel coordinates of a point of the viewer's grid, clamped to the image."""
    scaled = np.array([y, x]) * shape / compute_grid_shape(shape)
    row, column = np.minimum(scaled, np.subtract(shape, 0.5)).tolist()
    return column, row


@lru_cache(MAX_LOADED_EMBEDDINGS)
def _load_embedding(sha256: str) -> sam.Embedding:
    """Return the embedding of a dataset photo at its full size, from the cache if it is there."""
    checkpoint = os.environ.get(sam.DIRECTORY_VARIABLE) or sam.REVISION
    key = f"review/{hashlib.sha256(checkpoint.encode()).hexdigest()[:16]}/{sha256}"
    cache = StorageCache()
    with transaction.atomic(), connection.cursor() as cursor:
        # A reviewer can open a photo while another worker embeds it: wait instead of repeating it.
        cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [key])
        with suppress(FileNotFoundError):
            return sam.Embedding.from_arrays(cache.get(key))
        photo = photo_files.load_photo(sha256)
        embedding = replace(sam.load_sam().embed_image(photo.pixels), shape=photo.shape)
        cache.put(key, embedding.to_arrays())
    device.release_memory()
    return embedding

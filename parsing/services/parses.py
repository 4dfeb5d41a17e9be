"""Single-photo parses. They run on the quick queue, so long jobs do not block them."""

import io
from typing import IO

from django.contrib.auth.models import User
from django.core.files import File
from django.db import transaction

from datasets import photo
from datasets.formats import limits
from ftsite import storage
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import cancel_job, submit_job, wait_for_job
from parsing import files, selectors
from parsing.models import Parse, ParseRendering, TrainedModel
from parsing.parse_options import ParseOptions
from parsing.rendering import render_overlay
from parsing.services.batches import delete_job_files

# A larger photo is decoded only by workers, which bounds the memory of a web request.
MAX_WEB_PIXELS = 16_000_000
RENDERING_TIMEOUT_SECONDS = 60


def start_parse(
    model: TrainedModel,
    source: bytes | IO[bytes] | File,
    name: str,
    *,
    options: ParseOptions | None = None,
    user: User | None = None,
) -> Parse:
    """Store the photo file `source`, submit its job, and return the pending `Parse` row."""
    file = File(io.BytesIO(source) if isinstance(source, bytes) else source)
    options = options or ParseOptions()
    limits.check_limit(file.size, limits.MAX_FILE_BYTES, "file size")
    height, width = photo.check_new_image(file).shape
    if height * width <= MAX_WEB_PIXELS:
        file.seek(0)
        photo.verify_image(file)
    with transaction.atomic():
        upload = storage.save_by_digest(file, files.UPLOAD_PREFIX)
        return Parse.objects.create(
            model=model,
            origin=Parse.Origin.UPLOAD,
            job=_submit_quick_job("parse", {}, f"Parse {name}", model, user),
            name=name,
            sha256=storage.get_digest(upload),
            upload=upload,
            changes=options.config_changes,
            options=options.to_json(),
        )


def get_preview(parse: Parse) -> bytes:
    """Return the parse's photo as an image file of at most `MAX_WEB_PIXELS`."""
    if needs_rendering(parse):
        return bytes(_wait_for_rendering(parse).preview)
    return selectors.read_photo(parse)


def get_overlay(parse: Parse) -> bytes:
    """Return the content of `STEM.overlay.jpg`. `parse` must have a result."""
    if needs_rendering(parse):
        return bytes(_wait_for_rendering(parse).overlay)
    pixels = photo.decode(selectors.read_photo(parse)).pixels
    return render_overlay(pixels, selectors.load_parse_result(parse))


def needs_rendering(parse: Parse) -> bool:
    """Return whether the photo exceeds `MAX_WEB_PIXELS`."""
    if parse.result:
        return parse.result["height"] * parse.result["width"] > MAX_WEB_PIXELS
    with storage.open_file(parse.upload) as file:
        height, width = photo.read_header(file).shape
    return height * width > MAX_WEB_PIXELS


def start_explanation(parse: Parse, *, user: User | None = None) -> Job | None:
    """Return a job that computes `parse.explanation`, or None if it is already stored."""
    if parse.explanation:
        return None
    if parse.status != Job.Status.SUCCEEDED:
        raise UserError(
            f"Cannot explain parse {parse.pk}: status is '{parse.status}', expected 'succeeded'."
        )
    return _ensure_parse_job("explain", f"Explain the parse of {parse}", parse, user)


def start_warm_up(model: TrainedModel) -> Job:
    """Submit a job that preloads `model` in a worker, so that the first parse has no cold start."""
    title = f"Load {model} of {model.dataset}"
    return _submit_quick_job("warm", {"model": model.pk}, title, model, None)


@transaction.atomic
def delete_parse(parse: Parse) -> None:
    if parse.origin == Parse.Origin.EVALUATION:
        raise UserError(
            f"Cannot delete parse {parse.pk}: it is part of an evaluation. Delete the evaluation."
        )
    if parse.job and parse.origin == Parse.Origin.UPLOAD:
        cancel_job(parse.job)
        delete_job_files(parse.job)
    files.delete_files_on_commit([parse.upload])
    parse.delete()


def _wait_for_rendering(parse: Parse) -> ParseRendering:
    """Return the rendering that the parse's job stored, or else have a worker create it."""
    renderings = ParseRendering.objects.filter(parse=parse)
    if rendering := renderings.first():
        return rendering
    if parse.status != Job.Status.SUCCEEDED:
        raise UserError(f"Parse {parse.pk} has no preview: its status is '{parse.status}'.")
    job = _ensure_parse_job("render", f"Render the parse of {parse}", parse, None)
    wait_for_job(job, RENDERING_TIMEOUT_SECONDS)
    if rendering := renderings.first():
        return rendering
    raise UserError(job.error or f"Parse {parse.pk} is still being rendered by job {job.pk}.")


def _ensure_parse_job(kind: str, title: str, parse: Parse, user: User | None) -> Job:
    """Return the active job of `kind` for `parse`, submitting one if there is none."""
    params = {"parse": parse.pk}
    job = Job.objects.filter_active().filter(kind=kind, params=params).first()
    return job or _submit_quick_job(kind, params, title, parse.model, user)


def _submit_quick_job(
    kind: str, params: dict, title: str, model: TrainedModel, user: User | None
) -> Job:
    return submit_job(kind, params, title=title, owner=user, quick=True, uses=model.resources)

"""Create a CVAT task with pre-labels, and read the completed jobs of such tasks."""

import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from itertools import batched, pairwise
from pathlib import Path
from typing import Any

from cvat_sdk import Client, models
from cvat_sdk.api_client.exceptions import OpenApiException
from cvat_sdk.core.client import AccessTokenCredentials
from cvat_sdk.core.exceptions import CvatSdkException
from cvat_sdk.core.helpers import get_paginated_collection
from cvat_sdk.core.uploading import DataUploader

from datasets.formats.prediction_digest import compute_scene_digest
from datasets.formats.report import SkipRecord
from datasets.formats.tools import cvat_shapes
from datasets.models import Image
from datasets.versions import check_scene
from ftsite.errors import UserError
from ftsite.jobs.stage import BatchContext
from parsing.integrations.cvat.shapes import ATTRIBUTE_NAMES, LabelIndex
from parsing.integrations.exchange import PulledAnnotations, PushRequest, read_portable_photo
from parsing.integrations.models import Connection, RemoteImage
from parsing.integrations.transport import SingleOriginPool, ToolError

# A pull reads whole jobs, so small jobs return corrections sooner.
FRAMES_PER_JOB = 25
IMAGE_QUALITY = 90
POLL_INTERVAL_SECONDS = 1


def push_images(
    connection: Connection, request: PushRequest, context: BatchContext
) -> dict[str, Any]:
    if not request.class_names:
        raise UserError(f"Dataset '{connection.dataset}' has no classes, and a task needs labels.")
    labels = cvat_shapes.create_labels(request.class_names, ATTRIBUTE_NAMES)
    specification = {"name": connection.dataset.name, "labels": labels}
    with open_client(connection) as client:
        task = client.tasks.create(specification | {"segment_size": FRAMES_PER_JOB, "overlap": 0})
        try:
            images = _upload_photos(client, task, request.images, context)
            _upload_prelabels(task, images, request, context)
        except BaseException:
            # A retry creates a new task, so the incomplete one would remain as a duplicate.
            with suppress(UserError):
                task.remove()
            raise
    common_fields = {"task_id": task.id, "model_version": request.model_version}
    RemoteImage.objects.bulk_create(
        RemoteImage(connection=connection, image=image, frame=frame, **common_fields)
        for frame, image in enumerate(images)
    )
    return {"task": task.id}


def pull_annotations(
    connection: Connection, output: PulledAnnotations, context: BatchContext
) -> None:
    images_by_task: dict[int, dict[int, Image]] = defaultdict(dict)
    rows = connection.remote_images.filter(image__deleted_at=None).select_related("image")
    for row in rows.order_by("task_id", "frame"):
        images_by_task[row.task_id][row.frame] = row.image
    read_task_ids = []
    with open_client(connection) as client:
        for task_id in context.iterate_with_progress(list(images_by_task)):
            try:
                task = client.tasks.retrieve(task_id)
            except ToolError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
                connection.remote_images.filter(task_id=task_id).delete()
                reason = "It was deleted in CVAT. The next push sends its unannotated photos again."
                output.skip_records.append(SkipRecord(f"task {task_id}", reason))
                continue
            if _read_completed_jobs(client, task, images_by_task[task_id], output):
                read_task_ids.append(task_id)
    output.description = ", ".join(f"task {task_id}" for task_id in read_task_ids)


@contextmanager
def open_client(connection: Connection) -> Iterator[Client]:
    """Yield an authenticated client that reaches only the address of `connection`."""
    with (
        SingleOriginPool(connection) as pool,
        Client(connection.url, check_server_version=False) as client,
    ):
        client.api_client.rest_client.pool_manager = pool
        client.login(AccessTokenCredentials(connection.token))
        client.organization_slug = connection.organization or None
        try:
            yield client
        except (OpenApiException, CvatSdkException) as error:
            raise UserError(
                f"CVAT's response is invalid ({type(error).__name__}). Check that the address is "
                "CVAT's, and that cvat-sdk has the server's version."
            ) from None


def _upload_photos(
    client: Client, task: Any, images: list[Image], context: BatchContext
) -> list[Image]:
    """Upload the photos, wait until CVAT has processed them, and return the image of each frame."""
    with tempfile.TemporaryDirectory() as directory:
        image_by_name = {}
        for image in images:
            context.report_progress(0)
            name, data = read_portable_photo(image)
            Path(directory, name).write_bytes(data)
            image_by_name[name] = image
        # Unlike `task.upload_data`, this returns the request's id, so the wait can be cancelled.
        response = DataUploader(client).upload_files(
            f"{client.api_map.host}/api/tasks/{task.id}/data/",
            [Path(directory, name) for name in image_by_name],
            image_quality=IMAGE_QUALITY,
            sorting_method="natural",
        )
    request_id = json.loads(response.data)["rq_id"]
    while (state := client.api_client.requests_api.retrieve(request_id)[0]).status.value != (
        "finished"
    ):
        if state.status.value == "failed":
            raise UserError(f"CVAT could not read the photos: {state.message}")
        context.report_progress(0)
        time.sleep(POLL_INTERVAL_SECONDS)
    frames = task.get_meta().frames
    for frame in frames:
        image = image_by_name[frame.name]
        if (frame.height, frame.width) != image.shape:
            raise UserError(
                f"CVAT reads {image} as {frame.width}×{frame.height} pixels, "
                f"expected {image.width}×{image.height}."
            )
    return [image_by_name[frame.name] for frame in frames]


def _upload_prelabels(
    task: Any, images: list[Image], request: PushRequest, context: BatchContext
) -> None:
    label_index = LabelIndex(task.get_labels())
    batches = list(batched(enumerate(images), FRAMES_PER_JOB, strict=False))
    for batch in context.iterate_with_progress(batches):
        shapes = [
            label_index.create_shape_request(shape, frame)
            for frame, image in batch
            if (scene := request.get_prelabels(image))
            for shape in cvat_shapes.convert_scene_to_shapes(scene, compute_scene_digest(scene))
        ]
        body = models.PatchedLabeledDataRequest(shapes=shapes)
        task.api.partial_update_annotations(
            "create", task.id, patched_labeled_data_request=body, _parse_response=False
        )


def _read_completed_jobs(
    client: Client, task: Any, image_by_frame: dict[int, Image], output: PulledAnnotations
) -> bool:
    """Add the frames of the task's completed jobs to `output`, and return whether it has any.

    Ground-truth jobs and consensus replicas repeat frames of annotation jobs, and are not read.
    """
    jobs_api = client.api_client.jobs_api
    jobs = [
        job
        for job in get_paginated_collection(
            jobs_api.list_endpoint, org_id=task.organization, task_id=task.id
        )
        if (str(job.type), str(job.state)) == ("annotation", "completed")
    ]
    if not jobs:
        return False
    label_index, deleted_frames = LabelIndex(task.get_labels()), set(task.get_meta().deleted_frames)
    for job in jobs:
        # The SDK's models validate each coordinate, which is far slower than parsing the JSON.
        data = json.loads(jobs_api.retrieve_annotations(job.id, _parse_response=False)[1].data)
        shapes_by_frame = defaultdict(list)
        for shape in data["shapes"]:
            shapes_by_frame[shape["frame"]].append(label_index.resolve_names(shape))
        tracked_frames = _find_tracked_frames(data["tracks"], job.stop_frame)
        for frame in range(job.start_frame, job.stop_frame + 1):
            if frame in deleted_frames or not (image := image_by_frame.get(frame)):
                continue
            try:
                if frame in tracked_frames:
                    raise UserError("It has a track. Draw its objects as shapes instead.")
                scene = cvat_shapes.convert_shapes_to_scene(shapes_by_frame[frame], image.shape)
                check_scene(scene, image)
            except UserError as error:
                output.skip_records.append(SkipRecord(image.name, str(error)))
            else:
                output.scenes.append((image, scene))
    return True


def _find_tracked_frames(tracks: list[dict[str, Any]], stop_frame: int) -> set[int]:
    """Return the frames in which a track is visible: from a keyframe until the next one."""
    return {
        frame
        for track in tracks
        for keyframe, following in pairwise([*track["shapes"], {"frame": stop_frame + 1}])
        if not keyframe.get("outside")
        for frame in range(keyframe["frame"], following["frame"])
    }

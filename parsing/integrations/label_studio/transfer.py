"""Send photos and predictions to a Label Studio project, and read its finished annotations."""

import hashlib
import re
from http import HTTPStatus
from statistics import fmean
from typing import Any
from urllib.parse import unquote

from datasets import photo
from datasets.formats.class_names import sanitize_text
from datasets.formats.prediction_matching import create_fingerprint
from datasets.formats.report import SkipRecord
from datasets.formats.tools.label_studio_config import (
    LabelConfig,
    create_label_config,
    parse_label_config,
)
from datasets.formats.tools.label_studio_results import (
    convert_results_to_scene,
    convert_scene_to_results,
)
from datasets.models import Image
from datasets.predictions import record_prediction
from datasets.scene import Scene
from datasets.versions import check_scene
from ftsite.errors import UserError
from ftsite.jobs.stage import BatchContext
from parsing.integrations.exchange import PulledAnnotations, PushRequest, read_portable_photo
from parsing.integrations.label_studio.client import LabelStudioClient
from parsing.integrations.models import Connection, RemoteImage
from parsing.integrations.transport import ToolError

type Task = dict[str, Any]

# The key of an uploaded file's URL in a task's data, if the project had no config at the time.
UNDEFINED_DATA_KEY = "$undefined$"
# Label Studio prefixes the name of an uploaded file.
UPLOAD_PREFIX_PATTERN = re.compile(r"^[0-9a-f]{8}-")
TITLE_LENGTH_RANGE = (3, 50)


def push_images(
    connection: Connection, request: PushRequest, context: BatchContext
) -> dict[str, Any]:
    with LabelStudioClient(connection) as client:
        if not connection.project_id:
            _create_project(client, connection, request.class_names)
        project_id, config = connection.project_id, _get_label_config(client, connection)
        for image in context.iterate_with_progress(request.images):
            row = connection.remote_images.filter(image=image).first()
            row = row or _upload_photo(client, connection, image)
            if not (scene := request.get_prelabels(image)):
                continue
            prediction = create_prediction(image, scene, config, request.model_version)
            try:
                _send_prediction(client, row, prediction)
            except ToolError as error:
                # This is the validation error for a task that a user has deleted.
                if error.status != HTTPStatus.BAD_REQUEST or "does not exist" not in str(error):
                    raise
                row.delete()
                _send_prediction(client, _upload_photo(client, connection, image), prediction)
        # A project displays one version's predictions, or those of its ML backend.
        if request.model_version and not client.call_api("GET", f"ml/?project={project_id}"):
            fields = {"model_version": request.model_version}
            client.call_api("PATCH", f"projects/{project_id}/", json=fields)
    return {"project": project_id}


def pull_annotations(
    connection: Connection, output: PulledAnnotations, context: BatchContext
) -> None:
    output.description = f"project {connection.project_id}"
    with LabelStudioClient(connection) as client:
        config = _get_label_config(client, connection)
        tasks = client.call_api("GET", f"projects/{connection.project_id}/export?exportType=JSON")
        for task in context.iterate_with_progress(sorted(tasks, key=lambda task: task["id"])):
            if not (annotation := _select_annotation(task)):
                continue
            try:
                image, data = load_task_photo(client, connection, task, config)
                if image.deleted_at:
                    continue
                scene = convert_results_to_scene(annotation["result"], image.shape)
                check_scene(scene, image)
            except UserError as error:
                if isinstance(error, ToolError) and error.status != HTTPStatus.NOT_FOUND:
                    raise
                output.skip_records.append(SkipRecord(f"task {task['id']}", str(error)))
                continue
            output.scenes.append((image, scene))
            if data:
                output.task_images[task["id"]] = image
            if data and not image.pk:
                (output.photo_directory / image.sha256).write_bytes(data)


def load_task_photo(
    client: LabelStudioClient, connection: Connection, task: Task, config: LabelConfig
) -> tuple[Image, bytes | None]:
    """Return the task's image, unsaved if the dataset lacks it, and any downloaded file."""
    if row := connection.remote_images.filter(task_id=task["id"]).select_related("image").first():
        return row.image, None
    url = task["data"].get(config.data_key) or task["data"].get(UNDEFINED_DATA_KEY)
    if not isinstance(url, str):
        raise UserError(f"The task's data has no URL under '{config.data_key}'.")
    data = client.download_photo(url)
    sha256 = hashlib.sha256(data).hexdigest()
    if image := Image.with_deleted.filter(dataset=connection.dataset_id, sha256=sha256).last():
        return image, data
    height, width = photo.verify_image(data).shape
    name = sanitize_text(UPLOAD_PREFIX_PATTERN.sub("", re.split(r"[/=\\]", unquote(url))[-1]))
    name = name or f"task-{task['id']}"
    image = Image(dataset=connection.dataset, name=name, sha256=sha256, height=height, width=width)
    return image, data


def create_prediction(
    image: Image, scene: Scene, config: LabelConfig, model_version: str
) -> dict[str, Any]:
    """Return `scene` as a prediction, and record the part of it that `config` can represent."""
    results = convert_scene_to_results(scene, config)
    exported_scene = convert_results_to_scene(results, scene.shape)
    record_prediction(image.sha256, create_fingerprint(exported_scene), image.dataset_id)
    score = fmean([item.score or 0 for item in scene.objects] or [0])
    return {"result": results, "score": score, "model_version": model_version}


def _create_project(
    client: LabelStudioClient, connection: Connection, class_names: list[str]
) -> None:
    if not class_names:
        raise UserError(f"Dataset '{connection.dataset}' has no classes, and a project needs some.")
    min_length, max_length = TITLE_LENGTH_RANGE
    fields = {
        "title": connection.dataset.name[:max_length].ljust(min_length, "_"),
        "label_config": create_label_config(class_names),
    }
    connection.project_id = client.call_api("POST", "projects/", json=fields)["id"]
    connection.save(update_fields=["project_id"])


def _get_label_config(client: LabelStudioClient, connection: Connection) -> LabelConfig:
    project = client.call_api("GET", f"projects/{connection.project_id}/")
    return parse_label_config(project["label_config"])


def _upload_photo(client: LabelStudioClient, connection: Connection, image: Image) -> RemoteImage:
    path = f"projects/{connection.project_id}/import?return_task_ids=true"
    response = client.call_api("POST", path, fields={"file": read_portable_photo(image)})
    return connection.remote_images.create(image=image, task_id=response["task_ids"][0])


def _send_prediction(
    client: LabelStudioClient, row: RemoteImage, prediction: dict[str, Any]
) -> None:
    client.call_api("POST", "predictions/", json=prediction | {"task": row.task_id})
    row.model_version = prediction["model_version"]
    row.save(update_fields=["model_version"])


def _select_annotation(task: Task) -> dict[str, Any] | None:
    """Return the annotation marked as ground truth, or else the latest that is not a skip."""
    return max(
        (annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")),
        key=lambda annotation: (bool(annotation.get("ground_truth")), annotation["updated_at"]),
        default=None,
    )

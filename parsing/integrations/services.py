"""Configure connections, and submit the jobs that use them."""

import re
from importlib.util import find_spec
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet

from datasets.models import Dataset, Image
from datasets.selectors import get_active_jobs, lock_dataset
from datasets.text_formatting import format_count
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import cancel_job, submit_job
from parsing.integrations import DEFAULT_MIN_SCORE
from parsing.integrations.models import Connection, Tool
from parsing.integrations.transport import get_origin
from parsing.models import TrainedModel
from parsing.selectors import get_active_model, get_pending_images

# No credentials, query or fragment: the address is displayed.
URL_PATTERN = re.compile(r"https?://[^\s/@?#\\]+(/[^\s?#\\]*)?")
TOKEN_PATTERN = re.compile(r"[!-~]+")
ORGANIZATION_PATTERN = re.compile(r"[\w-]{0,100}", re.ASCII)


@transaction.atomic
def save_connection(
    dataset: Dataset,
    tool: str,
    url: str,
    token: str = "",
    *,
    project_id: int | None = None,
    organization: str = "",
) -> Connection:
    """Create or replace a connection. The caller checks that the user is an admin.

    An empty `token` keeps the stored one, unless `url` changes.
    """
    url, token = url.strip().rstrip("/"), token.strip()
    if not (URL_PATTERN.fullmatch(url) and url.isprintable() and get_origin(url)):
        raise UserError("The address is invalid: expected http(s)://HOST[:PORT][/PATH].")
    if not ORGANIZATION_PATTERN.fullmatch(organization):
        raise UserError("The organization is invalid: expected its short name, such as my-team.")
    if organization if tool == Tool.LABEL_STUDIO else project_id:
        raise UserError("A project applies only to Label Studio, and an organization only to CVAT.")
    previous = lock_dataset(dataset.pk).connections.filter(tool=tool).first()
    if previous and previous.url == url:
        token, project_id = token or previous.token, project_id or previous.project_id
    if not TOKEN_PATTERN.fullmatch(token):
        raise UserError("A new address needs a token, of ASCII characters without spaces.")
    if previous and (previous.url, previous.project_id) != (url, project_id):
        delete_connection(previous)  # Its task ids refer to another server or project.
    fields = {"url": url, "token": token, "project_id": project_id, "organization": organization}
    return Connection.objects.update_or_create(fields, dataset=dataset, tool=tool)[0]


@transaction.atomic
def delete_connection(connection: Connection) -> None:
    """Delete the token and the record of pushed images. Nothing changes in the tool."""
    for job in _get_connection_jobs(connection):
        cancel_job(job)
    connection.delete()


def get_connection(dataset: Dataset, tool: str) -> Connection:
    if connection := dataset.connections.filter(tool=tool).first():
        return connection
    message = f"Dataset '{dataset}' is not connected to {Tool(tool).label}. An admin can do that "
    raise UserError(
        message + "with `connect`, or on the dataset's Tools tab.",
        api_message=message + "with POST /api/v1/connections/.",
    )


def find_active_model(dataset: Dataset) -> TrainedModel | None:
    return get_active_model(dataset) if dataset.models.exists() else None


def get_model_version(model: TrainedModel | None) -> str:
    return str(model.pk) if model else ""


def get_images_to_push(connection: Connection, model: TrainedModel | None) -> QuerySet[Image]:
    """Return the pending images that the tool lacks, or that lack the pre-labels of `model`.

    CVAT's pre-labels are ordinary shapes, which a user may be editing, so they are not replaced.
    """
    rows = connection.remote_images.all()
    if connection.tool == Tool.LABEL_STUDIO and model:
        rows = rows.filter(model_version=get_model_version(model))
    return get_pending_images(connection.dataset).exclude(pk__in=rows.values("image"))


@transaction.atomic
def start_push(
    connection: Connection,
    *,
    count: int | None = None,
    min_score: float = DEFAULT_MIN_SCORE,
    user: User | None = None,
) -> Job:
    """Submit a job that sends the pending photos, with the active model's pre-labels.

    If there are more than `count`, it sends the first of them in the order of `select_suggestions`.
    """
    if count is not None and count < 1:
        raise UserError(f"The count is {count}, expected 1 or more.")
    if not 0 <= min_score <= 1:
        raise UserError(f"The minimum score is {min_score}, expected a value from 0 to 1.")
    dataset = lock_dataset(connection.dataset_id)
    if job := _get_connection_jobs(connection).filter(kind="push").first():
        raise UserError(f"Job {job.pk} is already pushing to {connection}.")
    model = find_active_model(dataset)
    image_ids = list(get_images_to_push(connection, model).values_list("pk", flat=True))
    if not image_ids:
        raise UserError(
            f"Dataset '{dataset}' has no unannotated photos that {connection} lacks. "
            "Import some into it."
        )
    params = {"images": image_ids, "model": model and model.pk, "min_score": min_score}
    if count and count < len(image_ids):
        params["count"] = count
    else:
        count = len(image_ids)
    title = f"Push {format_count(count, 'photo')} of {dataset} to {connection}"
    return _submit_job("push", connection, params, title, user, model)


@transaction.atomic
def start_pull(
    connection: Connection, *, update_model: bool = False, user: User | None = None
) -> Job:
    """Submit a job that imports the finished annotations, or return the identical active job.

    If `update_model`, the job then starts an update of the active model, which becomes active.
    """
    dataset = lock_dataset(connection.dataset_id)
    if not (connection.project_id or connection.remote_images.exists()):
        raise UserError(f"Nothing of dataset '{dataset}' has been pushed to {connection} yet.")
    pulls = _get_connection_jobs(connection).filter(kind="pull", params__update_model=update_model)
    title = f"Pull annotations of {dataset} from {connection}"
    return pulls.first() or _submit_job(
        "pull", connection, {"update_model": update_model}, title, user
    )


def start_prediction(
    connection: Connection, tasks: list[dict[str, Any]], label_config: str, user: User
) -> Job:
    """Submit a job whose `results` are the active model's predictions for Label Studio's tasks."""
    model = get_active_model(connection.dataset)
    params = {"model": model.pk, "tasks": tasks, "label_config": label_config}
    title = f"Pre-label {format_count(len(tasks), 'photo')} for {connection}"
    return _submit_job("predict", connection, params, title, user, model, quick=len(tasks) == 1)


def _get_connection_jobs(connection: Connection) -> QuerySet[Job]:
    return get_active_jobs(connection.dataset).filter(params__connection=connection.pk)


def _submit_job(
    kind: str,
    connection: Connection,
    params: dict[str, Any],
    title: str,
    user: User | None,
    model: TrainedModel | None = None,
    quick: bool = False,
) -> Job:
    if connection.tool == Tool.CVAT and not find_spec("cvat_sdk"):
        raise UserError("CVAT needs cvat-sdk. Install it with: pip install 'findthings[cvat]'")
    resources = model.resources if model else [connection.dataset.resource]
    params = params | {"connection": connection.pk}
    return submit_job(kind, params, title=title, owner=user, uses=resources, quick=quick)

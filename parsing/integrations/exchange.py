"""The values that the jobs exchange with each tool's module."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any, Protocol, cast

from datasets import photo
from datasets.formats.report import SkipRecord
from datasets.models import Image
from datasets.scene import Scene
from datasets.storage import photo_files
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.stage import BatchContext
from parsing.integrations.models import Connection, Tool

# Both tools store a photo under its file name, and Label Studio's is limited to 100 characters.
MAX_STEM_LENGTH = 40


@dataclass(frozen=True)
class PushRequest:
    """`get_prelabels` returns an image's predicted scene, or None if there is no model."""

    images: list[Image]
    class_names: list[str]
    model_version: str
    get_prelabels: Callable[[Image], Scene | None]


@dataclass
class PulledAnnotations:
    """An unsaved image in `scenes` is new to the dataset. Its photo is in `photo_directory`.

    `task_images` has the image of each task that was not pushed, by task id.
    """

    photo_directory: Path
    task_images: dict[int, Image] = field(default_factory=dict)
    scenes: list[tuple[Image, Scene]] = field(default_factory=list)
    skip_records: list[SkipRecord] = field(default_factory=list)
    description: str = ""


class ToolModule(Protocol):
    def push_images(
        self, connection: Connection, request: PushRequest, context: BatchContext
    ) -> dict[str, Any]:
        """Send the images, save a `RemoteImage` for each, and return keys of the job's result."""

    def pull_annotations(
        self, connection: Connection, output: PulledAnnotations, context: BatchContext
    ) -> None:
        """Add the tool's finished annotations to `output`."""


def import_tool_module(connection: Connection) -> ToolModule:
    """The import is deferred because CVAT's SDK is optional."""
    package = "cvat" if connection.tool == Tool.CVAT else "label_studio"
    return cast(ToolModule, import_module(f"parsing.integrations.{package}.transfer"))


def get_job_connection(job: Job) -> Connection:
    if connection := Connection.objects.filter(pk=job.params["connection"]).first():
        return connection
    raise UserError("The connection of this job has been deleted.")


def read_portable_photo(image: Image) -> tuple[str, bytes]:
    """Return a file name that is unique in the dataset, and the photo in a portable format."""
    data, suffix = photo.convert_to_portable(photo_files.read_photo(image.sha256))
    return f"{image.pk}-{PurePosixPath(image.name).stem[:MAX_STEM_LENGTH]}{suffix}", data

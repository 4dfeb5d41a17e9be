"""A dataset's connections to annotation tools, and the images that were sent through them."""

from django.db import models

from datasets.models import Dataset, Image, VersionSource
from ftsite.scope import ScopedModel


class Tool(models.TextChoices):
    CVAT = VersionSource.CVAT.value, "CVAT"
    LABEL_STUDIO = VersionSource.LABEL_STUDIO.value, "Label Studio"


class Connection(ScopedModel):
    """A tool's address and token. `project_id` is Label Studio's, and `organization` CVAT's."""

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="connections")
    tool = models.CharField(max_length=20, choices=Tool)
    url = models.CharField(max_length=2000)
    token = models.TextField()
    project_id = models.PositiveIntegerField(null=True)
    organization = models.CharField(max_length=100, blank=True)

    class Meta:
        ordering = ["id"]
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["dataset", "tool"], name="unique_dataset_tool")
        ]

    def __str__(self) -> str:
        return self.get_tool_display()


class RemoteImage(ScopedModel):
    """An image's location in a tool: a frame of a CVAT task, or a Label Studio task (frame 0).

    `model_version` identifies the model whose pre-labels were last pushed, or is empty.
    """

    dataset_path = "connection__dataset"

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="remote_images")
    image = models.ForeignKey(Image, models.CASCADE, related_name="+")
    task_id = models.PositiveBigIntegerField()
    frame = models.PositiveIntegerField(default=0)
    model_version = models.CharField(max_length=20, blank=True)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["connection", "task_id", "frame"], name="unique_remote_frame"
            )
        ]

    def __str__(self) -> str:
        return f"frame {self.frame} of task {self.task_id}"

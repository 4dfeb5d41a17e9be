"""Database models. Writes go through `services` and `jobs`, queries through `selectors`."""

from django.contrib.postgres.fields import ArrayField
from django.db import models

from datasets.models import Dataset, Image
from ftsite.scope import ScopedModel
from parsing.engine.checks.findings import FindingKind


class PhotoEmbedding(models.Model):
    """A photo's class token and its thumbnail signature, as little-endian float32 values."""

    sha256 = models.CharField(primary_key=True, max_length=64, db_collation="C")
    vector = models.BinaryField()
    signature = models.BinaryField()

    def __str__(self) -> str:
        return self.sha256


class LabelCheck(ScopedModel):
    """The latest completed check of a dataset. `image_count` counts its annotated images."""

    dataset = models.OneToOneField(Dataset, models.CASCADE, related_name="label_check")
    image_count = models.PositiveIntegerField()
    completed = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return f"label check of {self.dataset}"


class Finding(ScopedModel):
    """A stored `Suspect`, or a near-duplicate pair of `image` and `other_image`.

    A suspect applies only while `annotation_digest` identifies the image's current annotation.
    """

    dataset_path = "label_check__dataset"

    label_check = models.ForeignKey(LabelCheck, models.CASCADE, related_name="findings")
    kind = models.CharField(
        max_length=20, choices=[(kind.value, kind.value) for kind in FindingKind]
    )
    score = models.FloatField(help_text="From 0 to 1. Ranks the findings of one kind.")
    image = models.ForeignKey(Image, models.CASCADE, related_name="findings")
    other_image = models.ForeignKey(Image, models.CASCADE, null=True, related_name="+")
    annotation_digest = models.CharField(max_length=32, blank=True, db_collation="C")
    object_indices = ArrayField(
        models.PositiveIntegerField(), default=list, help_text="In the annotation, back to front."
    )
    labels = ArrayField(models.TextField(), default=list, help_text="Those objects' labels.")
    predicted_label = models.TextField(blank=True)
    bbox = ArrayField(
        models.PositiveIntegerField(),
        null=True,
        help_text="x, y, width, height of a missed object.",
    )
    dismissed = models.BooleanField(default=False, help_text="An editor marked it as no mistake.")

    def __str__(self) -> str:
        return f"{self.kind} in {self.image}"

    @property
    def front_object_index(self) -> int | None:
        return self.object_indices[-1] if self.object_indices else None

    @property
    def identity(self) -> str:
        """A key that is equal for the same finding in two checks."""
        subject = self.image_id, self.other_image_id, self.annotation_digest, self.object_indices
        return repr((str(self.kind), *subject, self.bbox))

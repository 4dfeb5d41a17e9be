"""Database models of trained models, parses and evaluations.

A trained model or an evaluation is published atomically with its job's completion, and is then
immutable. Classes are referenced by their dataset id (`class_id`), which is stable across renames.
"""

from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import models

from datasets.class_mapping import ClassMapping
from datasets.models import Dataset, Image, Snapshot
from datasets.scene import Kind, SceneClass
from datasets.text_formatting import format_count, format_truncated_list
from ftsite.jobs.models import Job
from ftsite.scope import ScopedManager, ScopedModel
from parsing.class_resolution import (
    ClassResolution,
    deserialize_classes,
    rename_classes,
    resolve_classes,
)
from parsing.engine.structures.result import ParseResult
from parsing.parse_serialization import remap_classes

if TYPE_CHECKING:
    from parsing.engine.config import Config
    from parsing.engine.metrics import MeasureSelection
    from parsing.parse_options import ParseOptions

# With fewer test images, a difference of several points between two models is noise.
MIN_RELIABLE_IMAGE_COUNT = 10


class TrainedModel(ScopedModel):
    """A trained model. `file` is its storage name and `snapshot` its training set.

    The snapshot of an `imported` model is empty, and `earlier_photos` lists its training photos.
    """

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="models")
    snapshot = models.ForeignKey(Snapshot, models.RESTRICT, related_name="+")
    previous = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    updated = models.BooleanField(help_text="Made from an earlier model, not from nothing.")
    imported = models.BooleanField(default=False, help_text="Imported from a model file.")
    baseline = models.ForeignKey(
        "self",
        models.SET_NULL,
        null=True,
        related_name="+",
        help_text="The model it was updated from, or else the one active when it was trained.",
    )
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+"
    )
    amodal = models.BooleanField(default=True, help_text="Its masks are amodal by default.")
    job = models.OneToOneField(Job, models.SET_NULL, null=True, related_name="+")
    preset = models.CharField(max_length=20)
    changes = models.JSONField(help_text="The settings that differ from the preset.")
    settings = models.JSONField(help_text="Every setting, by its dotted key.")
    format = models.PositiveSmallIntegerField()
    file = models.CharField(max_length=200)
    size = models.PositiveBigIntegerField(help_text="The file's bytes.")
    image_count = models.PositiveIntegerField()
    derived_mask_count = models.PositiveIntegerField(
        default=0, help_text="Training masks that SAM derived from box annotations."
    )
    earlier_photos = ArrayField(
        models.CharField(max_length=64),
        default=list,
        help_text="Hashes of photos that only the models it was updated from were trained on.",
    )
    active = models.BooleanField(default=False, help_text="Parses when no model is named.")
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name = "model"
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["dataset"], condition=models.Q(active=True), name="one_active_model"
            )
        ]

    def __str__(self) -> str:
        return f"model {self.pk}"

    @property
    def config(self) -> Config:
        # A local import: loading pydantic would increase every command's start-up time.
        from parsing.engine.config import Config

        return Config().changed(self.settings)

    @property
    def trained_classes(self) -> tuple[SceneClass, ...]:
        """The classes with their names at training time."""
        return tuple(model_class.scene_class for model_class in self.classes.all())

    @property
    def scene_classes(self) -> tuple[SceneClass, ...]:
        """`trained_classes` with their current names."""
        return rename_classes(self.trained_classes, ClassMapping.from_dataset(self.dataset))

    @property
    def class_resolution(self) -> ClassResolution:
        """The classes of the model's parses, after the renames and merges since its training."""
        return resolve_classes(self.trained_classes, ClassMapping.from_dataset(self.dataset))

    @property
    def resource(self) -> str:
        """The key that identifies this model in `Job.uses`."""
        return f"model:{self.pk}"

    @property
    def resources(self) -> list[str]:
        """The `Job.uses` value of a job that runs this model."""
        return [self.dataset.resource, self.resource]


class ModelClassManager(ScopedManager["ModelClass"]):
    def get_queryset(self) -> models.QuerySet[ModelClass]:
        return super().get_queryset().defer("prior")


class ModelClass(ScopedModel):
    """A class at training time.

    `prior` is its spatial prior on a square grid, row-major, or empty if `pixels` is 0.
    """

    dataset_path = "model__dataset"

    model = models.ForeignKey(TrainedModel, models.CASCADE, related_name="classes")
    class_id = models.PositiveIntegerField()
    name = models.TextField()
    kind = models.CharField(max_length=5, choices=[(kind.value, kind.value) for kind in Kind])
    pixels = models.PositiveBigIntegerField(help_text="Visible training pixels.")
    prior = ArrayField(models.FloatField())

    objects: ClassVar[ModelClassManager] = ModelClassManager()

    class Meta:
        ordering = ["class_id"]

    def __str__(self) -> str:
        return self.name

    @property
    def scene_class(self) -> SceneClass:
        return SceneClass(self.class_id, self.name, Kind(self.kind))


class ClassPair(ScopedModel):
    """Training statistics of class `front` occluding class `back`. All-zero pairs have no row."""

    dataset_path = "model__dataset"

    model = models.ForeignKey(TrainedModel, models.CASCADE, related_name="pairs")
    back = models.PositiveIntegerField()
    front = models.PositiveIntegerField()
    co_occurrence = models.FloatField()
    overlaps = ArrayField(
        models.PositiveIntegerField(), help_text="Pairs of objects, by tenths of overlap score."
    )

    def __str__(self) -> str:
        return f"{self.back} behind {self.front}"


class Exemplar(ScopedModel):
    """A training object, at index `row` of the model's exemplar arrays.

    `position` is its index in the image's scene in the model's snapshot. `box` is (top, left,
    bottom, right) as fractions of the image size.
    """

    dataset_path = "model__dataset"

    pk = models.CompositePrimaryKey("model", "row")
    model = models.ForeignKey(
        TrainedModel, models.CASCADE, related_name="exemplars", db_index=False
    )
    row = models.PositiveIntegerField()
    image = models.ForeignKey(Image, models.DO_NOTHING, related_name="+")
    position = models.PositiveIntegerField()
    class_id = models.PositiveIntegerField()
    box = ArrayField(models.FloatField(), size=4)

    class Meta:
        indexes = [models.Index(fields=["model", "class_id"])]

    def __str__(self) -> str:
        return f"exemplar {self.row}"


class ParseManager(ScopedManager["Parse"]):
    def filter_unmodified(self) -> models.QuerySet[Parse]:
        """Return the parses with their model's own settings and no filter."""
        return self.filter(changes={}, options={})


class Parse(ScopedModel):
    """One photo's parse. Only an upload's row exists before its `result` does.

    `result` is the content of `STEM.json` and `labels` that of `STEM.png`. The photo is `image`, or
    `upload` in storage; a batch does not store photos from outside the dataset. `options` is the
    `ParseOptions` already applied to an upload's result.
    """

    dataset_path = "model__dataset"

    class Origin(models.TextChoices):
        UPLOAD = "upload"
        BATCH = "batch"
        EVALUATION = "evaluation"

    model = models.ForeignKey(TrainedModel, models.CASCADE, related_name="parses")
    origin = models.CharField(max_length=10, choices=Origin)
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")
    name = models.TextField()
    sha256 = models.CharField(max_length=64, db_collation="C")
    image = models.ForeignKey(Image, models.CASCADE, null=True, related_name="parses")
    upload = models.CharField(max_length=200, blank=True)
    changes = models.JSONField(default=dict, help_text="The settings that override the model's.")
    options = models.JSONField(default=dict)
    result = models.JSONField(null=True)
    labels = models.BinaryField(default=bytes)
    exemplars = ArrayField(
        models.PositiveIntegerField(null=True), default=list, help_text="A row for each instance."
    )
    retrieved = ArrayField(
        models.CharField(max_length=64), default=list, help_text="Hashes of similar photos."
    )
    uncertainty = models.FloatField(null=True)
    explanation = models.BinaryField(default=bytes)
    created = models.DateTimeField(auto_now_add=True)

    objects: ClassVar[ParseManager] = ParseManager()

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["origin", "-id"])]
        constraints = [
            models.UniqueConstraint(
                fields=["model", "sha256", "image", "changes"],
                condition=models.Q(origin="batch"),
                nulls_distinct=False,
                name="one_batch_parse_a_photo",
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def status(self) -> str:
        if self.uncertainty is not None:
            return Job.Status.SUCCEEDED
        return self.job.status if self.job else Job.Status.CANCELLED


class ParseRendering(ScopedModel):
    """JPEG files that a worker rendered, for a photo too large to decode in the web process."""

    dataset_path = "parse__model__dataset"

    parse = models.OneToOneField(Parse, models.CASCADE, primary_key=True, related_name="+")
    preview = models.BinaryField()
    overlay = models.BinaryField()

    def __str__(self) -> str:
        return f"rendering of parse {self.pk}"


class BatchParse(ScopedModel):
    """A batch of photos to parse into one download. `inputs` holds `InputReference`s as lists.

    The remaining fields are those of `ParseOptions`.
    """

    dataset_path = "model__dataset"

    model = models.ForeignKey(TrainedModel, models.CASCADE, related_name="batches")
    job = models.OneToOneField(Job, models.CASCADE, related_name="+")
    inputs = models.JSONField()
    format = models.CharField(max_length=20, blank=True)
    min_score = models.FloatField(default=0)
    class_ids = ArrayField(models.PositiveIntegerField(), default=list)
    masks = models.CharField(max_length=10, default="amodal")
    sam = models.CharField(max_length=4, blank=True)
    polygons = models.BooleanField(default=False)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"batch {self.pk}"

    @property
    def options(self) -> ParseOptions:
        from parsing.parse_options import ParseOptions

        return ParseOptions(
            self.format, self.min_score, self.class_ids, self.masks, self.sam, self.polygons
        )


class PublishedEvaluationManager(ScopedManager["Evaluation"]):
    def get_queryset(self) -> models.QuerySet[Evaluation]:
        return super().get_queryset().filter(measures__isnull=False)


class Evaluation(ScopedModel):
    """A model evaluated on a snapshot of the test set. It is a draft until `measures` is set.

    `classes` are the dataset's classes at evaluation time. `class_map` is a list of
    (model class id, evaluation class id) pairs. `excluded_image_ids` are left out because the
    model it is compared with was trained on them.
    """

    dataset_path = "model__dataset"

    model = models.ForeignKey(TrainedModel, models.CASCADE, related_name="evaluations")
    snapshot = models.ForeignKey(Snapshot, models.RESTRICT, related_name="+")
    job = models.OneToOneField(Job, models.SET_NULL, null=True, related_name="+")
    changes = models.JSONField(help_text="The settings that differ from the model's.")
    classes = models.JSONField()
    class_map = models.JSONField()
    by_round = models.BooleanField(default=False)
    image_count = models.PositiveIntegerField()
    left_out = models.PositiveIntegerField(help_text="Test images that the model was trained on.")
    excluded_image_ids = ArrayField(models.BigIntegerField(), default=list)
    images_digest = models.CharField(max_length=64, help_text="Equal for equal test images.")
    measures = models.JSONField(null=True)
    tally = models.JSONField(null=True)
    folders = models.JSONField(default=dict, help_text="The measures by source folder.")
    rounds = models.JSONField(default=list, help_text="The measures after each round.")
    created = models.DateTimeField(auto_now_add=True)

    objects: ClassVar[PublishedEvaluationManager] = PublishedEvaluationManager()
    with_drafts = ScopedManager["Evaluation"]()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"evaluation {self.pk}"

    @property
    def config(self) -> Config:
        return self.model.config.override_for_inference(self.changes)

    @property
    def scene_classes(self) -> tuple[SceneClass, ...]:
        """`classes` with their current names."""
        mapping = ClassMapping.from_dataset(self.model.dataset)
        return rename_classes(deserialize_classes(self.classes), mapping)

    @cached_property
    def measure_selection(self) -> MeasureSelection:
        """The names of the measures to show first, to show next, and to omit."""
        from parsing.engine.metrics import Tally, select_measures

        return select_measures(Tally.from_json(self.tally or {}))

    @property
    def size_warning(self) -> str:
        """The reasons why the test set is too small to judge by, or "" if there are none."""
        tested_ids = set(self.cells.order_by().values_list("true", flat=True).distinct())
        id_map = dict(self.class_map)
        trained_ids = {id_map[row.class_id] for row in self.model.classes.all() if row.pixels}
        ignored_rows = self.model.dataset.classes.filter(ignored=True)
        untested_ids = trained_ids - tested_ids - {0, *(row.number for row in ignored_rows)}
        sentences = []
        if self.image_count < MIN_RELIABLE_IMAGE_COUNT:
            sentences.append(
                f"The test set is too small to judge by: {format_count(self.image_count, 'image')},"
                f" expected at least {MIN_RELIABLE_IMAGE_COUNT}."
            )
        if names := [item.name for item in self.scene_classes if item.id in untested_ids]:
            sentences.append(f"No test image has these classes: {format_truncated_list(names)}.")
        return " ".join(sentences)

    def remap_parse(self, parse: ParseResult) -> ParseResult:
        """Return `parse` with the model's classes mapped to this evaluation's."""
        return remap_classes(parse, dict(self.class_map), deserialize_classes(self.classes))


class EvaluatedImage(ScopedModel):
    """One test image's parse and `tally`, with the `measures` that lists sort by."""

    dataset_path = "evaluation__model__dataset"

    evaluation = models.ForeignKey(Evaluation, models.CASCADE, related_name="images")
    image = models.ForeignKey(Image, models.CASCADE, related_name="+")
    parse = models.OneToOneField(Parse, models.CASCADE, related_name="evaluated")
    folder = models.TextField(blank=True)
    tally = models.JSONField()
    measures = models.JSONField(default=dict)
    round_tallies = models.JSONField(default=list)
    per_pixel = models.FloatField(null=True)
    miou = models.FloatField(null=True)
    missed = models.PositiveIntegerField()
    false = models.PositiveIntegerField()
    wrong_orders = models.PositiveIntegerField()

    class Meta:
        ordering = ["per_pixel", "image_id"]
        constraints = [
            models.UniqueConstraint(fields=["evaluation", "image"], name="one_row_an_image")
        ]

    def __str__(self) -> str:
        return f"image {self.image_id} in evaluation {self.evaluation_id}"


class Confusion(ScopedModel):
    """One test image's pixel count in one cell of the confusion matrix."""

    dataset_path = "evaluation__model__dataset"

    evaluation = models.ForeignKey(Evaluation, models.CASCADE, related_name="cells", db_index=False)
    evaluated = models.ForeignKey(EvaluatedImage, models.CASCADE, related_name="cells")
    true = models.PositiveIntegerField()
    parsed = models.PositiveIntegerField()
    pixels = models.PositiveBigIntegerField()

    class Meta:
        ordering = ["-pixels", "id"]
        indexes = [models.Index(fields=["evaluation", "true", "parsed"])]

    def __str__(self) -> str:
        return f"{self.true} as {self.parsed}"


class Mistake(ScopedModel):
    """A false negative, a false positive or an occlusion order error.

    `position` is the ground-truth object's index in its scene, `instance` the predicted instance's
    id, and `bbox` (x, y, width, height). For an order error, `position`, `instance` and `class_id`
    describe the ground-truth occluder, and `behind` is the occluded object's class id.
    """

    dataset_path = "evaluation__model__dataset"

    class Kind(models.TextChoices):
        MISSED = "missed"
        FALSE = "false"
        ORDER = "order"

    evaluation = models.ForeignKey(
        Evaluation, models.CASCADE, related_name="mistakes", db_index=False
    )
    evaluated = models.ForeignKey(EvaluatedImage, models.CASCADE, related_name="mistakes")
    kind = models.CharField(max_length=6, choices=Kind)
    class_id = models.PositiveIntegerField()
    behind = models.PositiveIntegerField(null=True)
    position = models.PositiveIntegerField(null=True)
    instance = models.PositiveIntegerField(null=True)
    score = models.FloatField(null=True)
    area = models.PositiveBigIntegerField()
    bbox = ArrayField(models.PositiveIntegerField(), size=4)

    class Meta:
        ordering = ["-area", "id"]
        indexes = [models.Index(fields=["evaluation", "kind", "-area"])]

    def __str__(self) -> str:
        return f"{self.kind} in {self.evaluated_id}"

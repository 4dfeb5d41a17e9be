"""Database models. Writes go through `datasets.services`, queries through `datasets.selectors`.

Annotations are immutable and content-addressed. Importing a changed annotation points the image at
a new row, and curation changes only the label-to-class mapping, so a snapshot copies no annotation.
An image's versions are append-only, and reference every annotation that it has had.
"""

from typing import ClassVar

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import models

from datasets.masks.mask import Shape
from datasets.scene import Kind, SceneClass
from ftsite.accounts.roles import Role
from ftsite.jobs.models import DATASET_RESOURCE_PREFIX, Job
from ftsite.scope import ScopedManager, ScopedModel, get_scope

MAX_NAME_LENGTH = 100
MEMBER_ROLE_CHOICES = [(role.value, role.label) for role in (Role.VIEWER, Role.EDITOR)]


class Split(models.TextChoices):
    TRAIN = "train"
    VAL = "val"
    TEST = "test"
    UNUSED = "unused"
    PREDICTED = "predicted"
    UNANNOTATED = "unannotated"


# Only annotations in these splits are used for training, evaluation and class statistics.
GROUND_TRUTH_SPLITS = (Split.TRAIN, Split.VAL, Split.TEST)
# The splits of images whose annotation is not a prediction.
MOVABLE_SPLITS = (*GROUND_TRUTH_SPLITS, Split.UNUSED)


class VersionSource(models.TextChoices):
    IMPORT = "import"
    REVIEW = "review"
    API = "api", "API"
    ACCEPT = "accept", "Accepted prediction"
    RESTORE = "restore"
    UNDO = "undo"
    CVAT = "cvat", "CVAT"
    LABEL_STUDIO = "label-studio", "Label Studio"


class Dataset(ScopedModel):
    """A set of images and classes. Its first successful import creates the row, if absent."""

    dataset_path = "id"

    name = models.CharField(max_length=MAX_NAME_LENGTH, unique=True)
    background = models.BooleanField(
        "pixels outside every object are background",
        default=False,
        help_text="Background is learned and scored. Otherwise such pixels are unlabelled.",
    )
    background_proposed = models.BooleanField(default=True)
    background_decided = models.BooleanField(
        default=False, help_text="Set by the first annotations. Then only a user changes it."
    )
    background_drawn = models.BooleanField(default=False, help_text="Some shape paints it.")
    coverage = models.FloatField(default=0, help_text="The share of pixels that are annotated.")
    generated = models.BooleanField(default=False, help_text="Drawn by the scene generator.")
    restricted = models.BooleanField(
        default=False, help_text="Only its members and admins have access."
    )
    sources = ArrayField(models.TextField(), default=list, help_text="Paths imported from.")
    last_class_number = models.PositiveIntegerField(default=0)
    created = models.DateTimeField(auto_now_add=True)
    changed = models.DateTimeField(auto_now=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def resource(self) -> str:
        """The identifier that a job lists in `Job.uses` while it depends on this dataset."""
        return f"{DATASET_RESOURCE_PREFIX}{self.pk}"

    @property
    def is_editable(self) -> bool:
        """Whether the user of the current request may change this dataset."""
        return self.pk in get_scope().editable


class Membership(ScopedModel):
    """A user's role in one dataset."""

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=6, choices=MEMBER_ROLE_CHOICES)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["dataset", "user"], name="unique_dataset_member")
        ]

    def __str__(self) -> str:
        return f"user {self.user_id} in dataset {self.dataset_id}"


class ObjectClass(ScopedModel):
    """A class. `aliases` lists the labels that map to it, so edits also apply to later imports."""

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="classes")
    number = models.PositiveIntegerField("class id", help_text="Its value in label maps.")
    name = models.TextField()
    aliases = ArrayField(models.TextField())
    kind = models.CharField(max_length=5, choices=[(kind.value, kind.value) for kind in Kind])
    kind_proposed = models.BooleanField(default=True, help_text="The kind is a guess from shapes.")
    kind_chosen = models.BooleanField(default=False, help_text="A user set the kind.")
    ignored = models.BooleanField(default=False, help_text="Neither learned nor scored.")
    image_count = models.PositiveIntegerField("images", default=0)
    object_count = models.PositiveIntegerField("objects", default=0)

    class Meta:
        verbose_name = "class"
        verbose_name_plural = "classes"
        ordering = ["dataset_id", "number"]
        constraints = [
            models.UniqueConstraint(fields=["dataset", "number"], name="one_class_a_number"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def scene_class(self) -> SceneClass:
        return SceneClass(self.number, self.name, Kind(self.kind))


class Annotation(models.Model):
    """A scene, shared by images and snapshots. `covered` is the annotated area in pixels."""

    digest = models.CharField(primary_key=True, max_length=32, db_collation="C")
    width = models.PositiveIntegerField()
    height = models.PositiveIntegerField()
    ordered = models.BooleanField(help_text="False where the order was inferred.")
    label_counts = models.JSONField(help_text="Objects by label, without ignore regions.")
    object_count = models.PositiveIntegerField()
    covered = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return self.digest


class AnnotatedObject(models.Model):
    """A stored `SceneObject`. Depth 0 is the backmost object, and `label` is a class alias.

    `points` holds the concatenated polygon vertices as little-endian float64 (x, y) pairs, and
    `vertex_counts` the number of vertices in each polygon.
    """

    pk = models.CompositePrimaryKey("annotation", "depth")
    annotation = models.ForeignKey(Annotation, models.DO_NOTHING, db_index=False)
    depth = models.PositiveIntegerField()
    label = models.TextField()
    ignore = models.BooleanField()
    points = models.BinaryField()
    vertex_counts = ArrayField(models.PositiveIntegerField())
    rle = models.TextField(blank=True)
    score = models.FloatField(null=True)
    attributes = models.JSONField(null=True)
    is_box = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.label


class LiveImageManager(ScopedManager["Image"]):
    def get_queryset(self) -> models.QuerySet[Image]:
        return super().get_queryset().filter(deleted_at=None)


class Image(ScopedModel):
    """A photo in a dataset. `name` is its relative source path; `sha256` is its storage key.

    A deleted image keeps its row, which snapshots reference, and is visible only through
    `with_deleted`. It can be restored until garbage collection purges it, after `expires_at`.
    An image that an undone import had added has no `expires_at`.
    """

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="images")
    name = models.TextField()
    sha256 = models.CharField(max_length=64, db_index=True, db_collation="C")
    width = models.PositiveIntegerField()
    height = models.PositiveIntegerField()
    annotation = models.ForeignKey(Annotation, models.PROTECT, null=True, blank=True)
    split = models.CharField(max_length=12, choices=Split)
    stated_split = models.CharField(max_length=12, choices=Split, blank=True)
    split_chosen = models.BooleanField(default=False, help_text="A user set the split.")
    version = models.PositiveIntegerField(default=0, help_text="The current version, or 0.")
    perceptual_hash = models.BigIntegerField(null=True)
    deleted_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)

    objects: ClassVar[LiveImageManager] = LiveImageManager()
    with_deleted = ScopedManager["Image"]()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["dataset", "name"],
                condition=models.Q(deleted_at=None),
                name="unique_live_image_name",
            )
        ]
        indexes = [models.Index(fields=["dataset", "split", "id"])]

    def __str__(self) -> str:
        return self.name

    @property
    def shape(self) -> Shape:
        return self.height, self.width

    @property
    def is_predicted(self) -> bool:
        return self.split == Split.PREDICTED


class DeletedImage(Image):
    """A proxy through which the admin lists deleted images."""

    objects = ScopedManager()  # type: ignore[misc]

    class Meta:
        proxy = True


class ImportRecord(ScopedModel):
    """A published import, with the state that undoing it restores.

    `previous_kinds` maps the primary key of each class whose kind changed to its former
    [kind, kind_proposed].
    """

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="imports")
    job = models.OneToOneField(Job, models.SET_NULL, null=True, related_name="import_record")
    created_class_ids = ArrayField(models.BigIntegerField(), default=list)
    previous_kinds = models.JSONField(default=dict)
    undone_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = "import"

    def __str__(self) -> str:
        return f"import {self.job_id}"


class ImageChange(ScopedModel):
    """An image that an import added or modified. `version` and `split` are those that it left."""

    dataset_path = "import_record__dataset"

    import_record = models.ForeignKey(ImportRecord, models.CASCADE, related_name="image_changes")
    image = models.ForeignKey(Image, models.CASCADE, related_name="+")
    is_added = models.BooleanField()
    previous_split = models.CharField(max_length=12, choices=Split)
    previous_stated_split = models.CharField(max_length=12, choices=Split, blank=True)
    split = models.CharField(max_length=12, choices=Split)
    version = models.PositiveIntegerField()

    def __str__(self) -> str:
        return f"image {self.image_id}"


class AnnotationVersion(ScopedModel):
    """An entry of an image's history. `annotation` is null if the image became unannotated."""

    dataset_path = "image__dataset"

    image = models.ForeignKey(Image, models.CASCADE, related_name="versions", db_index=False)
    number = models.PositiveIntegerField()
    annotation = models.ForeignKey(Annotation, models.PROTECT, null=True, related_name="+")
    is_prediction = models.BooleanField(default=False)
    source = models.CharField(max_length=20, choices=VersionSource)
    description = models.TextField(blank=True, help_text="Such as the imported file's name.")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    import_record = models.ForeignKey(ImportRecord, models.CASCADE, null=True, related_name="+")
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-number"]
        constraints = [
            models.UniqueConstraint(fields=["image", "number"], name="unique_version_number")
        ]

    def __str__(self) -> str:
        return f"version {self.number}"


class ExportedPrediction(ScopedModel):
    """The fingerprint of a prediction that was exported. `digest` is a hash of the other fields.

    It is shared by all users if `dataset`, its origin, is null.
    """

    digest = models.CharField(primary_key=True, max_length=64, db_collation="C")
    dataset = models.ForeignKey(Dataset, models.SET_NULL, null=True, related_name="+")
    photo_sha256 = models.CharField(max_length=64, db_index=True, db_collation="C")
    fingerprint = models.TextField()

    def __str__(self) -> str:
        return self.digest


class Snapshot(ScopedModel):
    """An immutable record of a split. `vocabulary` is a serialized `ClassMapping`."""

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="snapshots")
    digest = models.CharField(max_length=64)
    split = models.CharField(max_length=12, choices=Split, blank=True, help_text="Blank for all.")
    size = models.PositiveIntegerField()
    vocabulary = models.JSONField()
    image_ids = ArrayField(models.BigIntegerField())
    annotation_ids = ArrayField(models.TextField())
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["dataset", "digest"], name="one_snapshot_a_digest")
        ]

    def __str__(self) -> str:
        return f"{self.split} {self.digest[:12]}"


class Import(models.Model):
    """An import in progress. `survey` holds the detected format, classes and skipped files."""

    job = models.OneToOneField(Job, models.CASCADE)
    survey = models.JSONField()

    def __str__(self) -> str:
        return self.job.title


class ImportBatch(models.Model):
    """A serialized `ReadBatch` in `work`. `report` is null until the batch has been read."""

    run = models.ForeignKey(Import, models.CASCADE, related_name="batches")
    number = models.PositiveIntegerField()
    work = models.BinaryField()
    report = models.JSONField(null=True)

    def __str__(self) -> str:
        return f"batch {self.number}"


class StagedImage(models.Model):
    """An image that has been read but not yet published to a dataset."""

    batch = models.ForeignKey(ImportBatch, models.CASCADE, related_name="images")
    name = models.TextField()
    sha256 = models.CharField(max_length=64, db_collation="C")
    width = models.PositiveIntegerField()
    height = models.PositiveIntegerField()
    annotation = models.ForeignKey(Annotation, models.PROTECT, null=True)
    stated_split = models.CharField(max_length=12, choices=Split, blank=True)
    prediction = models.BooleanField()
    perceptual_hash = models.BigIntegerField(null=True)
    is_empty = models.BooleanField(default=False, help_text="The annotation has no shapes.")
    is_reviewed = models.BooleanField(default=False, help_text="If empty, a negative example.")
    has_stated_order = models.BooleanField(default=False)
    is_label_map = models.BooleanField(default=False, help_text="Exported as a label map.")

    def __str__(self) -> str:
        return self.name


class Transfer(Job):
    """A proxy through which the admin lists import and export jobs."""

    class Meta:
        proxy = True
        verbose_name = "import or export"
        verbose_name_plural = "imports and exports"

"""Services that change an image's annotation. Each change appends an `AnnotationVersion`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from django.db.models import QuerySet

from datasets import selectors
from datasets.class_creation import create_classes, create_missing_classes
from datasets.formats.class_names import IGNORE, normalize_name
from datasets.formats.limits import MAX_OBJECTS, check_limit
from datasets.locks import Lock, acquire_shared_transaction_lock
from datasets.models import (
    MOVABLE_SPLITS,
    AnnotationVersion,
    Dataset,
    Image,
    ImportRecord,
    Split,
    VersionSource,
)
from datasets.scene import Kind, Scene
from datasets.services import edit_dataset, get_dataset_ids, save_images
from datasets.split_assignment import assign_splits
from datasets.storage.annotations import compute_scene_extents, save_scenes, serialize_scene
from ftsite.errors import UserError


class StaleVersion(UserError):
    """The annotation has changed since the version that an edit was based on."""

    def __init__(self, image: Image, base_version: int) -> None:
        super().__init__(
            f"The annotation of {image} has changed: the edit is based on version {base_version}, "
            f"but the current version is {image.version}. Nothing was saved."
        )
        self.current_version = image.versions.first()


@dataclass
class VersionWriter:
    """Collects changes to images of a locked dataset, and saves them in bulk."""

    dataset: Dataset
    source: VersionSource
    description: str = ""
    user: Any = None
    import_record: ImportRecord | None = None
    versions: list[AnnotationVersion] = field(default_factory=list, init=False)
    modified_images: list[Image] = field(default_factory=list, init=False)
    pending_images: list[Image] = field(default_factory=list, init=False)
    """The images that need a split assigned."""

    def set_annotation(
        self, image: Image, annotation_id: str | None, is_prediction: bool = False
    ) -> None:
        """Append a version to `image`, which may be unsaved."""
        image.annotation_id = annotation_id
        image.version += 1
        if annotation_id is None or is_prediction:
            image.split = Split.PREDICTED if annotation_id else Split.UNANNOTATED
            image.split_chosen = False
        elif image.split not in MOVABLE_SPLITS:
            self.pending_images.append(image)
        self.modified_images.append(image)
        self.versions.append(
            AnnotationVersion(
                image=image,
                number=image.version,
                annotation_id=annotation_id,
                is_prediction=is_prediction,
                source=self.source,
                description=self.description,
                user=self.user,
                import_record=self.import_record,
            )
        )

    def save_changes(self, has_exact_splits: bool = False) -> list[Image]:
        """Assign splits and save. Return the other images that moved to their stated split."""
        reassigned_images = []
        if self.pending_images:
            modified_by_id = {image.pk: image for image in self.modified_images}
            pending_ids = {image.pk for image in self.pending_images}
            other_images = [
                modified_by_id.get(image.pk, image)
                for image in self.dataset.images.filter(annotation__isnull=False)
                if image.pk not in pending_ids
            ]
            classes_by_annotation = selectors.get_classes_by_annotation(
                self.dataset,
                (image.annotation_id for image in (*self.pending_images, *other_images)),
            )
            reassigned_images = assign_splits(
                self.pending_images, other_images, classes_by_annotation, has_exact_splits
            )
        save_images([*self.modified_images, *reassigned_images])
        AnnotationVersion.objects.bulk_create(self.versions, batch_size=1000)
        return reassigned_images


def save_annotation(
    image: Image,
    scene: Scene,
    *,
    base_version: int,
    source: VersionSource,
    user: Any = None,
    description: str = "",
    new_class_kinds: Mapping[str, Kind] | None = None,
) -> AnnotationVersion:
    """Make `scene` the ground truth of `image`, creating a class for each unknown label.

    Raises:
        StaleVersion: `base_version` is not the image's current version.
    """
    check_scene(scene, image)
    covered_area = compute_scene_extents(scene).covered_area
    with edit_dataset(image.dataset_id) as dataset:
        image = _reload_image(image, base_version)
        labels = [scene_object.label for scene_object in scene.objects if not scene_object.ignore]
        create_classes(dataset, labels, new_class_kinds)
        serialized_scene = serialize_scene(_canonicalize_scene(scene, dataset), covered_area)
        acquire_shared_transaction_lock(Lock.CONTENT)
        save_scenes([serialized_scene])
        writer = VersionWriter(dataset, source, description, user)
        writer.set_annotation(image, serialized_scene.annotation.digest)
        writer.save_changes()
    return writer.versions[0]


def restore_version(
    image: Image, number: int, *, user: Any = None, base_version: int | None = None
) -> AnnotationVersion:
    """Append a copy of version `number`, and return it. `base_version` is checked unless None."""
    with edit_dataset(image.dataset_id) as dataset:
        image = _reload_image(image, base_version)
        if not (version := image.versions.filter(number=number).first()):
            raise UserError(f"Image {image} has no version {number}.")
        create_missing_classes(dataset, [version.annotation_id])
        writer = VersionWriter(dataset, VersionSource.RESTORE, f"version {number}", user)
        writer.set_annotation(image, version.annotation_id, version.is_prediction)
        writer.save_changes()
    return writer.versions[0]


def accept_predictions(images: QuerySet[Image], user: Any = None) -> int:
    """Accept the predicted annotations among `images` as ground truth and return their count."""
    accepted_count = 0
    for dataset_id in get_dataset_ids(images):
        with edit_dataset(dataset_id) as dataset:
            writer = VersionWriter(dataset, VersionSource.ACCEPT, user=user)
            for image in images.filter(dataset=dataset, split=Split.PREDICTED):
                writer.set_annotation(image, image.annotation_id)
            writer.save_changes()
            accepted_count += len(writer.versions)
    return accepted_count


def check_scene(scene: Scene, image: Image) -> None:
    """Raise `UserError` unless `scene` can be stored as an annotation of `image`."""
    if scene.shape != image.shape:
        raise UserError(
            f"The annotation is {scene.width}×{scene.height} pixels, expected the size of "
            f"{image}, {image.width}×{image.height}."
        )
    check_limit(len(scene.objects), MAX_OBJECTS, "object count")
    for index, scene_object in enumerate(scene.objects):
        if not normalize_name(scene_object.label):
            raise UserError(f"Object {index} of {image} has an empty label.")


def _reload_image(image: Image, base_version: int | None) -> Image:
    if not (current_image := Image.objects.filter(pk=image.pk).first()):
        raise UserError(f"Image {image} has been deleted.")
    if base_version not in (None, current_image.version):
        raise StaleVersion(current_image, base_version or 0)
    return current_image


def _canonicalize_scene(scene: Scene, dataset: Dataset) -> Scene:
    """Drop the scores, and use each class's first alias so that a rename keeps the digest."""
    first_aliases = {
        alias: row.aliases[0] for row in dataset.classes.all() for alias in row.aliases
    }
    objects = []
    for scene_object in scene.objects:
        alias = normalize_name(scene_object.label)
        label, ignore = first_aliases.get(alias, alias), scene_object.ignore or alias == IGNORE
        objects.append(replace(scene_object, label=label, ignore=ignore, score=None))
    return replace(scene, objects=objects)

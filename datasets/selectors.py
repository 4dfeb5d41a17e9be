"""Queries on the current state of datasets. `datasets.snapshots` provides immutable views."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import batched

from django.db.models import Count, QuerySet, Sum

from datasets.class_mapping import ClassMapping
from datasets.models import (
    GROUND_TRUTH_SPLITS,
    Annotation,
    AnnotationVersion,
    Dataset,
    Image,
    ObjectClass,
    Snapshot,
    Split,
    VersionSource,
)
from datasets.scene import BACKGROUND, Scene, SceneClass
from datasets.storage.annotations import load_scenes
from datasets.text_formatting import format_count, format_truncated_list
from ftsite.errors import UserError
from ftsite.jobs.models import Job

SCENES_PER_QUERY = 64
MIN_HELD_OUT_IMAGES = 10


def get_dataset(name_or_id: str | int) -> Dataset:
    """Return the dataset with this name or, if no name matches, with this id."""
    identifier = str(name_or_id)
    dataset = Dataset.objects.filter(name=identifier).first()
    if dataset is None and identifier.isdecimal():
        dataset = Dataset.objects.filter(pk=int(identifier)).first()
    if dataset is None:
        names = ", ".join(Dataset.objects.values_list("name", flat=True))
        message = f"There is no dataset named {identifier!r}."
        if names:
            raise UserError(f"{message} The datasets are: {names}.")
        raise UserError(
            f"{message} Create one with import_dataset.",
            api_message=f"{message} Create one with POST /api/v1/imports/.",
        )
    return dataset


def lock_dataset(dataset_id: int) -> Dataset:
    """Return the dataset, locked against updates and deletion until the transaction ends."""
    if dataset := Dataset.objects.select_for_update(no_key=True).filter(pk=dataset_id).first():
        return dataset
    raise UserError(f"Dataset {dataset_id} has been deleted.")


def get_split_counts(dataset: Dataset) -> dict[str, int]:
    """Return the image count of every split, including empty splits."""
    counts = dataset.images.order_by().values_list("split").annotate(Count("id"))
    return dict.fromkeys(Split.values, 0) | dict(counts)


def get_object_classes(dataset: Dataset) -> QuerySet[ObjectClass]:
    return dataset.classes.exclude(name=BACKGROUND)


def count_objects(dataset: Dataset) -> int:
    return get_object_classes(dataset).aggregate(total=Sum("object_count", default=0))["total"]


def get_scene_classes(dataset: Dataset) -> tuple[SceneClass, ...]:
    """Return the training classes, starting with the background class if there is one."""
    return ClassMapping.from_dataset(dataset).classes


def load_scene(image: Image) -> Scene | None:
    """Return the image's scene with current class names, or None if it is unannotated."""
    return next((scene for _, scene in iterate_scenes(image.dataset, [image])), None)


def load_editable_scene(image: Image, version: AnnotationVersion | None = None) -> Scene | None:
    """Return the scene of `version` (default: the current one) with current class names.

    Unlike in `load_scene`, objects of ignored classes are not turned into ignore regions.
    """
    if (annotation_id := (version or image).annotation_id) is None:
        return None
    scene = load_scenes([annotation_id])[annotation_id]
    return ClassMapping.from_dataset(image.dataset).rename_objects(scene)


def get_versions(image: Image) -> QuerySet[AnnotationVersion]:
    """Return the image's versions, newest first."""
    return image.versions.select_related("annotation", "user", "import_record")


def get_effective_versions() -> QuerySet[AnnotationVersion]:
    """Return the versions of all images, except those of undone imports and of their undoing.

    An image always has the content of its latest such version.
    """
    versions = AnnotationVersion.objects.filter(import_record__undone_at=None)
    return versions.exclude(source=VersionSource.UNDO)


def load_version_scene(version: AnnotationVersion) -> Scene | None:
    """Return the version's scene with current class names, or None if it has no annotation.

    An object whose class was removed by undoing an import is returned as an ignore region.
    """
    if version.annotation_id is None:
        return None
    class_mapping = ClassMapping.from_dataset(version.image.dataset)
    scene = class_mapping.map_scene(load_scenes([version.annotation_id])[version.annotation_id])
    known_names = {BACKGROUND, *class_mapping.ids_by_name}
    objects = [
        scene_object if scene_object.label in known_names else replace(scene_object, ignore=True)
        for scene_object in scene.objects
    ]
    return replace(scene, objects=objects)


def get_classes_by_annotation(
    dataset: Dataset, annotation_ids: Iterable[str | None]
) -> dict[str, frozenset[str]]:
    """Return the names of the classes that each annotation has objects of, if they are learned."""
    mapping = ClassMapping.from_dataset(dataset)
    excluded_names = mapping.ignored_names | {BACKGROUND}
    rows = Annotation.objects.filter(pk__in=set(annotation_ids)).values_list("pk", "label_counts")
    return {
        annotation_id: frozenset(map(mapping.get_class_name, labels)) - excluded_names
        for annotation_id, labels in rows.iterator()
    }


def describe_held_out_split(dataset: Dataset) -> str | None:
    """Return a caveat if the held-out split is too small to judge a model by or lacks classes."""
    images = dataset.images.values_list("annotation_id", flat=True)
    annotation_ids = list(images.filter(split=Split.TEST) or images.filter(split=Split.VAL))
    held_out_names = frozenset().union(*get_classes_by_annotation(dataset, annotation_ids).values())
    classes = get_object_classes(dataset).filter(ignored=False, object_count__gt=0)
    missing_names = [row.name for row in classes if row.name not in held_out_names]
    sentences = []
    if len(annotation_ids) < MIN_HELD_OUT_IMAGES:
        sentences.append(
            f"With {format_count(len(annotation_ids), 'image')}, the held-out split is too small "
            f"to judge a model by; it needs at least {MIN_HELD_OUT_IMAGES}."
        )
    if annotation_ids and missing_names:
        sentences.append(
            f"No held-out image has {format_truncated_list(missing_names)}, so evaluations cannot "
            f"score {len(missing_names):,} of {format_count(len(classes), 'class', 'es')}."
        )
    return " ".join(sentences) or None


def iterate_scenes(dataset: Dataset, images: Iterable[Image]) -> Iterator[tuple[Image, Scene]]:
    """Yield (image, scene) for each annotated image, in the order of `images`."""
    class_mapping = ClassMapping.from_dataset(dataset)
    annotated_images = ((image, image.annotation_id) for image in images if image.annotation_id)
    for batch in batched(annotated_images, SCENES_PER_QUERY, strict=False):
        scenes = load_scenes([annotation_id for _, annotation_id in batch])
        for image, annotation_id in batch:
            yield image, class_mapping.map_scene(scenes[annotation_id])


def get_images_with_class(object_class: ObjectClass) -> QuerySet[Image]:
    """Return the images that `object_class.image_count` counts."""
    return Image.objects.filter(
        dataset=object_class.dataset_id,
        split__in=GROUND_TRUTH_SPLITS,
        annotation__label_counts__has_any_keys=object_class.aliases,
    )


def get_active_jobs(dataset: Dataset) -> QuerySet[Job]:
    return Job.objects.filter_active().filter_by_resource(dataset.resource)


def count_related_rows(dataset: Dataset) -> dict[str, int]:
    """Return the number of rows that belong to `dataset` in all apps, by model display name."""
    counts = {"annotated objects": count_objects(dataset)}
    for relation in Dataset._meta.related_objects:
        if (model := relation.related_model) is not Snapshot:
            rows = model._default_manager.filter(**{relation.field.name: dataset})
            counts[str(model._meta.verbose_name_plural)] = rows.count()
    return counts

"""Read-only queries that only the dashboard uses."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import Count, Exists, OuterRef, Q, QuerySet

from datasets.class_mapping import ClassMapping
from datasets.models import Dataset, Image, Split
from datasets.scene import BACKGROUND, Scene, SceneClass
from datasets.selectors import get_images_with_class, iterate_scenes
from datasets.storage.annotations import load_scenes
from ftsite.jobs.models import Job, JobQuerySet
from parsing.class_resolution import resolve_classes
from parsing.dashboard.measures import (
    find_better_evaluation,
    find_model_evaluation,
    get_column_measures,
)
from parsing.dashboard.thumbnails import scale_shape
from parsing.engine.metrics import Details
from parsing.engine.statistics import compute_overlap_score, find_intersecting_box_pairs
from parsing.models import Evaluation, Mistake, Parse, TrainedModel

COVER_IMAGE_COUNT = 6
HEADLINE_MEASURE_COUNT = 3
MAX_SEARCHED_IMAGES = 32
SEARCH_GRID_SIZE = 128


def get_model_summaries() -> QuerySet[TrainedModel]:
    """Return all models, with the large column deferred."""
    return TrainedModel.objects.defer("earlier_photos")


def get_evaluation_details() -> QuerySet[Evaluation]:
    """Return all evaluations, joined with their model summaries and datasets."""
    return Evaluation.objects.select_related("model__dataset").defer("model__earlier_photos")


def get_evaluation_summaries() -> QuerySet[Evaluation]:
    """Return `get_evaluation_details()` with the large columns deferred."""
    return get_evaluation_details().defer("tally", "folders", "classes", "class_map")


def get_parse_summaries() -> QuerySet[Parse]:
    """Return all parses, with the large columns deferred."""
    return Parse.objects.defer("result", "labels", "explanation", "retrieved", "exemplars")


def get_job_summaries() -> JobQuerySet:
    """Return all jobs with their owners, with the large column deferred."""
    return Job.objects.select_related("owner").defer("params")


def list_recent_jobs(ended_count: int, dataset: Dataset | None = None) -> list[Job]:
    """Return the active long-running jobs, then the latest `ended_count` that have ended."""
    jobs = get_job_summaries().filter_long_running()
    jobs = jobs.filter_by_resource(dataset.resource) if dataset else jobs
    return [*jobs.filter_active().order_by("id"), *jobs.exclude(ended_at=None)[:ended_count]]


@dataclass(frozen=True)
class DatasetOverview:
    """The content of a dataset's card on the home page. `evaluations` is ordered newest first."""

    dataset: Dataset
    cover_image_ids: list[int]
    image_count: int
    class_count: int
    has_annotations: bool
    has_training_images: bool
    active_model: TrainedModel | None
    evaluations: list[Evaluation]

    @cached_property
    def active_evaluation(self) -> Evaluation | None:
        model = self.active_model
        return find_model_evaluation(model.pk, self.evaluations) if model else None

    @cached_property
    def better_evaluation(self) -> Evaluation | None:
        baseline = self.active_evaluation
        return find_better_evaluation(baseline, self.evaluations) if baseline else None

    @property
    def headline_measures(self) -> list[str]:
        evaluation = self.active_evaluation
        return get_column_measures(evaluation)[:HEADLINE_MEASURE_COUNT] if evaluation else []


def list_dataset_overviews() -> list[DatasetOverview]:
    image_ids = Image.objects.filter(dataset=OuterRef("pk")).order_by("sha256").values("pk")
    datasets = Dataset.objects.annotate(
        cover_image_ids=ArraySubquery(image_ids[:COVER_IMAGE_COUNT]),
        has_annotations=Exists(image_ids.exclude(annotation=None)),
        has_training_images=Exists(image_ids.filter(split=Split.TRAIN)),
        class_count=Count("classes", filter=~Q(classes__name=BACKGROUND)),
    )
    image_counts = dict(Image.objects.order_by().values_list("dataset").annotate(Count("pk")))
    active_models = {model.dataset_id: model for model in get_model_summaries().filter(active=True)}
    evaluations_by_dataset = defaultdict(list)
    for evaluation in get_evaluation_summaries():
        evaluations_by_dataset[evaluation.model.dataset_id].append(evaluation)
    return [
        DatasetOverview(
            dataset,
            dataset.cover_image_ids,
            image_counts.get(dataset.pk, 0),
            dataset.class_count,
            dataset.has_annotations,
            dataset.has_training_images,
            active_models.get(dataset.pk),
            evaluations_by_dataset[dataset.pk],
        )
        for dataset in datasets.order_by("name")
    ]


def count_training_pixels(model: TrainedModel) -> Counter[int]:
    """Return the model's training pixel counts by current class id, summing merged classes."""
    rows = list(model.classes.defer("prior"))
    mapping = ClassMapping.from_dataset(model.dataset)
    id_map = resolve_classes([row.scene_class for row in rows], mapping).id_map
    pixel_counts: Counter[int] = Counter()
    for row in rows:
        pixel_counts[id_map[row.class_id]] += row.pixels
    return pixel_counts


def find_active_model_parse(image: Image) -> Parse | None:
    """Return the active model's newest parse of `image` that has no config overrides."""
    parses = Parse.objects.filter_unmodified().filter(
        model__dataset=image.dataset_id, model__active=True
    )
    return parses.filter(sha256=image.sha256, uncertainty__isnull=False).first()


def load_ground_truth(
    image: Image, included_class_id: int | None = None
) -> tuple[Scene | None, Sequence[SceneClass]]:
    """Return `image`'s scene under the current class mapping, and the mapping's classes.

    The scene is None for an unannotated image. `included_class_id` is included even if ignored.
    """
    class_mapping, digest = ClassMapping.from_dataset(image.dataset), image.annotation_id
    included_names = {row.name for row in class_mapping.all_classes if row.id == included_class_id}
    class_mapping = replace(
        class_mapping, ignored_names=class_mapping.ignored_names - included_names
    )
    scene = class_mapping.make_ground_truth(load_scenes([digest])[digest]) if digest else None
    return scene, class_mapping.classes


def find_occluded_index(mistake: Mistake, details: dict[str, Any]) -> int:
    """Return the scene index of the back object of the order error `mistake`.

    `details` is the serialized `Details` of its image.
    """
    return next(
        order_error.back
        for order_error in Details.from_json(details).wrong_orders
        if (order_error.front, list(order_error.bbox)) == (mistake.position, mistake.bbox)
    )


@dataclass(frozen=True)
class OverlapExample:
    """Two objects of `image`, by their indices in its ground truth, and their overlap score."""

    image: Image
    back_index: int
    front_index: int
    score: float


def find_overlap_examples(
    dataset: Dataset, first_class: SceneClass, second_class: SceneClass
) -> defaultdict[tuple[int, int], list[OverlapExample]]:
    """Return each image's largest overlap, keyed by (back class id, front class id).

    Only the first `MAX_SEARCHED_IMAGES` images that contain both classes are searched.
    """
    object_classes = dataset.classes.filter(number__in=[first_class.id, second_class.id])
    class_ids = {object_class.name: object_class.number for object_class in object_classes}
    images = dataset.images.all()
    for object_class in object_classes:
        images &= get_images_with_class(object_class)
    # The viewer and the crops index the ground truth, whose object 0 may be an ignore region.
    first_index = int(ClassMapping.from_dataset(dataset).needs_ignore_region)
    examples = defaultdict(list)
    for image, scene in iterate_scenes(dataset, images[:MAX_SEARCHED_IMAGES]):
        objects = [
            (index, scene_object)
            for index, scene_object in enumerate(scene.objects, first_index)
            if scene_object.label in class_ids and not scene_object.ignore
        ]
        grid_shape = scale_shape(scene.shape, SEARCH_GRID_SIZE)
        masks = [scene.compute_mask(scene_object, grid_shape) for _, scene_object in objects]
        pairs_by_intersection = sorted(
            find_intersecting_box_pairs(masks),
            key=lambda pair: masks[pair[0]].compute_intersection_area(masks[pair[1]]),
        )
        largest_overlaps = {}
        for back, front in pairs_by_intersection:
            (back_index, back_object), (front_index, front_object) = objects[back], objects[front]
            if score := compute_overlap_score(masks[back], masks[front]):
                class_pair = class_ids[back_object.label], class_ids[front_object.label]
                largest_overlaps[class_pair] = OverlapExample(image, back_index, front_index, score)
        for class_pair, example in largest_overlaps.items():
            examples[class_pair].append(example)
    return examples

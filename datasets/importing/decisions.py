"""The rules that decide whether an imported annotation becomes an image's current one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import batched
from operator import attrgetter

from datasets import selectors
from datasets.class_mapping import ClassMapping
from datasets.importing import scene_comparison
from datasets.importing.request import ImportOptions
from datasets.models import MOVABLE_SPLITS, AnnotationVersion, Dataset, Image, Split, StagedImage
from datasets.scene import Scene
from datasets.storage.annotations import load_scenes


class Outcome(Enum):
    APPLIED = auto()
    UNCHANGED = auto()
    UNANNOTATED = auto()
    SUPERSEDED = auto()  # It equals an earlier version.
    PREDICTION = auto()  # It is a prediction, and the image has ground truth.
    UNREVIEWED = auto()  # It is empty, and nothing says that the photo was looked at.
    EMPTY = auto()  # It is empty, and the image has objects.
    DELETED = auto()  # A user deleted the image.


@dataclass(slots=True)
class Decision:
    """The outcome for `staged`. `image` is its match in the dataset, or None if it is new.

    `scene`, if set, is stored instead of the staged annotation. It has the same shapes.
    """

    staged: StagedImage
    image: Image | None
    outcome: Outcome
    scene: Scene | None = None

    @property
    def replaces_ground_truth(self) -> bool:
        is_applied = self.outcome is Outcome.APPLIED
        return is_applied and self.image is not None and self.image.split in MOVABLE_SPLITS


def match_images(
    staged_images: Sequence[StagedImage], dataset: Dataset
) -> list[tuple[StagedImage, Image | None]]:
    """Pair each staged image with an image of the same content hash, or with None.

    Among duplicates, an equal name is preferred, then an equal annotation, then one not deleted.
    """
    images = sorted(
        Image.with_deleted.filter(dataset=dataset), key=lambda image: bool(image.deleted_at)
    )
    matches: dict[int, Image] = {}
    for get_key in (
        attrgetter("sha256", "name"),
        attrgetter("sha256", "annotation_id"),
        attrgetter("sha256"),
    ):
        matched_ids = {image.pk for image in matches.values()}
        unmatched_by_key = defaultdict(list)
        for image in reversed(images):
            if image.pk not in matched_ids:
                unmatched_by_key[get_key(image)].append(image)
        for index, staged in enumerate(staged_images):
            if index not in matches and unmatched_by_key.get(get_key(staged)):
                matches[index] = unmatched_by_key[get_key(staged)].pop()
    return [(staged, matches.get(index)) for index, staged in enumerate(staged_images)]


def decide_outcomes(
    dataset: Dataset, pairs: Sequence[tuple[StagedImage, Image | None]], options: ImportOptions
) -> list[Decision]:
    """Return a decision for each pair. Scenes are loaded only where the digests differ."""
    decisions = [
        Decision(staged, image, _decide_by_digest(staged, image, options))
        for staged, image in pairs
    ]
    replacements = [
        (decision, decision.image)
        for decision in decisions
        if decision.outcome is Outcome.APPLIED and decision.image and decision.image.version
    ]
    class_mapping = ClassMapping.from_dataset(dataset)
    for batch in batched(replacements, selectors.SCENES_PER_QUERY, strict=False):
        versions = selectors.get_effective_versions().filter(
            image__in=[image for _, image in batch], annotation__isnull=False
        )
        versions_by_image = defaultdict(list)
        for version in versions:
            versions_by_image[version.image_id].append(version)
        rows = [*versions, *(row for decision, image in batch for row in (decision.staged, image))]
        scenes = load_scenes([row.annotation_id for row in rows if row.annotation_id])
        scenes = {digest: class_mapping.rename_objects(scene) for digest, scene in scenes.items()}
        for decision, image in batch:
            _decide_by_content(decision, image, versions_by_image[image.pk], scenes, options)
    return decisions


def _decide_by_digest(staged: StagedImage, image: Image | None, options: ImportOptions) -> Outcome:
    """Return the outcome, where `APPLIED` is provisional if the image has a history."""
    if image and image.expires_at and not options.overwrite:
        return Outcome.DELETED
    if staged.annotation_id is None:
        return Outcome.UNANNOTATED
    if image and staged.annotation_id == image.annotation_id:
        return _decide_equal_annotation(image, options)
    if staged.is_empty and not (staged.is_reviewed or staged.prediction):
        return Outcome.UNREVIEWED
    return Outcome.APPLIED


def _decide_equal_annotation(image: Image, options: ImportOptions) -> Outcome:
    is_accepted = options.accept_predictions and image.split == Split.PREDICTED
    return Outcome.APPLIED if is_accepted else Outcome.UNCHANGED


def _decide_by_content(
    decision: Decision,
    image: Image,
    versions: Sequence[AnnotationVersion],
    scenes: dict[str, Scene],
    options: ImportOptions,
) -> None:
    """Update a provisional `decision` by comparing its scene with those of `versions`."""
    staged = decision.staged
    scene = scenes[staged.annotation_id or ""]
    current_scene = scenes.get(image.annotation_id or "")
    comparison = _compare_scenes(staged, scene, current_scene, options) if current_scene else None
    # If only attributes or the order differ from the current scene, they identify a version too.
    has_current_shapes = comparison is not None

    def is_superseded_by(version: AnnotationVersion) -> bool:
        if version.annotation_id == image.annotation_id:
            return False
        other = _compare_scenes(staged, scene, scenes[version.annotation_id or ""], options)
        return (
            other is not None
            and not other.changes_order
            and not (has_current_shapes and other.changes_attributes)
        )

    has_ground_truth = image.split in MOVABLE_SPLITS
    if comparison and not (comparison.changes_order or comparison.changes_attributes):
        decision.outcome = _decide_equal_annotation(image, options)
    elif has_ground_truth and staged.prediction:
        decision.outcome = Outcome.PREDICTION
    elif has_ground_truth and staged.is_empty and not options.overwrite:
        decision.outcome = Outcome.EMPTY
    elif not options.overwrite and any(map(is_superseded_by, versions)):
        decision.outcome = Outcome.SUPERSEDED
    elif comparison and current_scene and not comparison.changes_order:
        objects = [item for _, item in sorted(zip(comparison.matches, scene.objects, strict=True))]
        decision.scene = replace(current_scene, objects=objects)
    elif comparison and staged.has_stated_order and not scene.ordered:
        # The file is an export of an inferred order, which a user has since corrected.
        decision.scene = replace(scene, ordered=True)


@dataclass(frozen=True)
class _Comparison:
    """The differences between two scenes with the same shapes. See `match_objects`."""

    matches: Sequence[int] = ()
    changes_order: bool = False
    changes_attributes: bool = False


def _compare_scenes(
    staged: StagedImage, scene: Scene, reference: Scene, options: ImportOptions
) -> _Comparison | None:
    """Return how the imported `scene` differs from `reference`, or None if their shapes differ."""
    if staged.is_label_map:
        return _Comparison() if scene_comparison.have_same_label_map(scene, reference) else None
    if (matches := scene_comparison.match_objects(scene, reference)) is None:
        return None
    # An order that was inferred for lack of a stated one must not replace an existing order.
    is_requested = options.order != "auto"
    changes_order = (is_requested and scene.ordered != reference.ordered) or (
        (is_requested or staged.has_stated_order)
        and scene_comparison.changes_occlusion(scene, matches)
    )
    changes_attributes = scene_comparison.changes_attributes(scene, reference, matches)
    return _Comparison(matches, changes_order, changes_attributes)

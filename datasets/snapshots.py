"""Immutable snapshots of a split, which isolate jobs, models and evaluations from later edits."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property, lru_cache

from django.db import transaction

from datasets import selectors
from datasets.class_mapping import ClassMapping
from datasets.masks.mask import Shape
from datasets.models import Annotation, Dataset, Image, Snapshot, Split
from datasets.photo import Photo
from datasets.scene import Scene, SceneClass
from datasets.storage import photo_files
from datasets.storage.annotations import load_scenes
from ftsite.errors import UserError


@transaction.atomic
def create_snapshot(dataset: Dataset, split: str = "") -> Snapshot:
    """Return a snapshot of `split`, or of all annotated images if `split` is empty.

    An existing snapshot with identical content is reused. If the test split is requested and is
    empty, the validation split is used.
    """
    dataset = selectors.lock_dataset(dataset.pk)
    if split == Split.TEST and not dataset.images.filter(split=split).exists():
        split = Split.VAL
    images = dataset.images.filter(split=split) if split else dataset.images.all()
    images = images.filter(annotation__isnull=False)
    id_pairs = list(images.order_by("id").values_list("id", "annotation_id"))
    mapping_json = ClassMapping.from_dataset(dataset).to_json()
    hash_input = json.dumps([split, mapping_json, id_pairs], sort_keys=True)
    snapshot, _ = dataset.snapshots.defer("image_ids", "annotation_ids").get_or_create(
        dataset=dataset,
        digest=hashlib.sha256(hash_input.encode()).hexdigest(),
        defaults={
            "split": split,
            "size": len(id_pairs),
            "vocabulary": mapping_json,
            "image_ids": [image_id for image_id, _ in id_pairs],
            "annotation_ids": [annotation_id for _, annotation_id in id_pairs],
        },
    )
    return snapshot


@dataclass(frozen=True, slots=True, eq=False)
class SnapshotImage:
    """An image of a snapshot. `annotation_hash` identifies the result of `load_scene`."""

    snapshot: LoadedSnapshot
    image_id: int
    name: str
    photo_hash: str
    annotation_hash: str
    shape: Shape
    labels: tuple[str, ...]

    def compute_annotation_hash(self, class_mapping: ClassMapping) -> str | None:
        """Return `annotation_hash` under the class names of another snapshot's `class_mapping`.

        Return None if that mapping gives this image a ground truth that differs in more than names.
        """
        own_state, other_state = (
            (mapping.get_class_states(self.labels), mapping.needs_ignore_region)
            for mapping in (self.snapshot.class_mapping, class_mapping)
        )
        if own_state != other_state:
            return None
        annotation_id = self.snapshot.annotation_ids[self.image_id]
        return class_mapping.compute_ground_truth_digest(annotation_id, self.labels)

    def load_photo(self) -> Photo:
        return photo_files.load_photo(self.photo_hash)

    def load_scene(self) -> Scene:
        return self.snapshot.load_scene(self.image_id)


@dataclass(frozen=True, eq=False)
class LoadedSnapshot:
    """A snapshot in memory. `annotation_ids` is keyed by image id; content is loaded on demand."""

    dataset_id: int
    class_mapping: ClassMapping
    annotation_ids: dict[int, str]

    @property
    def classes(self) -> tuple[SceneClass, ...]:
        return self.class_mapping.classes

    def load_scene(self, image_id: int) -> Scene:
        """Return the ground-truth scene of the image."""
        annotation_id = self.annotation_ids[image_id]
        return self.class_mapping.make_ground_truth(load_scenes([annotation_id])[annotation_id])

    @cached_property
    def images(self) -> list[SnapshotImage]:
        """The images in import order, so that images added later come last."""
        annotations = Annotation.objects.filter(pk__in=set(self.annotation_ids.values()))
        labels_by_annotation = {
            annotation_id: tuple(labels)
            for annotation_id, labels in annotations.values_list("pk", "label_counts").iterator()
        }
        dataset_images = Image.with_deleted.filter(dataset=self.dataset_id)
        rows = dataset_images.values_list("id", "name", "sha256", "height", "width")
        images_by_id = {}
        for image_id, name, sha256, height, width in rows.iterator():
            if annotation_id := self.annotation_ids.get(image_id):
                labels = labels_by_annotation[annotation_id]
                digest = self.class_mapping.compute_ground_truth_digest(annotation_id, labels)
                images_by_id[image_id] = SnapshotImage(
                    self, image_id, name, sha256, digest, (height, width), labels
                )
        return [images_by_id[image_id] for image_id in self.annotation_ids]


def load_snapshot(snapshot_id: int) -> LoadedSnapshot:
    # The digest is part of the cache key because ids can be reused, for example after a restore.
    digest = Snapshot.objects.filter(pk=snapshot_id).values_list("digest", flat=True).first()
    if digest is None:
        raise UserError("Images that this job used have been deleted. Start a new job.")
    return _load_cached_snapshot(snapshot_id, digest)


@lru_cache(maxsize=4)
def _load_cached_snapshot(snapshot_id: int, digest: str) -> LoadedSnapshot:
    snapshot = Snapshot.objects.get(pk=snapshot_id)
    return LoadedSnapshot(
        snapshot.dataset_id,
        ClassMapping.from_json(snapshot.vocabulary),
        dict(zip(snapshot.image_ids, snapshot.annotation_ids, strict=True)),
    )

"""The mapping from annotation labels to classes, including renames, merges and ignored classes."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from datasets.models import Dataset
from datasets.scene import BACKGROUND, Kind, Scene, SceneClass, SceneObject


@dataclass(frozen=True)
class ClassMapping:
    """The classes of a dataset and the labels that map to them.

    Attributes:
        all_classes: Every class except the background, including ignored classes.
        names_by_alias: The class name for each normalized label.
        ignored_names: The classes excluded from training and evaluation.
        background: Whether pixels outside every shape are background instead of unlabelled.
        background_drawn: Whether any shape is explicitly labelled as background.
    """

    all_classes: tuple[SceneClass, ...]
    names_by_alias: dict[str, str]
    ignored_names: frozenset[str]
    background: bool
    background_drawn: bool

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> ClassMapping:
        rows = list(dataset.classes.all())
        return cls(
            all_classes=tuple(row.scene_class for row in rows if row.name != BACKGROUND),
            names_by_alias={alias: row.name for row in rows for alias in row.aliases},
            ignored_names=frozenset(row.name for row in rows if row.ignored),
            background=dataset.background,
            background_drawn=dataset.background_drawn,
        )

    def to_json(self) -> dict[str, Any]:
        """Return the value of `Snapshot.vocabulary`, which is also input to the snapshot digest."""
        return {
            "version": 1,
            "classes": [
                [scene_class.id, scene_class.name, scene_class.kind]
                for scene_class in self.all_classes
            ],
            "names": self.names_by_alias,
            "ignored": sorted(self.ignored_names),
            "background": self.background,
            "background_drawn": self.background_drawn,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> ClassMapping:
        return cls(
            all_classes=tuple(
                SceneClass(class_id, name, Kind(kind)) for class_id, name, kind in data["classes"]
            ),
            names_by_alias=data["names"],
            ignored_names=frozenset(data["ignored"]),
            background=data["background"],
            background_drawn=data["background_drawn"],
        )

    @property
    def classes(self) -> tuple[SceneClass, ...]:
        """The training classes, starting with the background class if the dataset has one."""
        object_classes = tuple(
            scene_class
            for scene_class in self.all_classes
            if scene_class.name not in self.ignored_names
        )
        if self.background or self.background_drawn:
            return (SceneClass(0, BACKGROUND, Kind.STUFF), *object_classes)
        return object_classes

    @cached_property
    def ids_by_name(self) -> dict[str, int]:
        return {scene_class.name: scene_class.id for scene_class in self.all_classes}

    @property
    def needs_ignore_region(self) -> bool:
        """Whether a full-image ignore region must separate unlabelled pixels from background."""
        return self.background_drawn and not self.background

    def get_class_name(self, label: str) -> str:
        return self.names_by_alias.get(label, label)

    def get_class_states(self, labels: Iterable[str]) -> list[tuple[int | None, bool]]:
        """Return each label's class id (None for the background) and whether it is ignored."""
        names = map(self.get_class_name, labels)
        return [(self.ids_by_name.get(name), name in self.ignored_names) for name in names]

    def rename_objects(self, scene: Scene) -> Scene:
        """Return a copy of `scene` in which each label is replaced by its class name."""
        objects = [
            replace(scene_object, label=self.get_class_name(scene_object.label))
            for scene_object in scene.objects
        ]
        return replace(scene, objects=objects)

    def map_scene(self, scene: Scene) -> Scene:
        """Return `rename_objects(scene)` with objects of ignored classes as ignore regions."""
        objects = [
            replace(scene_object, ignore=True)
            if scene_object.label in self.ignored_names
            else scene_object
            for scene_object in self.rename_objects(scene).objects
        ]
        return replace(scene, objects=objects)

    def make_ground_truth(self, scene: Scene) -> Scene:
        """Return the stored `scene` in the form used for training and evaluation."""
        scene = self.map_scene(scene)
        if not self.needs_ignore_region:
            return scene
        corners = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]]) * [scene.width, scene.height]
        ignore_region = SceneObject("__ignore__", (corners,), ignore=True)
        return replace(scene, objects=[ignore_region, *scene.objects])

    def compute_ground_truth_digest(self, annotation_id: str, labels: Iterable[str]) -> str:
        """Return a hash of the annotation's ground truth, unaffected by classes not in `labels`.

        Models store this hash to identify their training images. If the hashed value changes,
        an update of an existing model treats every image as new.
        """
        class_names = [self.get_class_name(label) for label in sorted(labels)]
        class_states = [(name, name in self.ignored_names) for name in class_names]
        hash_input = repr((annotation_id, class_states, self.needs_ignore_region))
        return hashlib.sha256(hash_input.encode()).hexdigest()[:32]

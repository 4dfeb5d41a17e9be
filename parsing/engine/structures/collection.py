"""A training set: lazily loaded annotated photos and their classes."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from datasets.masks.mask import Shape
from datasets.photo import Photo
from datasets.scene import Scene, SceneClass

SAMPLE_SIZE = 48


@dataclass(frozen=True, eq=False)
class Example:
    """One annotated photo. `photo()` and `scene()` load the content that the hashes identify."""

    photo_hash: str
    annotation_hash: str
    shape: Shape
    photo: Callable[[], Photo]
    scene: Callable[[], Scene]
    previous_annotation_hash: str | None = None
    """`annotation_hash` under the class names of the model being updated, if they differ."""


@dataclass(frozen=True, eq=False)
class Collection:
    """Examples in a fixed order, and their classes.

    Throughout the engine, a *label* is an index into `classes`. If pixels outside every object are
    background, `classes[0]` is that class (id 0); otherwise those pixels are unlabelled.
    """

    classes: tuple[SceneClass, ...]
    examples: Sequence[Example]

    @cached_property
    def digest(self) -> str:
        """The SHA-256 hex digest of the classes and of every photo and annotation hash."""
        hashes = [(example.photo_hash, example.annotation_hash) for example in self.examples]
        return hashlib.sha256(repr((self.classes, hashes)).encode()).hexdigest()

    def drop_unused_classes(self) -> Collection:
        """Return the collection without the classes that no object has. Loads every scene."""
        names = {
            scene_object.label
            for example in self.examples
            for scene_object in example.scene().objects
            if not scene_object.ignore
        }
        classes = tuple(
            scene_class
            for scene_class in self.classes
            if scene_class.id == 0 or scene_class.name in names
        )
        return Collection(classes or self.classes[:1], self.examples)

    def sample_examples(self) -> Sequence[Example]:
        """Return at most SAMPLE_SIZE evenly spaced examples."""
        return self.examples[:: max(1, -(-len(self.examples) // SAMPLE_SIZE))]

    def split_batches(self, batch_size: int) -> list[range]:
        """Return consecutive ranges of at most `batch_size` example indices."""
        indices = range(len(self.examples))
        return [indices[start : start + batch_size] for start in indices[::batch_size]]

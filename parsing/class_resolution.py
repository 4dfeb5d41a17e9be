"""Resolve the classes stored with a model, parse or evaluation to the dataset's current classes.

A class is identified by its id. A merge removes the id but moves the class's names to the target's
aliases, so a stored name then identifies the target.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from datasets.class_mapping import ClassMapping
from datasets.formats.class_names import normalize_name
from datasets.scene import Kind, SceneClass
from parsing.engine.structures.result import ParseResult
from parsing.parse_serialization import BACKGROUND_CLASS, remap_classes


@dataclass(frozen=True)
class ClassResolution:
    """The current `classes`, sorted by id, and `id_map` from each stored id to a current id."""

    classes: tuple[SceneClass, ...]
    id_map: dict[int, int]

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(deserialize_classes(data["classes"]), dict(data["class_map"]))

    def to_json(self) -> dict[str, Any]:
        return {"classes": serialize_classes(self.classes), "class_map": list(self.id_map.items())}

    def remap_parse(self, parse: ParseResult) -> ParseResult:
        return remap_classes(parse, self.id_map, self.classes)


def resolve_classes(stored_classes: Sequence[SceneClass], mapping: ClassMapping) -> ClassResolution:
    """Apply the renames and merges of `mapping`. A class that it lacks is kept as stored."""
    class_by_id = {current.id: current for current in (BACKGROUND_CLASS, *mapping.all_classes)}
    class_by_name = {current.name: current for current in class_by_id.values()}
    current_classes = {
        stored.id: class_by_id.get(stored.id)
        or class_by_name.get(mapping.get_class_name(normalize_name(stored.name)), stored)
        for stored in stored_classes
    }
    return ClassResolution(
        tuple(sorted(set(current_classes.values()), key=lambda current: current.id)),
        {stored_id: current.id for stored_id, current in current_classes.items()},
    )


def rename_classes(
    stored_classes: Sequence[SceneClass], mapping: ClassMapping
) -> tuple[SceneClass, ...]:
    """Return `stored_classes` with their current names, for statistics stored by class id.

    A class that has been merged keeps its id, and is named "OLD (now NEW)".
    """
    resolution = resolve_classes(stored_classes, mapping)
    name_by_id = {current.id: current.name for current in resolution.classes}

    def get_name(stored: SceneClass) -> str:
        current_id = resolution.id_map[stored.id]
        name = name_by_id[current_id]
        return name if current_id == stored.id else f"{stored.name} (now {name})"

    return tuple(replace(stored, name=get_name(stored)) for stored in stored_classes)


def compute_images_digest(
    mapping: ClassMapping, images: Iterable[tuple[str, str, Iterable[str]]]
) -> str:
    """Return a hash of photos and their ground truth that does not depend on class names.

    Each of `images` is a photo's SHA-256, its annotation's id, and that annotation's labels.
    """
    states = sorted(
        (photo_hash, annotation_id, repr(mapping.get_class_states(sorted(labels))))
        for photo_hash, annotation_id, labels in images
    )
    hash_input = repr((mapping.background, mapping.needs_ignore_region, states))
    return hashlib.sha256(hash_input.encode()).hexdigest()


def serialize_classes(classes: Iterable[SceneClass]) -> list[dict[str, Any]]:
    return [{"id": item.id, "name": item.name, "kind": item.kind.value} for item in classes]


def deserialize_classes(rows: Iterable[dict[str, Any]]) -> tuple[SceneClass, ...]:
    return tuple(SceneClass(row["id"], row["name"], Kind(row["kind"])) for row in rows)

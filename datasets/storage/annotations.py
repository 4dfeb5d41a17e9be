"""Serialization of scenes to and from `Annotation` and `AnnotatedObject` rows."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from django.db import connection, transaction

from datasets.formats.class_names import normalize_name
from datasets.formats.inbound.extents import Extents, compute_extents
from datasets.locks import Lock, acquire_transaction_lock
from datasets.masks import rle
from datasets.models import AnnotatedObject, Annotation
from datasets.scene import BACKGROUND, Scene, SceneObject

HASH_LENGTH = 16
COORDINATE_DTYPE = np.dtype("<f8")
COLUMN_TYPES = {
    "annotation_id": "text",
    "depth": "int4",
    "label": "text",
    "ignore": "bool",
    "points": "bytea",
    "vertex_counts": "int4[]",
    "rle": "text",
    "score": "float8",
    "attributes": "jsonb",
    "is_box": "bool",
}


@dataclass(frozen=True)
class SerializedScene:
    """The unsaved rows of a scene. An object row has the `COLUMN_TYPES` columns after `depth`."""

    annotation: Annotation
    object_rows: list[tuple]


def serialize_scene(scene: Scene, covered_area: int) -> SerializedScene:
    """Return the rows for `scene`, in which `covered_area` pixels are annotated.

    The first half of the digest is an order-independent hash of the objects, and the second half
    an order-dependent one that also covers their attributes, if they have any.
    """
    object_rows, object_hashes = [], []
    for scene_object in scene.objects:
        label, ignore = normalize_name(scene_object.label), scene_object.ignore
        polygons, counts = scene_object.polygons, scene_object.rle
        score, attributes = scene_object.score, dict(scene_object.attributes) or None
        vertex_counts = [len(polygon) for polygon in polygons]
        points = b"".join(np.asarray(polygon, COORDINATE_DTYPE).tobytes() for polygon in polygons)
        object_rows.append(
            (label, ignore, points, vertex_counts, counts, score, attributes, scene_object.is_box)
        )
        object_hashes.append(_compute_hash([label, ignore, vertex_counts, counts], points))
    label_counts = Counter(label for label, ignore, *_ in object_rows if not ignore)
    shapes_hash = _compute_hash([scene.shape, sorted(object_hashes)])
    attribute_items = [sorted(scene_object.attributes.items()) for scene_object in scene.objects]
    order_hash = _compute_hash(
        [scene.ordered, object_hashes, *(attribute_items if any(attribute_items) else ())]
    )
    annotation = Annotation(
        digest=shapes_hash + order_hash,
        width=scene.width,
        height=scene.height,
        ordered=scene.ordered,
        label_counts=label_counts,
        object_count=label_counts.total() - label_counts[BACKGROUND],
        covered=covered_area,
    )
    return SerializedScene(annotation, object_rows)


def compute_scene_extents(scene: Scene) -> Extents:
    """Return the objects' areas and boxes, and the area that is covered, except by background."""
    return compute_extents(
        [scene_object.polygons for scene_object in scene.objects],
        (rle.decode(item.rle, scene.shape) if item.rle else None for item in scene.objects),
        [normalize_name(scene_object.label) != BACKGROUND for scene_object in scene.objects],
        scene.shape,
    )


def _compute_hash(json_values: list, data: bytes = b"") -> str:
    return hashlib.sha256(json.dumps(json_values).encode() + data).hexdigest()[:HASH_LENGTH]


@transaction.atomic
def save_scenes(scenes: Iterable[SerializedScene]) -> None:
    """Insert the scenes whose digests are not in the database."""
    new_scenes = {scene.annotation.digest: scene for scene in scenes}
    acquire_transaction_lock(Lock.ANNOTATIONS)
    for digest in Annotation.objects.filter(pk__in=new_scenes).values_list("pk", flat=True):
        del new_scenes[digest]
    Annotation.objects.bulk_create(scene.annotation for scene in new_scenes.values())
    columns = ", ".join(COLUMN_TYPES)
    with (
        connection.cursor() as cursor,
        connection.wrap_database_errors,
        cursor.copy(f"COPY {AnnotatedObject._meta.db_table} ({columns}) FROM STDIN BINARY") as copy,
    ):
        copy.set_types(list(COLUMN_TYPES.values()))
        for digest, scene in new_scenes.items():
            for depth, row in enumerate(scene.object_rows):
                copy.write_row((digest, depth, *row))


def load_scenes(digests: Sequence[str]) -> dict[str, Scene]:
    """Return the stored scenes by digest. Labels are aliases; no class mapping is applied."""
    # Raw SQL: training loads one scene per call, so ORM query construction would dominate.
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT digest, width, height, ordered,
                label, ignore, points, vertex_counts, rle, score, attributes, is_box
            FROM {Annotation._meta.db_table}
            LEFT JOIN {AnnotatedObject._meta.db_table} ON annotation_id = digest
            WHERE digest = ANY(%s) ORDER BY digest, depth""",
            [list(digests)],
        )
        rows = cursor.fetchall()
    scenes: dict[str, Scene] = {}
    for digest, width, height, ordered, *object_row in rows:
        if digest not in scenes:
            objects: list[SceneObject] = []
            scenes[digest] = Scene(width, height, objects, ordered)
        if object_row[0] is not None:
            objects.append(_deserialize_object(object_row))
    return scenes


def _deserialize_object(row: Sequence) -> SceneObject:
    label, ignore, points, vertex_counts, counts, score, attributes_json, is_box = row
    vertices = np.frombuffer(points, COORDINATE_DTYPE).reshape(-1, 2)
    polygons = np.split(vertices, np.cumsum(vertex_counts))[:-1] if vertex_counts else ()
    attributes = json.loads(attributes_json) if attributes_json else {}
    return SceneObject(label, tuple(polygons), counts, ignore, score, attributes, is_box)

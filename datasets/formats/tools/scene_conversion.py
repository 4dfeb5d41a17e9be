"""Conversion of a raw annotation to a scene when the photo is not at hand."""

from datasets.formats.class_names import IGNORE, normalize_name, sanitize_text
from datasets.formats.inbound.raw_annotations import RawAnnotation
from datasets.formats.inbound.transforms import AnnotationTransform
from datasets.masks import rle
from datasets.masks.mask import Shape
from datasets.photo import Orientation
from datasets.scene import Scene, SceneObject
from ftsite.errors import UserError


def convert_to_scene(annotation: RawAnnotation, shape: Shape) -> Scene:
    """Return the objects that have an area, sorted by layer, in an upright image of `shape`.

    The order is stated unless two objects share a layer. Raises `UserError` for an invalid shape.
    """
    for record in annotation.skip_log:
        raise UserError(f"{record.object}: {record.reason}")
    transform = AnnotationTransform(annotation.declared_shape or shape, Orientation(), shape)
    raw_objects = sorted(annotation.merge_groups(), key=lambda raw_object: raw_object.layer or 0)
    objects, layers = [], []
    for raw_object in raw_objects:
        polygons = transform.transform_polygons(raw_object)
        mask = transform.transform_mask(raw_object)
        counts = rle.encode(mask, shape) if mask and mask.area else ""
        if not (polygons or counts):
            continue
        label = sanitize_text(raw_object.label) or IGNORE
        scene_object = SceneObject(
            label,
            polygons,
            counts,
            ignore=raw_object.ignore or normalize_name(label) == IGNORE,
            score=raw_object.score,
            attributes=raw_object.attributes,
            is_box=raw_object.is_box,
        )
        objects.append(scene_object)
        if raw_object.layer is not None:
            layers.append(raw_object.layer)
    is_ordered = len(set(layers)) == len(layers) and not annotation.is_order_inferred
    return Scene(shape[1], shape[0], objects, is_ordered)

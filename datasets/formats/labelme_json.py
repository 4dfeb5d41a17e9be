"""labelme JSON, as written by the desktop tool and its forks: one file per image."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator
from posixpath import basename
from typing import Any

import numpy as np
from PIL import Image

from datasets import photo
from datasets.formats import metadata, syntax
from datasets.formats.class_names import normalize_name
from datasets.formats.file_source import FileSource
from datasets.formats.inbound import geometry
from datasets.formats.inbound.batch import ReadTask
from datasets.formats.inbound.raw_annotations import (
    AnnotationEntry,
    OrderSemantics,
    RawAnnotation,
    RawObject,
    ScanContext,
    defer_mask,
    parse_image_shape,
    parse_label,
)
from datasets.formats.outbound.export_item import (
    ClassCatalog,
    ExportItem,
    Sink,
    encode_png,
    get_export_label,
)
from datasets.masks.mask import Mask
from ftsite.errors import UserError

PHOTO_PREFIX = ""
LABELME_VERSION = "5.4.1"  # labelme requires a `version` field with one of its own versions.

_SIGNATURE = re.compile(rb'"shapes"\s*:')
_POLYGON_TYPES = {"polygon", "rotation", "oriented_rectangle", "quadrilateral"}
_BOX_TYPES = {"rectangle", "rotation", "oriented_rectangle"}
_ZERO_AREA_TYPES = {"point", "points", "line", "linestrip"}


def scan(context: ScanContext) -> Iterator[AnnotationEntry]:
    def scan_file(file: str, data: bytes) -> Iterator[AnnotationEntry]:
        document = syntax.parse_json(data)
        labels = [parse_label(shape.get("label")) for shape in _get_shapes(document)]
        path, is_embedded = document.get("imagePath") or "", bool(document.get("imageData"))
        yield AnnotationEntry(file, str(path), labels, is_embedded=is_embedded)

    return context.scan_files(".json", _SIGNATURE, scan_file)


def read(task: ReadTask, source: FileSource, shared_data: dict[str, Any]) -> RawAnnotation:
    document = syntax.parse_json(source.read_file(task.file))
    image_shape = parse_image_shape(document.get("imageHeight"), document.get("imageWidth"))
    # labelme applies EXIF orientation, but a file without a size may predate that behaviour.
    is_exif_applied = True if image_shape else None
    annotation = RawAnnotation(
        task.file, OrderSemantics.BACK_TO_FRONT, image_shape, is_exif_applied
    )
    annotation.apply_metadata(document.get("findthings") or {})
    if task.is_embedded:
        annotation.embedded_image = _decode_base64(document["imageData"])
    for number, shape in enumerate(_get_shapes(document), 1):
        raw_object = RawObject.from_label("shape", number, shape.get("label"))
        with annotation.catch_errors(raw_object):
            _read_geometry(raw_object, shape)
            if shape.get("group_id") not in (None, ""):
                raw_object.group_id = str(shape["group_id"])
            metadata.add_object(annotation, raw_object, _get_fields(shape))
    metadata.resolve_inferred_order(annotation)
    return annotation


def write(item: ExportItem, catalog: ClassCatalog, sink: Sink) -> None:
    scene, shapes = item.scene, []
    for layer, scene_object in enumerate(scene.objects):
        corners = metadata.get_box_corners(scene_object)
        attributes = metadata.create_object_fields(scene, layer)
        if scene_object.is_box and not corners:
            attributes |= metadata.create_geometry_field(scene_object)
        fields: dict[str, Any] = {
            "label": get_export_label(scene_object),
            "group_id": layer + 1 if len(scene_object.polygons) > 1 else None,
            "description": str(attributes.pop("description", "")),
            "flags": {name: value for name, value in attributes.items() if isinstance(value, bool)},
        }
        # labelme keeps the keys that it does not know.
        fields["attributes"] = {
            name: value for name, value in attributes.items() if name not in fields["flags"]
        }
        fields |= metadata.create_score_field(scene_object)
        if corners:
            points = [corners[:2], corners[2:]]
            shapes.append(fields | {"shape_type": "rectangle", "points": points})
        else:
            shapes += [
                fields | {"shape_type": "polygon", "points": polygon.tolist()}
                for polygon in scene_object.polygons
            ]
        if scene_object.rle and (mask := scene.compute_mask(scene_object)).area:
            top, left, bottom, right = mask.box
            png_data = encode_png(Image.fromarray(mask.pixels.view(np.uint8)))
            encoded_mask = base64.b64encode(png_data).decode()
            points = [[left, top], [right - 1, bottom - 1]]
            shapes.append(fields | {"shape_type": "mask", "points": points, "mask": encoded_mask})
    document: dict[str, Any] = {
        "version": LABELME_VERSION,
        "flags": {},
        "shapes": shapes,
        "imagePath": basename(item.name),
        "imageData": None,
        "imageHeight": scene.height,
        "imageWidth": scene.width,
    }
    if item.image_metadata:
        document["findthings"] = item.image_metadata
    sink(f"{item.base_path}.json", [json.dumps(document, ensure_ascii=False).encode()])


def finish(iterate_results: Callable[[], Iterable[Any]], catalog: ClassCatalog, sink: Sink) -> None:
    """Write nothing: the format has no collection-level file."""


def _get_shapes(document: Any) -> list[dict[str, Any]]:
    """Return the document's shapes, with `{}` for each that is not a JSON object."""
    shapes = document.get("shapes") if isinstance(document, dict) else None
    if not isinstance(shapes, list):
        raise UserError("The file is not labelme JSON: expected an object with a list of `shapes`.")
    return [shape if isinstance(shape, dict) else {} for shape in shapes]


def _get_fields(shape: dict[str, Any]) -> dict[str, Any]:
    """Return the shape's description, score and flags, and the `attributes` that forks add."""
    fields = {name: shape.get(name) for name in ("description", "score")}
    for key in ("flags", "attributes"):
        fields |= shape[key] if isinstance(shape.get(key), dict) else {}
    return fields


def _read_geometry(raw_object: RawObject, shape: dict[str, Any]) -> None:
    """Set the geometry of `raw_object` from `shape`. Points and lines set none."""
    shape_type = normalize_name(shape.get("shape_type") or "polygon")
    points = geometry.parse_polygon(shape["points"])
    if shape_type in _ZERO_AREA_TYPES or len(points) < 2:
        return
    raw_object.is_box = shape_type in _BOX_TYPES
    if shape_type in _POLYGON_TYPES or (shape_type == "rectangle" and len(points) > 2):
        raw_object.polygons = [points]
    elif shape_type == "rectangle":
        raw_object.polygons = [geometry.create_rectangle(*points.ravel())]
    elif shape_type == "circle":
        radius = float(np.hypot(*(points[1] - points[0])))
        raw_object.polygons = [geometry.create_ellipse(points[0, 0], points[0, 1], radius, radius)]
    elif shape_type == "mask":
        with photo.open_image(_decode_base64(shape["mask"])) as image:
            pixels = np.asarray(image.convert("L")) > 0
        left, top = points.min(axis=0).astype(int).tolist()
        raw_object.masks = [defer_mask(Mask.from_array(pixels, top, left))]
    else:
        raise UserError(f"Shapes of type `{shape_type}` are not supported.")


def _decode_base64(text: str) -> bytes:
    return base64.b64decode(text.rpartition(",")[2])  # Web tools prepend a data URL header.

"""LabelMe XML, as written by MIT's web tool and CVAT's "LabelMe 3.0": one file per image."""

import re
from collections.abc import Callable, Iterable, Iterator
from posixpath import basename, dirname, join
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from datasets import photo
from datasets.formats import metadata, syntax
from datasets.formats.file_source import FileSource
from datasets.formats.inbound import geometry
from datasets.formats.inbound.batch import ReadTask
from datasets.formats.inbound.path_resolver import PathResolver
from datasets.formats.inbound.raw_annotations import (
    AnnotationEntry,
    OrderSemantics,
    RawAnnotation,
    RawObject,
    ScanContext,
    defer_mask,
    parse_image_shape,
)
from datasets.formats.inbound.transforms import has_same_aspect_ratio
from datasets.formats.outbound.export_item import (
    ClassCatalog,
    ExportItem,
    Sink,
    encode_png,
    get_export_label,
)
from datasets.formats.prediction_digest import SOFTWARE_NAME
from datasets.formats.rotation import rotate_polygon
from datasets.formats.syntax import create_element, get_child_text
from datasets.masks import raster
from datasets.masks.mask import Mask, Shape
from datasets.scene import AttributeValue
from ftsite.errors import UserError

# CVAT takes the top directory as the subset, and expects each photo beside its XML file.
PHOTO_PREFIX = "default/"
# MIT's coordinates are 1-based: the first pixel's centre is 1 there and 0.5 in a `Scene`. CVAT,
# which writes through Datumaro, and our exports use the coordinates of a `Scene`.
COORDINATE_OFFSET = 0.5

_CVAT_SOURCE = "Datumaro"
# Pascal VOC has the same root element, with <size> or <bndbox> and without <pt>.
_SIGNATURE = re.compile(
    rb"\A(?=.*?<annotation[\s/>])(?:(?=.*?<pt>)|(?!.*?<(?:size|bndbox)[\s/>]))", re.DOTALL
)
_AUXILIARY_IMAGE_PATTERN = re.compile(r"_(mask|scribble)_\d+\.png$")
_POINT_REGEX = rb"<pt>\s*+<x>\s*+[-.0-9]++\s*+</x>\s*+<y>\s*+[-.0-9]++\s*+</y>\s*+</pt>\s*+"
_POINT_RUN_PATTERN = re.compile(rb"%b(?:%b)*+" % (_POINT_REGEX, _POINT_REGEX))
# Comma-separated `name=value` or `name`, in which a backslash escapes the next character.
_FIELD_PATTERN = re.compile(r"((?:\\.|[^,=\\])+)(?:=((?:\\.|[^,\\])*))?", re.DOTALL)
_TAGS_TO_SPACES = bytes.maketrans(b"</>ptxy", b"       ")


def scan(context: ScanContext) -> Iterator[AnnotationEntry]:
    image_names = context.source.image_names
    resolver, existing_names = PathResolver(image_names), set(image_names)

    def scan_file(file: str, data: bytes) -> Iterator[AnnotationEntry]:
        root = syntax.parse_xml(_POINT_RUN_PATTERN.sub(b"", data))
        if root.tag != "annotation":
            raise UserError(f"The root element is <{root.tag}>; LabelMe XML has <annotation>.")
        directory = get_child_text(root, "folder")
        photo_path = join(directory, get_child_text(root, "filename"))
        elements = [element for _, element in _iterate_undeleted_objects(root)]
        mask_files = {}
        for name in filter(None, (get_child_text(element, "segm/mask") for element in elements)):
            with context.skip_log.catch_errors(file, name):
                cvat_path = join(_get_subset_directory(file, photo_path), "Masks", name)
                mask_files[name] = (
                    (cvat_path if cvat_path in existing_names else None)
                    or resolver.resolve_path(join(directory, name), file)
                    or resolver.resolve_path(name, file)
                )
        context.claimed_files.update(filter(None, mask_files.values()))
        labels = [get_child_text(element, "name") for element in elements]
        if join(dirname(file), basename(photo_path)) in existing_names:
            photo_path = basename(photo_path)
        yield AnnotationEntry(file, photo_path, labels, mask_files or None)

    entries = list(context.scan_files(".xml", _SIGNATURE, scan_file))
    if entries:
        context.claimed_files.update(filter(_AUXILIARY_IMAGE_PATTERN.search, image_names))
    return iter(entries)


def read(task: ReadTask, source: FileSource, shared_data: dict[str, Any]) -> RawAnnotation:
    root = syntax.parse_xml(_POINT_RUN_PATTERN.sub(_collapse_points, source.read_file(task.file)))
    shape = parse_image_shape(root.findtext("imagesize/nrows"), root.findtext("imagesize/ncols"))
    annotation = RawAnnotation(task.file, OrderSemantics.UNKNOWN, shape)
    annotation.apply_metadata(_parse_fields(get_child_text(root, "findthings")))
    tool = get_child_text(root, "source/sourceAnnotation")
    offset = 0 if tool in (_CVAT_SOURCE, SOFTWARE_NAME) else COORDINATE_OFFSET
    if tool == _CVAT_SOURCE or root.find("findthings") is not None:
        annotation.is_exif_applied = True
    # CVAT writes a file for every frame, annotated or not.
    annotation.is_reviewed = tool != _CVAT_SOURCE or root.find("object") is not None
    parent_ids = {
        part_id.strip(): get_child_text(element, "id")
        for element in root.iterfind("object")
        for part_id in get_child_text(element, "parts/hasparts").split(",")
        if part_id
    }
    for number, element in _iterate_undeleted_objects(root):
        raw_object = RawObject.from_label("object", number, element.findtext("name"))
        with annotation.catch_errors(raw_object):
            raw_object.id = get_child_text(element, "id") or None
            parent_id = get_child_text(element, "parts/ispartof")
            raw_object.parent_id = parent_id or parent_ids.get(raw_object.id or "")
            fields = _parse_fields(get_child_text(element, "attributes"))
            if get_child_text(element, "occluded") == "yes":
                fields["occluded"] = True
            _read_polygons(raw_object, element, offset, metadata.pop_number(fields, "rotation"))
            if mask_name := get_child_text(element, "segm/mask"):
                if not (mask_file := task.payload.get(mask_name)):
                    raise UserError(f"The mask {mask_name} is not in the collection.")
                mask = _decode_mask(source.read_file(mask_file), element, annotation)
                raw_object.masks = [defer_mask(mask)]
            metadata.add_object(annotation, raw_object, fields)
    metadata.resolve_inferred_order(annotation)
    return annotation


def write(item: ExportItem, catalog: ClassCatalog, sink: Sink) -> None:
    scene = item.scene
    root = create_element(
        "annotation",
        create_element("source", sourceImage="", sourceAnnotation=SOFTWARE_NAME),
        create_element("imagesize", nrows=scene.height, ncols=scene.width),
        filename=item.name,
        folder="",
        findthings=_format_fields(item.image_metadata),
    )
    for layer, scene_object in enumerate(scene.objects):
        fields = metadata.create_object_fields(scene, layer, item.digest) | {"layer": layer}
        fields |= metadata.create_score_field(scene_object, "model_score")
        is_occluded = fields.get("occluded") is True and fields.pop("occluded")
        type_field = {"type": "bounding_box"} if metadata.get_box_corners(scene_object) else {}
        # An <object> has a single polygon, so one with several components is written as a mask.
        if len(scene_object.polygons) == 1:
            points = (create_element("pt", x=x, y=y) for x, y in scene_object.polygons[0].tolist())
            shape = create_element("polygon", *points, username="")
            fields |= {} if type_field else metadata.create_geometry_field(scene_object)
        else:
            mask, mask_file = scene.compute_mask(scene_object), f"{item.base_path}_mask_{layer}.png"
            png_data = _encode_mask(mask, scene.shape)
            # CVAT looks for masks in the subset's directory; Datumaro and MIT's tool, at the root.
            for directory in (PHOTO_PREFIX, ""):
                sink(f"{directory}Masks/{mask_file}", [png_data])
            top, left, bottom, right = mask.box
            box = create_element("box", xmin=left, ymin=top, xmax=right, ymax=bottom)
            shape = create_element("segm", box, username="", mask=mask_file)
        root.append(
            create_element(
                "object",
                create_element("parts", hasparts="", ispartof=""),
                shape,
                name=get_export_label(scene_object),
                deleted=0,
                verified=0,
                occluded="yes" if is_occluded else "no",
                attributes=_format_fields(fields),
                id=layer,
                **type_field,
            )
        )
    sink(f"{PHOTO_PREFIX}{item.base_path}.xml", [syntax.serialize_xml(root).encode()])


def finish(iterate_results: Callable[[], Iterable[Any]], catalog: ClassCatalog, sink: Sink) -> None:
    """Write nothing: the format has no collection-level file."""


def _iterate_undeleted_objects(root: Element) -> Iterator[tuple[int, Element]]:
    """Yield each <object> not flagged as deleted, with its 1-based number among all objects."""
    for number, element in enumerate(root.findall("object"), 1):
        if get_child_text(element, "deleted").lower() not in ("1", "true", "yes"):
            yield number, element


def _collapse_points(match: re.Match[bytes]) -> bytes:
    """Return a run of <pt> as one <points>, which parses much faster than 3 elements per point."""
    return b"<points>%b</points>" % match[0].translate(_TAGS_TO_SPACES)


def _get_subset_directory(file: str, photo_path: str) -> str:
    """Return the directory that `photo_path` is relative to, if the photo is beside `file`."""
    return "/".join(file.split("/")[: -len(photo_path.split("/"))])


def _read_polygons(
    raw_object: RawObject, element: Element, offset: float, degrees: float | None
) -> None:
    """Set the polygons of `raw_object`, less `offset`. A box is rotated by `degrees`."""
    polygons = [(_parse_points(child) - offset).round(6) for child in element.findall("polygon")]
    is_box = get_child_text(element, "type") == "bounding_box"
    if is_box and [len(points) for points in polygons] in ([2], [4]):
        [points] = polygons
        rectangle = geometry.create_rectangle(*points.ravel()) if len(points) == 2 else points
        polygons, raw_object.is_box = [rotate_polygon(rectangle, degrees)], True
    raw_object.polygons = polygons


def _parse_points(polygon_element: Element) -> NDArray[np.float64]:
    coordinates: list[str] = []
    for child in polygon_element:
        if child.tag == "points":
            coordinates += (child.text or "").split()
        elif child.tag == "pt":
            coordinates += get_child_text(child, "x"), get_child_text(child, "y")
    return geometry.parse_polygon(coordinates)


def _decode_mask(data: bytes, object_element: Element, annotation: RawAnnotation) -> Mask:
    """Return the mask image at `annotation.declared_shape`, which defaults to the mask's size."""
    with photo.open_image(data) as image:
        alpha = np.asarray(image.convert("RGBA").getchannel("A"))
        if alpha.min() < 255:  # The web tool writes a translucent colour with anti-aliased edges.
            pixels = alpha > alpha.max() // 2
        else:
            pixels = np.asarray(image.convert("RGB")).any(axis=2)
    shape = (pixels.shape[0], pixels.shape[1])
    image_shape = annotation.declared_shape = annotation.declared_shape or shape
    if has_same_aspect_ratio(shape, image_shape):
        return raster.resample_mask(Mask.from_array(pixels), shape, image_shape)
    # Some tools crop the mask to its bounding box.
    top, left = (
        int(float(get_child_text(object_element, f"segm/box/{tag}"))) for tag in ("ymin", "xmin")
    )
    return Mask.from_array(pixels, top, left)


def _encode_mask(mask: Mask, shape: Shape) -> bytes:
    image = Image.fromarray(mask.to_array(shape).view(np.uint8))
    image.putpalette([0, 0, 0, 0, 0, 160, 255, 153], "RGBA")
    return encode_png(image.convert("RGBA"))


def _parse_fields(text: str) -> dict[str, AttributeValue]:
    """Return the fields in `text`. A name without a value is a flag, and quotes force a string."""

    def unescape(escaped: str) -> str:
        return re.sub(r"\\(.)", r"\1", escaped.strip())

    fields: dict[str, AttributeValue] = {}
    for match in _FIELD_PATTERN.finditer(text):
        name, value = unescape(match[1]), "true" if match[2] is None else match[2].strip()
        if name and len(value) > 1 and value[0] == value[-1] == '"':
            fields[name] = unescape(value[1:-1])
        elif name:
            fields[name] = metadata.parse_text_value(unescape(value))
    return fields


def _format_fields(fields: metadata.Fields) -> str:
    def escape(text: str) -> str:
        return re.sub(r'([\\=",])', r"\\\1", text)

    def format_value(value: AttributeValue) -> str:
        text = metadata.format_text_value(value)
        return escape(text) if metadata.parse_text_value(text) == value else f'"{text}"'

    return ", ".join(f"{escape(name)}={format_value(value)}" for name, value in fields.items())

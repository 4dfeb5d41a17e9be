"""YOLO segmentation, as Ultralytics, Roboflow and CVAT write it: one text file per image."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from posixpath import basename, dirname, join, normpath, splitext
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

from datasets.formats import syntax
from datasets.formats.class_names import NamedClass, sanitize_text
from datasets.formats.file_source import FileSource, get_stem
from datasets.formats.inbound import geometry, splits
from datasets.formats.inbound.batch import ReadTask
from datasets.formats.inbound.raw_annotations import (
    AnnotationEntry,
    OrderSemantics,
    RawAnnotation,
    RawObject,
    ScanContext,
)
from datasets.formats.outbound.export_item import ClassCatalog, ExportItem, Sink
from datasets.formats.outbound.outlines import clip_ring, join_rings, trace_outlines
from datasets.formats.outbound.visibility import remove_occluded_pixels
from datasets.formats.prediction_digest import find_export_files
from datasets.masks import raster
from datasets.scene import BACKGROUND, Scene, SceneObject
from ftsite.errors import UserError

PHOTO_PREFIX = "images/"
# Tools write vertices slightly outside the image. A larger coordinate is in pixels.
MAX_COORDINATE = 1.5

_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "labels.txt")
_LINE_PATTERN = re.compile(rb"\A\W*\d+(\.0*)?[ \t]+(?=.*\d[.,]\d)([-+.,\deE]+[ \t]+){3}[-+.\d]")
_CLASS_INDEX_PATTERN = re.compile(r"^\s*(\d{1,9})\b", re.MULTILINE)
_SPLIT_KEYS = {"train": "train", "val": "val", "validation": "val", "test": "test"}


@dataclass
class _Definition:
    """A `data.yaml` or a list of class names. `split_by_path` has its directories and lists."""

    file: str
    names: dict[int, str] = field(default_factory=dict)
    split_by_path: dict[str, str] = field(default_factory=dict)
    has_keypoints: bool = False
    lists_all_frames: bool = False


def scan(context: ScanContext) -> Iterator[AnnotationEntry]:
    definitions = _read_yaml_files(context)
    text_by_file = _read_label_files(context, has_definition=bool(definitions))
    if not text_by_file:
        return
    definitions = definitions or _read_name_lists(context)
    if not definitions:
        reason = "No data.yaml or classes.txt was found, so each class is named after its index."
        context.skip_log.add_entry(dirname(min(text_by_file)) or min(text_by_file), reason)
    for definition in definitions:
        context.claimed_files.add(definition.file)
        context.classes += map(NamedClass, definition.names.values())
    context.claimed_files.update(text_by_file)
    photo_by_label_file = {_get_label_path(name): name for name in context.source.image_names}
    unlabelled_files = _find_missing_label_files(context, photo_by_label_file, text_by_file)
    for file, text in (text_by_file | dict.fromkeys(unlabelled_files, "")).items():
        definition = max(definitions or [_Definition("")], key=partial(_rank_definition, file))
        indices = list(map(int, _CLASS_INDEX_PATTERN.findall(text)))
        names = definition.names or {index: f"class {index}" for index in indices}
        payload = {
            "names": {index: names[index] for index in indices if index in names},
            "has_file": file in text_by_file,
            "has_keypoints": definition.has_keypoints,
            "is_reviewed": bool(indices) or not definition.lists_all_frames,
        }
        photo_path = photo_by_label_file.get(file, "")
        labels = [names.get(index, "") for index in indices]
        yield AnnotationEntry(file, photo_path, labels, payload, _get_split(definition, photo_path))


def read(task: ReadTask, source: FileSource, shared_data: dict[str, Any]) -> RawAnnotation:
    annotation = RawAnnotation(task.file, OrderSemantics.UNKNOWN, is_exif_applied=True)
    annotation.is_normalized, annotation.is_reviewed = True, task.payload["is_reviewed"]
    text = syntax.decode_text(source.read_file(task.file)) if task.payload["has_file"] else ""
    for number, line in enumerate(text.splitlines(), 1):
        if not (fields := line.replace(",", ".").split()) or fields[0].startswith("#"):
            continue
        label = task.payload["names"].get(fields[0].partition(".")[0])
        raw_object = RawObject.from_label("line", number, label)
        with annotation.catch_errors(raw_object):
            _read_fields(raw_object, fields[1:5] if task.payload["has_keypoints"] else fields[1:])
            annotation.objects.append(raw_object)
    return annotation


def write(item: ExportItem, catalog: ClassCatalog, sink: Sink) -> str | None:
    scene, lines = item.scene, []
    if any(scene_object.label == BACKGROUND for scene_object in scene.objects):
        scene = remove_occluded_pixels(scene, occluder_labels={BACKGROUND})
    for scene_object in scene.objects:
        class_index = catalog.index_by_name.get(scene_object.label)
        if class_index is None or scene_object.ignore:
            continue
        if len(ring := _create_ring(scene, scene_object)) > 2:
            coordinates = (ring / scene.shape[::-1]).ravel().tolist()
            lines.append(f"{class_index} {' '.join(f'{value:.9f}' for value in coordinates)}\n")
    sink(_get_label_path(PHOTO_PREFIX + item.name), map(str.encode, lines))
    return item.split


def finish(iterate_results: Callable[[], Iterable[Any]], catalog: ClassCatalog, sink: Sink) -> None:
    used_splits = set(iterate_results())
    paths = {split: f"{split}.txt" for split in ("train", "val", "test") if split in used_splits}
    # Ultralytics requires both `train` and `val`.
    train_path = next(iter(paths.values()), PHOTO_PREFIX.rstrip("/"))
    document = {"train": train_path, "val": paths.get("test", train_path)} | paths
    names = {index: name for name, index in catalog.index_by_name.items()}
    text = yaml.safe_dump(document | {"names": names}, allow_unicode=True, sort_keys=False)
    sink("data.yaml", [text.encode()])


def _get_label_path(photo_path: str) -> str:
    """Return the path with its last `images` directory changed to `labels`, as a `.txt` file."""
    before, separator, after = f"/{splitext(photo_path)[0]}.txt".rpartition("/images/")
    return (f"{before}/labels/{after}" if separator else after)[1:]


def _read_yaml_files(context: ScanContext) -> list[_Definition]:
    definitions = []
    for file in context.get_unclaimed_files(".yaml", ".yml"):
        with context.skip_log.catch_errors(file):
            text = syntax.decode_text(context.source.read_file(file), file, context.skip_log)
            if re.search(r"\bnames\W?\s*:|^nc\s*:", text, re.MULTILINE):
                definitions.append(_parse_yaml(file, text, context.source))
    return definitions


def _parse_yaml(file: str, text: str, source: FileSource) -> _Definition:
    try:
        # The base loader constructs only strings, so that a class named `no` is not a boolean.
        document = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"The file is not valid YAML: {error}.") from None
    names = document.get("names") or []
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if isinstance(names, str) or not all(isinstance(name, str) for _, name in pairs):
        raise UserError("The field 'names' is not a list or mapping of class names.")
    definition = _Definition(file, {int(index): name for index, name in pairs})
    definition.has_keypoints = "kpt_shape" in document
    splits_by_path: dict[str, list[str]] = {}
    for key, paths in document.items():
        for path in filter(None, paths if isinstance(paths, list) else [paths]):
            if not isinstance(path, str):
                continue
            path = re.sub(r"^(\.\./)+", "", normpath(path.replace("\\", "/")))
            if key.lower() in _SPLIT_KEYS:
                splits_by_path.setdefault(path, []).append(_SPLIT_KEYS[key.lower()])
            # CVAT lists every frame, under a `data` directory that does not exist.
            if path.endswith(".txt") and (list_file := join(dirname(file), path)) in source.names:
                definition.lists_all_frames |= source.read_file(list_file).startswith(b"data/")
    # A path given for several splits only satisfies Ultralytics' requirement to have both.
    definition.split_by_path = {
        path: path_splits[0]
        for path, path_splits in splits_by_path.items()
        if len(path_splits) == 1
    }
    return definition


def _read_name_lists(context: ScanContext) -> list[_Definition]:
    definitions = []
    for file in context.get_unclaimed_files(".txt", ".names"):
        if basename(file).lower() in _NAME_LISTS:
            with context.skip_log.catch_errors(file):
                text = syntax.decode_text(context.source.read_file(file), file, context.skip_log)
                names = dict(enumerate(filter(None, map(sanitize_text, text.splitlines()))))
                is_cvat = basename(file) == "obj.names"
                definitions.append(_Definition(file, names, lists_all_frames=is_cvat))
    return definitions


def _read_label_files(context: ScanContext, has_definition: bool) -> dict[str, str]:
    """Return the text of each label file. Empty files count only beside other evidence of YOLO."""
    photo_stems = set(map(get_stem, (*context.source.image_names, *context.known_photo_names)))
    text_by_file = {}
    for file in context.get_unclaimed_files(".txt"):
        is_in_labels = "labels" in file.lower().split("/")
        if get_stem(file) not in photo_stems and (
            not is_in_labels or basename(file).lower() in _NAME_LISTS or splits.get_list_split(file)
        ):
            continue
        with context.skip_log.catch_errors(file):
            data = context.source.read_file(file)
            is_label_file = (has_definition and is_in_labels) or not data.strip()
            if is_label_file or _LINE_PATTERN.match(syntax.remove_null_bytes(data[:400])):
                text_by_file[file] = syntax.decode_text(data)
    return text_by_file if has_definition or any(map(str.strip, text_by_file.values())) else {}


def _find_missing_label_files(
    context: ScanContext, photo_by_label_file: dict[str, str], label_files: Iterable[str]
) -> list[str]:
    """Return the absent files in a `labels` directory that has others: the negative examples."""
    if find_export_files(context.source, "data.yaml"):
        return []  # An export writes a file for every annotated photo.
    directories = {dirname(file) for file in label_files}
    return [
        file
        for file in sorted(photo_by_label_file.keys() - set(context.source.names))
        if dirname(file) in directories and dirname(file) != dirname(photo_by_label_file[file])
    ]


def _rank_definition(label_file: str, definition: _Definition) -> tuple[bool, int]:
    """Return a key that prefers the deepest definition in an ancestor directory."""
    is_in_ancestor = label_file.startswith(f"{dirname(definition.file)}/".lstrip("/"))
    return is_in_ancestor, definition.file.count("/")


def _get_split(definition: _Definition, photo_path: str) -> str | None:
    for path, split in definition.split_by_path.items():
        if f"/{path}/" in f"/{photo_path}":
            return split
    return None


def _read_fields(raw_object: RawObject, fields: list[str]) -> None:
    """Set the geometry from a box's centre and size or a polygon, and a score if one follows."""
    try:
        values = np.array(fields, float)
    except ValueError:
        raise UserError("The line is not a class index followed by numbers.") from None
    if len(values) < 4:
        raise UserError("The line has fewer than 4 coordinates.")
    if np.abs(values).max() > MAX_COORDINATE:
        raise UserError("The coordinates are not fractions of the image's size, from 0 to 1.")
    if len(values) % 2:
        values, raw_object.score = values[:-1], float(values[-1])
    points = geometry.parse_polygon(values)
    if len(points) == 2:
        centre, size = points
        points = geometry.create_rectangle(*(centre - size / 2), *(centre + size / 2))
        raw_object.is_box = True
    raw_object.polygons = [points]


def _create_ring(scene: Scene, scene_object: SceneObject) -> NDArray[np.float64]:
    """Return one polygon inside the image that covers the object's pixels."""
    rings = [clip_ring(polygon, scene.shape) for polygon in scene_object.polygons]
    rings = [ring for ring in rings if len(ring) > 2]
    if len(rings) != 1:
        mask = scene.compute_mask(scene_object)
        # Joined polygons would cancel where they overlap.
        if sum(raster.rasterize_polygon(ring, scene.shape).area for ring in rings) != mask.area:
            rings = trace_outlines(mask)
    return join_rings(rings) if rings else np.empty((0, 2))

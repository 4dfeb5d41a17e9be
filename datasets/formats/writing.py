"""Writing an export: call `write_batch` for each batch of photos, in any process, then `finish`."""

import hashlib
import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from posixpath import splitext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datasets import photo
from datasets.formats.class_tables import encode_classes_csv
from datasets.formats.inbound.pixel_maps import extract_regions
from datasets.formats.outbound.export_item import ClassCatalog, ExportItem, Sink
from datasets.formats.outbound.paths import (
    make_unique_names,
    make_unique_stems,
)
from datasets.formats.outbound.visibility import remove_occluded_pixels
from datasets.formats.prediction_digest import MANIFEST_NAME, ExportManifest
from datasets.formats.prediction_matching import create_fingerprint
from datasets.formats.registry import WRITERS
from datasets.formats.relative_paths import validate_relative_path
from datasets.masks import rle
from datasets.scene import BACKGROUND, Kind, Scene, SceneClass, SceneObject
from ftsite.errors import UserError

__all__ = [
    "EXPORT_FORMATS",
    "MASK_MODES",
    "ExportImage",
    "Exporter",
    "Sink",
    "make_unique_names",
    "make_unique_stems",
]

EXPORT_FORMATS = tuple(WRITERS)
MASK_MODES = ("amodal", "visible")


@dataclass(frozen=True, eq=False)
class ExportImage:
    """One photo to export, with a `name` from `make_unique_names`.

    `scene` is None if the photo is unannotated. If `is_prediction`, masks are polygonised and a
    digest is written. `labels` is a parse's (height, width) map of class ids, which the label-map
    format writes instead of rasterising `scene`.
    """

    name: str
    scene: Scene | None
    photo: bytes | None = None
    split: str | None = None
    is_prediction: bool = False
    labels: NDArray[np.integer] | None = None


class Exporter:
    """Writes images in `format`, with `masks` one of `MASK_MODES`.

    `background` is whether uncovered pixels are background, and `ignored_names` are the classes
    excluded from training. `record_prediction` receives the SHA-256 of the photo and the
    fingerprint of each exported prediction.
    """

    def __init__(
        self,
        format: str,
        classes: Sequence[SceneClass],
        background: bool | None = None,
        *,
        masks: str = "amodal",
        ignored_names: Iterable[str] = (),
        record_prediction: Callable[[str, str], None] | None = None,
    ) -> None:
        if format not in WRITERS:
            raise UserError(f"Unknown format '{format}': expected one of {', '.join(WRITERS)}.")
        if masks not in MASK_MODES:
            raise UserError(f"Unknown masks '{masks}': expected one of {', '.join(MASK_MODES)}.")
        if background is None and any(scene_class.id == 0 for scene_class in classes):
            background = True
        self._format, self._is_label_map = WRITERS[format], format == "label-maps"
        # Ultralytics resolves a listed path relative to its list only if it starts with "./".
        self._list_prefix = "./" if format == "yolo" else ""
        self._masks, self._ignored_names = masks, list(ignored_names)
        self._record_prediction = record_prediction
        foreground_classes = [scene_class for scene_class in classes if scene_class.id]
        self._catalog = ClassCatalog(foreground_classes, background)

    def write_all(self, images: Iterable[ExportImage], sink: Sink) -> None:
        """Write a complete export in this process."""
        fragments = [self.write_batch([image], sink) for image in images]
        self.finish(lambda: fragments, sink)

    def write_batch(self, images: Iterable[ExportImage], sink: Sink) -> bytes:
        """Write the per-image files, and return a serialised fragment to pass to `finish`."""
        rows, sink = [], _validate_paths(sink)
        for image in images:
            name, data = _convert_photo(image)
            path = self._format.PHOTO_PREFIX + name
            if data is not None:
                sink(path, [data])
            if image.scene is not None:
                scene = image.scene
                if self._masks == "visible":
                    scene = remove_occluded_pixels(scene)
                item = ExportItem(name, scene, image.is_prediction, image.labels, image.split)
                result = self._format.write(item, self._catalog, sink)
                rows.append([path, image.split, item.digest, result])
                if image.is_prediction and self._record_prediction:
                    exported_scene = _get_exported_scene(item, self._catalog, self._is_label_map)
                    fingerprint = create_fingerprint(exported_scene)
                    for content in filter(None, {image.photo, data}):
                        self._record_prediction(hashlib.sha256(content).hexdigest(), fingerprint)
        return zlib.compress(json.dumps(rows).encode(), 1)

    def finish(self, iterate_fragments: Callable[[], Iterable[bytes]], sink: Sink) -> None:
        """Write the collection-level files. `iterate_fragments` is called once per pass."""

        def iterate_rows() -> Iterator[list[Any]]:
            for fragment in iterate_fragments():
                yield from json.loads(zlib.decompress(fragment))

        catalog, sink = self._catalog, _validate_paths(sink)
        self._format.finish(lambda: (result for *_, result in iterate_rows()), catalog, sink)
        lines_by_split, digests = defaultdict(list), {}
        for path, split, digest, _ in iterate_rows():
            if split:
                lines_by_split[split].append(f"{self._list_prefix}{path}\n".encode())
            if digest:
                digests[path] = digest
        for split, lines in lines_by_split.items():
            sink(f"{split}.txt", lines)
        background = [SceneClass(0, BACKGROUND, Kind.STUFF)] if catalog.background else []
        sink("classes.csv", [encode_classes_csv([*background, *catalog.classes])])
        manifest = ExportManifest(catalog.background, digests, self._ignored_names)
        sink(MANIFEST_NAME, [manifest.to_bytes()])


def _convert_photo(image: ExportImage) -> tuple[str, bytes | None]:
    """Return the name and content of the photo in a format that annotation tools can open."""
    if image.photo is None:
        return image.name, None
    data, suffix = photo.convert_to_portable(image.photo)
    return (image.name if data == image.photo else splitext(image.name)[0] + suffix), data


def _validate_paths(sink: Sink) -> Sink:
    def write_file(path: str, chunks: Iterable[bytes]) -> None:
        sink(validate_relative_path(path), chunks)

    return write_file


def _get_exported_scene(item: ExportItem, catalog: ClassCatalog, is_label_map: bool) -> Scene:
    """Return what the export contains of `item`: for a label map, one object per class."""
    if not is_label_map:
        return item.scene
    if item.labels is None:
        return item.source_scene
    name_by_id = {scene_class.id: scene_class.name for scene_class in catalog.classes}
    objects = [
        SceneObject(name_by_id[class_id], rle=rle.encode(mask, item.source_scene.shape))
        for class_id, mask in extract_regions(item.labels, name_by_id).items()
    ]
    return replace(item.source_scene, objects=objects)

"""The arguments of a format's `write` function."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from posixpath import splitext
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from datasets.formats.class_names import IGNORE
from datasets.formats.metadata import Fields, create_image_fields
from datasets.formats.outbound.polygonization import merge_mixed_geometry, polygonize_scene
from datasets.formats.prediction_digest import compute_scene_digest
from datasets.scene import BACKGROUND, Scene, SceneClass, SceneObject

Sink = Callable[[str, Iterable[bytes]], None]
"""Writes one file, given its relative POSIX path and its content in chunks."""


@dataclass(frozen=True)
class ClassCatalog:
    """An export's classes, and whether uncovered pixels are `background` (None if unknown)."""

    classes: Sequence[SceneClass]
    background: bool | None = None

    @cached_property
    def id_by_name(self) -> dict[str, int]:
        return {BACKGROUND: 0} | {scene_class.name: scene_class.id for scene_class in self.classes}

    @cached_property
    def index_by_name(self) -> dict[str, int]:
        """Consecutive class indices from 0, without the background."""
        return {scene_class.name: index for index, scene_class in enumerate(self.classes)}

    def collect_names(self, results: Iterable[Mapping[str, Any]]) -> tuple[list[str], list[str]]:
        """Return the labels and attribute names that a tool must declare for an export.

        Each of `results` has the `labels` and `attributes` that one image uses.
        """
        labels, attribute_names = dict.fromkeys(self.index_by_name), set()
        for result in results:
            labels |= dict.fromkeys(result["labels"])
            attribute_names.update(result["attributes"])
        return list(labels), sorted(attribute_names)


@dataclass(eq=False)
class ExportItem:
    """One annotated photo.

    A vector format writes `scene`. A raster format writes `labels`, or rasterises `source_scene`
    if that is None.
    """

    name: str
    source_scene: Scene
    is_prediction: bool = False
    labels: NDArray[np.integer] | None = None
    split: str | None = None

    @property
    def base_path(self) -> str:
        """`name` without its extension."""
        return splitext(self.name)[0]

    @cached_property
    def scene(self) -> Scene:
        """`source_scene` with each object as either polygons or a mask, never both."""
        if self.is_prediction:
            return polygonize_scene(self.source_scene)
        return merge_mixed_geometry(self.source_scene)

    @cached_property
    def digest(self) -> str:
        return compute_scene_digest(self.scene) if self.is_prediction else ""

    @property
    def image_metadata(self) -> Fields:
        """The fields that `RawAnnotation.apply_metadata` reads on import."""
        return create_image_fields(self.source_scene, self.digest)


def get_export_label(scene_object: SceneObject) -> str:
    """Return the label to write in a format that has no ignore flag."""
    return IGNORE if scene_object.ignore else scene_object.label


def encode_png(image: Image.Image, metadata: dict[str, str] | None = None) -> bytes:
    """Return `image` as a PNG with `metadata` in text chunks."""
    png_info, buffer = PngInfo(), io.BytesIO()
    for key, value in (metadata or {}).items():
        png_info.add_text(key, value)
    image.save(buffer, "PNG", pnginfo=png_info, compress_level=3)
    return buffer.getvalue()

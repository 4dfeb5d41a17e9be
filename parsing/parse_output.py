"""Write parses as files: `STEM.png`, `STEM.json` and the overlay, or an export format."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from posixpath import splitext
from typing import Any

from datasets.formats.outbound.polygonization import polygonize_mask, polygonize_scene
from datasets.formats.prediction_matching import create_fingerprint
from datasets.formats.writing import Exporter, ExportImage, Sink
from datasets.masks import rle
from datasets.photo import Photo, decode
from datasets.scene import SceneClass
from parsing.engine.structures.result import ParseResult
from parsing.parse_options import ParseOptions
from parsing.parse_serialization import filter_classes
from parsing.rendering import encode_label_map, render_overlay


@dataclass
class PhotoFile:
    """A photo's output `name` and its encoded `data`."""

    name: str
    data: bytes

    @cached_property
    def photo(self) -> Photo:
        return decode(self.data)

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


type ParsedPhoto = tuple[PhotoFile, ParseResult]


class ParseWriter:
    """Writes parses to which `options` has been applied, in batches like an `Exporter`.

    `record_prediction` receives the photo's SHA-256 and the fingerprint of each written parse.
    """

    def __init__(
        self,
        classes: Sequence[SceneClass],
        options: ParseOptions,
        record_prediction: Callable[[str, str], None] | None = None,
    ) -> None:
        self.options, self.record_prediction = options, record_prediction
        self.exporter = None
        if options.format:
            classes = filter_classes(classes, options.class_ids)
            self.exporter = Exporter(
                options.format, classes, classes[0].id == 0, record_prediction=record_prediction
            )

    def write_batch(self, parsed_photos: Iterable[ParsedPhoto], sink: Sink) -> bytes:
        """Write the per-photo files, and return a fragment to pass to `finish`."""
        if self.exporter:
            return self.exporter.write_batch(map(_convert_for_export, parsed_photos), sink)
        for file, parse in parsed_photos:
            stem, result = splitext(file.name)[0], build_result_json(parse, self.options.polygons)
            sink(f"{stem}.png", [encode_label_map(parse.labels)])
            sink(f"{stem}.json", [json.dumps(result).encode()])
            sink(f"{stem}.overlay.jpg", [render_overlay(file.photo.pixels, parse)])
            if self.record_prediction:
                for fingerprint in create_fingerprints(parse, self.options.polygons):
                    self.record_prediction(file.sha256, fingerprint)
        return b""

    def finish(self, iterate_fragments: Callable[[], Iterable[bytes]], sink: Sink) -> None:
        """Write the files that span all batches."""
        if self.exporter:
            self.exporter.finish(iterate_fragments, sink)


def build_result_json(parse: ParseResult, with_polygons: bool) -> dict[str, Any]:
    """Return the content of `STEM.json`.

    An instance's `polygons` are lists x1, y1, x2, y2, ... There are none if
    `polygonize_mask` cannot approximate the mask.
    """
    result = parse.as_json()
    for record in result["instances"] if with_polygons else ():
        mask = rle.decode(record["segmentation"]["counts"], parse.shape)
        polygons = polygonize_mask(mask, parse.shape) if mask.area else ()
        record["polygons"] = [polygon.ravel().tolist() for polygon in polygons]
    return result


def create_fingerprints(parse: ParseResult, with_polygons: bool) -> list[str]:
    """Return a fingerprint of each geometry in `STEM.json`: masks, and simplified polygons."""
    scene = parse.to_scene()
    scenes = [scene, polygonize_scene(scene)] if with_polygons else [scene]
    return list(map(create_fingerprint, scenes))


def _convert_for_export(parsed_photo: ParsedPhoto) -> ExportImage:
    file, parse = parsed_photo
    scene = parse.to_scene()
    return ExportImage(file.name, scene, file.data, is_prediction=True, labels=parse.labels)

"""COCOA (COCO Amodal): one record per image, with amodal polygons and their depth order."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from posixpath import basename
from typing import Any

from datasets.formats import metadata, syntax
from datasets.formats.class_names import NamedClass
from datasets.formats.file_source import FileSource, get_stem
from datasets.formats.inbound import geometry, splits
from datasets.formats.inbound.batch import ReadTask
from datasets.formats.inbound.order import sort_topologically
from datasets.formats.inbound.raw_annotations import (
    AnnotationEntry,
    OrderSemantics,
    RawAnnotation,
    RawObject,
    ScanContext,
    parse_image_shape,
    parse_label,
)
from datasets.scene import Kind

_SIGNATURE = re.compile(rb'"(isStuff|depth_constraint)"\s*:')


def scan(context: ScanContext) -> Iterator[AnnotationEntry]:
    kind_counts: defaultdict[str, Counter[Kind]] = defaultdict(Counter)

    def scan_file(file: str, data: bytes) -> Iterator[AnnotationEntry]:
        document = syntax.parse_json(data)
        is_per_image = "regions" in document
        image_by_id = {str(image["id"]): image for image in document.get("images", [])}
        split = None if is_per_image else splits.parse_split_name(get_stem(file))
        for number, record in enumerate([document] if is_per_image else document["annotations"], 1):
            with context.skip_log.catch_errors(file, f"annotation {number}"):
                image = image_by_id.get(str(record.get("image_id")), {})
                path = image.get("file_name") or basename(record.get("url", ""))
                labels = [parse_label(region.get("name")) for region in record["regions"]]
                for label, region in zip(labels, record["regions"], strict=True):
                    is_stuff = metadata.parse_flag(region.get("isStuff"))
                    kind_counts[label][Kind.STUFF if is_stuff else Kind.THING] += 1
                payload = json.dumps([image.get("height"), image.get("width"), record])
                yield AnnotationEntry(file, str(path), labels, payload, split, is_per_image)

    entries = list(context.scan_files(".json", _SIGNATURE, scan_file))
    context.classes += [
        NamedClass(label, kind=counts.most_common(1)[0][0])
        for label, counts in sorted(kind_counts.items())
    ]
    return iter(entries)


def read(task: ReadTask, source: FileSource, shared_data: dict[str, Any]) -> RawAnnotation:
    height, width, record = json.loads(task.payload)
    shape, regions = parse_image_shape(height, width), record["regions"]
    annotation = RawAnnotation(task.file, OrderSemantics.BACK_TO_FRONT, shape)
    for index in _sort_back_to_front(regions, record.get("depth_constraint") or ""):
        region, prefix = regions[index], f"{task.photo_name}: region"
        raw_object = RawObject.from_label(prefix, index + 1, region.get("name"))
        with annotation.catch_errors(raw_object):
            raw_object.polygons = [geometry.parse_polygon(region["segmentation"])]
            annotation.objects.append(raw_object)
    return annotation


def _sort_back_to_front(regions: list[dict[str, Any]], depth_constraint: str) -> list[int]:
    """Return the indices of `regions`, whose `order` counts from the front.

    `depth_constraint` takes precedence. Its pair "1-2" means that region 1 occludes region 2.
    """
    indices = range(len(regions))
    front_to_back = sorted(indices, key=lambda index: float(regions[index].get("order") or index))
    pairs = [
        (int(back) - 1, int(front) - 1)
        for front, back in re.findall(r"(\d+)\s*-\s*(\d+)", depth_constraint)
    ]
    valid_pairs = [(back, front) for back, front in pairs if back in indices and front in indices]
    return sort_topologically(front_to_back[::-1], valid_pairs)

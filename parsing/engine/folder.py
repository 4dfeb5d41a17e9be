"""Load collections from a directory or zip of annotated photos, without the service."""

import hashlib
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from datasets import photo
from datasets.formats.class_names import NamedClass, normalize_name
from datasets.formats.kind_inference import KindStatistics
from datasets.formats.reading import Order, read_batch, survey
from datasets.formats.report import SkipRecord
from datasets.scene import BACKGROUND, BACKGROUND_COVERAGE_THRESHOLD, Kind, Scene, SceneClass
from datasets.text_formatting import format_truncated_list
from parsing.engine.structures.collection import Collection, Example


def read_collections(path: Path | str, order: str = "auto") -> dict[str, Collection]:
    """Return the annotated photos under `path` by split name, with their encoded bytes in memory.

    A photo without a split goes to "train". Skipped files and objects raise one warning per reason.
    """
    path = Path(path)
    source = survey(path, Order(order))
    kind_statistics, skip_records = KindStatistics(), list(source.skipped)
    examples_by_split = defaultdict(list)
    covered_area = total_area = 0
    for item in (item for batch in source.batches for item in read_batch(path, batch)):
        skip_records += item.skip_log
        if item.data and item.scene and not item.is_prediction:
            examples_by_split[item.split or "train"].append(_create_example(item.data, item.scene))
            kind_statistics.add_item(item, item.scene)
            covered_area += item.covered_area
            total_area += item.shape[0] * item.shape[1]
    for reason, file_names in _group_files_by_reason(skip_records).items():
        warnings.warn(f"{format_truncated_list(file_names)}: {reason}", stacklevel=2)

    classes = _build_classes(source.classes, kind_statistics)
    has_background = source.background
    if has_background is None:
        has_background = covered_area < BACKGROUND_COVERAGE_THRESHOLD * total_area
    if has_background:
        classes = (SceneClass(0, BACKGROUND, Kind.STUFF), *classes)
    return {split: Collection(classes, examples) for split, examples in examples_by_split.items()}


def _group_files_by_reason(skip_records: Iterable[SkipRecord]) -> dict[str, list[str]]:
    files_by_reason = defaultdict(list)
    for reason, file_name in dict.fromkeys((record.reason, record.file) for record in skip_records):
        files_by_reason[reason].append(file_name)
    return files_by_reason


def _create_example(photo_bytes: bytes, scene: Scene) -> Example:
    # Models store both hashes to recognise their training images, so the inputs must not change.
    object_rows = [
        (item.label, item.ignore, item.rle, [polygon.tolist() for polygon in item.polygons])
        for item in scene.objects
    ]
    return Example(
        photo_hash=hashlib.sha256(photo_bytes).hexdigest(),
        annotation_hash=hashlib.sha256(repr(object_rows).encode()).hexdigest(),
        shape=scene.shape,
        photo=lambda: photo.decode(photo_bytes),
        scene=lambda: scene,
    )


def _build_classes(
    named_classes: Sequence[NamedClass], kind_statistics: KindStatistics
) -> tuple[SceneClass, ...]:
    """Return the classes, with missing ids assigned and missing kinds inferred."""
    unused_ids = count(1 + max((named.id or 0 for named in named_classes), default=0))
    return tuple(
        SceneClass(
            named.id or next(unused_ids),
            named.name,
            named.kind or kind_statistics.infer_kind(normalize_name(named.name)),
        )
        for named in named_classes
    )

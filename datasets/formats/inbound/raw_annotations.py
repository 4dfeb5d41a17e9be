"""The results of a format's `scan` (annotation entries) and `read` (raw annotations)."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datasets.formats import limits, syntax
from datasets.formats.class_names import NamedClass, normalize_name
from datasets.formats.class_tables import ClassTableRow
from datasets.formats.file_source import FileSource, get_suffix
from datasets.formats.report import SkipLog
from datasets.masks.mask import Mask, Shape
from datasets.scene import AttributeValue
from ftsite.errors import UserError

LazyMask = Mask | Callable[[], Mask]
"""A mask, or a function that decodes it, so that only one large mask is in memory at a time."""

_MIN_DEFERRED_PIXELS = 2**20


@dataclass
class AnnotationEntry:
    """The annotation of one image, located in `file`, which refers to the image as `photo_path`.

    `payload` is JSON-serialisable input to the format's `read`, so that a multi-image file is
    parsed once. If `is_per_image`, the file annotates no other image and its stem may identify
    the photo. If `is_embedded`, it contains a copy of the photo. Of two entries for one image, the
    one with the lower `rank` is read.
    """

    file: str
    photo_path: str
    labels: list[str] = field(default_factory=list)
    payload: Any = None
    split: str | None = None
    is_per_image: bool = True
    is_embedded: bool = False
    rank: int = 0
    format: str = ""

    @property
    def object_name(self) -> str:
        """The identifier of this entry within `file`, for the skip log."""
        return "" if self.is_per_image else self.photo_path


@dataclass
class ScanContext:
    """The state of a survey, which the formats' `scan` functions update in sequence.

    `claimed_files` belong to an annotation, so they are neither photos nor offered to later
    formats. `shared_data` is JSON-serialisable data common to many entries, copied to every batch.
    `known_photo_names` are the photos that the target dataset already has. `warnings` describe
    probable misreads of the whole collection.
    """

    source: FileSource
    skip_log: SkipLog
    class_tables: dict[str, list[ClassTableRow]]
    report_progress: Callable[[float], None]
    entries: list[AnnotationEntry] = field(default_factory=list)
    classes: list[NamedClass] = field(default_factory=list)
    claimed_files: set[str] = field(default_factory=set)
    shared_data: dict[str, Any] = field(default_factory=dict)
    background: bool | None = None
    known_photo_names: Sequence[str] = ()
    warnings: list[str] = field(default_factory=list)

    def scan_files(
        self,
        suffix: str,
        signature: re.Pattern[bytes],
        scan_file: Callable[[str, bytes], Iterable[AnnotationEntry]],
    ) -> Iterator[AnnotationEntry]:
        """Claim each file with `suffix` that contains `signature`, and yield its entries."""
        for file in self.get_unclaimed_files(suffix):
            self.claimed_files.add(file)
            with self.skip_log.catch_errors(file):
                data = self.source.read_file(file)
                if not data.strip():
                    raise UserError("The file is empty.")
                if signature.search(syntax.remove_null_bytes(data)):
                    yield from list(scan_file(file, data))
                else:
                    self.claimed_files.remove(file)
            self.report_progress(len(self.claimed_files) / len(self.source.names))

    def get_unclaimed_files(self, *suffixes: str) -> list[str]:
        return [
            name
            for name in self.source.names
            if get_suffix(name) in suffixes and name not in self.claimed_files
        ]


@dataclass
class RawObject:
    """An object in the coordinates of its file. `display_name` identifies it in the skip log.

    Raw objects with equal `label` and `group_id` are merged. `parent_id` is the `id` of the object
    that this one is a part of. A higher `layer` is in front; equal layers state no order.
    """

    display_name: str
    label: str
    polygons: list[NDArray[np.float64]] = field(default_factory=list)
    masks: list[LazyMask] = field(default_factory=list)
    ignore: bool = False
    score: float | None = None
    group_id: str | None = None
    id: str | None = None
    parent_id: str | None = None
    layer: float | None = None
    attributes: dict[str, AttributeValue] = field(default_factory=dict)
    is_box: bool = False

    @classmethod
    def from_label(cls, prefix: str, number: object, label: object) -> RawObject:
        """Return an object without geometry, with a display name such as "shape 3 (car)"."""
        name = parse_label(label)
        return cls(f"{prefix} {number} ({name})" if name else f"{prefix} {number}", name)

    def iterate_masks(self) -> Iterator[Mask]:
        return (mask if isinstance(mask, Mask) else mask() for mask in self.masks)


class OrderSemantics(Enum):
    """The meaning of the order of `RawAnnotation.objects`."""

    BACK_TO_FRONT = auto()
    UNKNOWN = auto()
    VISIBLE_ONLY = auto()  # The masks are modal, so they are disjoint and have no occlusion order.


@dataclass
class RawAnnotation:
    """An image's objects, in the coordinate system of the annotation tool.

    `declared_shape` is the image size according to the file, and `is_exif_applied` whether the tool
    applies the EXIF orientation; each is None if unknown. `is_order_inferred` and
    `exported_digests` come from export metadata. A format that does not use the scene digest sets
    `digest` to the value to compare with `exported_digests`.

    `is_reviewed` is false if the tool lists every frame, so that an empty one is no evidence of a
    negative example. `is_prediction` is true if the format marks the objects as a model's. If
    `is_normalized`, polygon coordinates are fractions of the upright photo's width and height.
    `warnings` are fixed sentences, which an import counts over its images.
    """

    file: str
    order_semantics: OrderSemantics
    declared_shape: Shape | None = None
    is_exif_applied: bool | None = None
    objects: list[RawObject] = field(default_factory=list)
    skip_log: SkipLog = field(default_factory=SkipLog)
    embedded_image: bytes | None = None
    is_order_inferred: bool = False
    exported_digests: set[str] = field(default_factory=set)
    digest: str | None = None
    is_reviewed: bool = True
    is_prediction: bool = False
    is_normalized: bool = False
    warnings: list[str] = field(default_factory=list)

    def catch_errors(self, raw_object: RawObject) -> AbstractContextManager[None]:
        return self.skip_log.catch_errors(self.file, raw_object.display_name)

    def log_issue(self, reason: str, raw_object: RawObject | None = None) -> None:
        self.skip_log.add_entry(self.file, reason, raw_object.display_name if raw_object else "")

    def apply_metadata(self, metadata: dict[str, Any]) -> None:
        """Apply `metadata` from `ExportItem.image_metadata`."""
        self.is_order_inferred |= metadata.get("order") == "inferred"
        if metadata.get("prediction"):
            self.exported_digests.add(str(metadata["prediction"]))

    def check_readable(self) -> None:
        """Raise `UserError` if every shape was invalid, which must not count as a negative."""
        if self.skip_log and not self.objects:
            raise UserError("No shape could be read, so the photo is left unannotated.")

    def merge_groups(self) -> list[RawObject]:
        """Return the objects with each group merged into one, at the index of its last member."""
        merged: dict[object, RawObject] = {}
        for index, raw_object in enumerate(self.objects):
            group_id = raw_object.group_id
            key = index if group_id is None else (normalize_name(raw_object.label), group_id)
            first_member = merged.pop(key, raw_object)
            if first_member is not raw_object:
                first_member.polygons += raw_object.polygons
                first_member.masks += raw_object.masks
                first_member.attributes = raw_object.attributes | first_member.attributes
                first_member.is_box = False
                layers = {first_member.layer, raw_object.layer}
                first_member.layer = max((z for z in layers if z is not None), default=None)
            merged[key] = first_member
        limits.check_limit(len(merged), limits.MAX_OBJECTS, "object count")
        return list(merged.values())


def defer_mask(mask: Mask) -> LazyMask:
    """Return `mask` if it is small, else a function that restores it from a compressed copy."""
    if mask.pixels.size < _MIN_DEFERRED_PIXELS:
        return mask
    box, size = mask.box, mask.pixels.size
    compressed = zlib.compress(np.packbits(mask.pixels).tobytes(), 1)

    def restore_mask() -> Mask:
        bits = np.unpackbits(np.frombuffer(zlib.decompress(compressed), np.uint8), count=size)
        return Mask(box.top, box.left, bits.view(bool).reshape(box.shape))

    return restore_mask


def parse_label(label: object) -> str:
    return "" if label is None else str(label).strip()


def parse_image_shape(height: object, width: object) -> Shape | None:
    """Return (height, width), or None if either is missing, not a number or less than 1."""
    rows, columns = _parse_finite_float(height), _parse_finite_float(width)
    return (int(rows), int(columns)) if rows and columns and min(rows, columns) >= 1 else None


def _parse_finite_float(value: Any) -> float | None:
    try:
        number = float(value)
    except TypeError, ValueError, OverflowError:
        return None
    return number if np.isfinite(number) else None

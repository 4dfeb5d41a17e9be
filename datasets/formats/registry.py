"""The supported formats, and the interfaces that a format module implements."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from datasets.formats import (
    cityscapes,
    coco,
    cocoa,
    cvat,
    label_maps,
    label_studio,
    labelme_json,
    labelme_xml,
    pascal_voc,
    via,
    yolo,
)
from datasets.formats.file_source import FileSource
from datasets.formats.inbound.batch import ReadTask
from datasets.formats.inbound.raw_annotations import AnnotationEntry, RawAnnotation, ScanContext
from datasets.formats.outbound.export_item import ClassCatalog, ExportItem, Sink


class Reader(Protocol):
    def scan(self, context: ScanContext) -> Iterable[AnnotationEntry]:
        """Claim the format's files, and return an entry for each image that they annotate."""

    def read(
        self, task: ReadTask, source: FileSource, shared_data: dict[str, Any]
    ) -> RawAnnotation:
        """Parse and return the annotation of one image."""


class Writer(Protocol):
    PHOTO_PREFIX: str
    """The directory of an export's photos with a trailing slash, or "" for the root."""

    def write(self, item: ExportItem, catalog: ClassCatalog, sink: Sink) -> Any:
        """Write the per-image files, and return a JSON-serialisable result for `finish`."""

    def finish(
        self, iterate_results: Callable[[], Iterable[Any]], catalog: ClassCatalog, sink: Sink
    ) -> None:
        """Write the collection-level files from the results of `write`."""


# In order of precedence: of two annotations of one photo, the earlier is more likely the original.
# Label Studio and COCOA must precede COCO, whose signature their files also match.
FORMATS: dict[str, Reader] = {
    "labelme-xml": labelme_xml,
    "labelme-json": labelme_json,
    "cvat": cvat,
    "label-studio": label_studio,
    "via": via,
    "cityscapes": cityscapes,
    "cocoa": cocoa,
    "coco": coco,
    "pascal-voc": pascal_voc,
    "yolo": yolo,
    "label-maps": label_maps,
}
WRITERS: dict[str, Writer] = {
    "labelme-xml": labelme_xml,
    "labelme-json": labelme_json,
    "cvat": cvat,
    "coco": coco,
    "yolo": yolo,
    "label-studio": label_studio,
    "label-maps": label_maps,
}

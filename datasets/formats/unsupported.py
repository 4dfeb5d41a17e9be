"""Identification of annotation formats that are not read, so that a message can name them."""

import re

from datasets.formats import syntax
from datasets.formats.file_source import get_suffix

SUFFIXES = (".json", ".ndjson", ".jsonl", ".manifest", ".csv", ".xml", ".txt")

_HEAD_BYTES = 2**16
# Format name -> suffixes, and a pattern that the start of such a file contains.
_SIGNATURES = {
    "Supervisely JSON": ((".json",), rb'"classTitle"\s*:'),
    "Labelbox JSON": ((".json", ".ndjson"), rb'"(data_row|Labeled Data)"\s*:'),
    "V7 Darwin JSON": ((".json",), rb'"slot_names"\s*:|darwin-json'),
    "Datumaro JSON": ((".json",), rb'"dm_format_version"|"label_id"\s*:'),
    "VoTT JSON": ((".json",), rb'"asset"\s*:\s*\{'),
    "VIA 3 JSON": ((".json",), rb'"vid_list"\s*:'),
    "SuperAnnotate JSON": ((".json",), rb'"instances"\s*:\s*\['),
    "BDD100K (Scalabel) JSON": ((".json",), rb'"(poly2d|box2d)"\s*:'),
    "Create ML JSON": ((".json",), rb'"coordinates"\s*:\s*\{'),
    "GeoJSON": ((".json",), rb'"FeatureCollection"'),
    "COCO results JSON": ((".json",), rb'\A\W*\[\s*\{.*?"image_id"\s*:'),
    "SageMaker Ground Truth manifest": ((".manifest", ".jsonl"), rb'"source-ref"\s*:'),
    "VIA CSV": ((".csv",), rb"region_shape_attributes"),
    "Open Images CSV": ((".csv",), rb"ImageID,.*LabelName"),
    "TensorFlow Object Detection CSV": ((".csv",), rb"xmin.ymin.xmax.ymax"),
    "ASAP XML": ((".xml",), rb"<ASAP_Annotations"),
    "dlib XML": ((".xml",), rb"<dataset>.*<box "),
    "KITTI text": ((".txt",), rb"\A[A-Za-z_]+( -?[\d.]+){14}"),
    "DOTA text": ((".txt",), rb"(\A|\n)(-?[\d.]+ ){8}[A-Za-z]"),
}


def identify_format(name: str, data: bytes) -> str | None:
    """Return the name of the unsupported format of the file `name`, or None if it is unknown."""
    head = syntax.remove_null_bytes(data[:_HEAD_BYTES])
    for format_name, (suffixes, pattern) in _SIGNATURES.items():
        if get_suffix(name) in suffixes and re.search(pattern, head, re.DOTALL):
            return format_name
    return None

"""Label Studio JSON: a list of tasks, each with an image URL, annotations and predictions."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from posixpath import basename
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

from datasets import photo
from datasets.formats import syntax
from datasets.formats.file_source import FileSource, get_suffix
from datasets.formats.inbound.batch import ReadTask
from datasets.formats.inbound.raw_annotations import (
    AnnotationEntry,
    OrderSemantics,
    RawAnnotation,
    ScanContext,
)
from datasets.formats.outbound.export_item import ClassCatalog, ExportItem, Sink, get_export_label
from datasets.formats.prediction_digest import SOFTWARE_NAME, find_export_files
from datasets.formats.tools import label_studio_results
from datasets.formats.tools.label_studio_config import LabelConfig, create_label_config
from datasets.formats.tools.label_studio_results import METADATA_KEY
from ftsite.errors import UserError

PHOTO_PREFIX = "images/"
CONFIG_NAME = "label_config.xml"

# A list of tasks or of JSON-MIN rows, or one task. Anchored, since a COCO file can be large.
_SIGNATURE = re.compile(
    rb'\A\W*?(?:\[\s*\{.*?"(?:data"\s*:\s*\{|original_width")|\{.{0,4096}?"result"\s*:\s*\[)',
    re.DOTALL,
)
_UPLOAD_PREFIX_PATTERN = re.compile(r"^[0-9a-f]{8}-")


def scan(context: ScanContext) -> Iterator[AnnotationEntry]:
    photo_names = (*context.known_photo_names, *context.source.image_names)
    name_by_upload_name = {_get_upload_name(name): basename(name) for name in photo_names}

    def scan_file(file: str, data: bytes) -> Iterator[AnnotationEntry]:
        document = syntax.parse_json(data)
        for number, record in enumerate(document if isinstance(document, list) else [document], 1):
            with context.skip_log.catch_errors(file, f"task {number}"):
                task = _normalize_task(record)
                path = _get_photo_path(task["data"], name_by_upload_name)
                annotations = [
                    annotation
                    for annotation in task.get("annotations") or task.get("completions") or []
                    if not annotation.get("was_cancelled")
                ]
                if not (candidates := annotations or task.get("predictions")):
                    continue
                if len(annotations) > 1:
                    reason = (
                        "The task has several annotations; the ground truth or latest was read."
                    )
                    context.skip_log.add_entry(file, reason, path)
                results = max(reversed(candidates), key=_rank_annotation)["result"]
                labels = label_studio_results.list_labels(results)
                if results and not labels:
                    raise UserError("The annotation has no regions, only image-level fields.")
                image_metadata = (task.get("meta") or {}).get(METADATA_KEY, {})
                payload = json.dumps([results, not annotations, image_metadata])
                yield AnnotationEntry(file, path, labels, payload, is_per_image=False)

    context.claimed_files.update(find_export_files(context.source, CONFIG_NAME))
    return context.scan_files(".json", _SIGNATURE, scan_file)


def read(task: ReadTask, source: FileSource, shared_data: dict[str, Any]) -> RawAnnotation:
    results, is_prediction, image_metadata = json.loads(task.payload)
    annotation = RawAnnotation(task.file, OrderSemantics.BACK_TO_FRONT, is_exif_applied=True)
    annotation.is_prediction = is_prediction
    annotation.apply_metadata(image_metadata)
    label_studio_results.add_results(annotation, results, f"{task.photo_name}: ")
    return annotation


def write(item: ExportItem, catalog: ClassCatalog, sink: Sink) -> dict[str, Any]:
    results = label_studio_results.convert_scene_to_results(item.scene, digest=item.digest)
    url = f"/data/local-files/?d={quote(PHOTO_PREFIX + item.name)}"
    task = {"data": {LabelConfig.data_key: url}, "meta": {METADATA_KEY: item.image_metadata}}
    if item.is_prediction:
        lists: dict[str, Any] = {
            "predictions": [{"model_version": SOFTWARE_NAME, "result": results}]
        }
    else:
        lists = {"annotations": [{"result": results}]}
    return {
        "json": json.dumps(task | lists),
        "labels": sorted(set(map(get_export_label, item.scene.objects))),
        "attributes": sorted({name for entry in item.scene.objects for name in entry.attributes}),
    }


def finish(iterate_results: Callable[[], Iterable[Any]], catalog: ClassCatalog, sink: Sink) -> None:
    def iterate_chunks() -> Iterator[str]:
        yield "["
        for index, result in enumerate(iterate_results()):
            yield (",\n" if index else "\n") + result["json"]
        yield "\n]\n"

    sink("tasks.json", map(str.encode, iterate_chunks()))
    sink(CONFIG_NAME, [create_label_config(*catalog.collect_names(iterate_results())).encode()])


def _normalize_task(record: Any) -> dict[str, Any]:
    """Return a task of the JSON export, given that, a JSON-MIN row or a storage's annotation."""
    if not isinstance(record, dict):
        raise UserError("The task is not a JSON object.")
    if "data" in record:
        return record
    if "result" in record:
        return {"data": record["task"]["data"], "annotations": [record]}
    results = [
        value | {"type": key, "value": value}
        for values in record.values()
        if isinstance(values, list)
        for value in values
        if isinstance(value, dict)
        for key in value
        if key.endswith("labels")
    ]
    # JSON-MIN does not distinguish a skipped task from one without objects.
    return {"data": record, "annotations": [{"result": results}] if results else []}


def _rank_annotation(annotation: dict[str, Any]) -> tuple[bool, str]:
    timestamp = annotation.get("updated_at") or annotation.get("created_at") or ""
    return bool(annotation.get("ground_truth")), str(timestamp)


def _get_upload_name(path: str) -> str:
    """Return the file name that Label Studio gives an upload, without its random prefix."""
    return re.sub(r"[^-\w.]", "", basename(path).replace(" ", "_"))


def _get_photo_path(data: dict[str, Any], name_by_upload_name: dict[str, str]) -> str:
    """Return the path in the first URL of a task's `data` that refers to an image."""
    for value in data.values():
        url = urlsplit(value if isinstance(value, str) else "")
        path = parse_qs(url.query).get("d", [unquote(url.path)])[0]
        if get_suffix(path) not in photo.SUFFIXES:
            continue
        if "/upload/" not in url.path or basename(path) in name_by_upload_name:
            return path
        upload_name = _UPLOAD_PREFIX_PATTERN.sub("", basename(path))
        return name_by_upload_name.get(upload_name, upload_name)
    raise UserError("The task's `data` has no URL of an image file.")

"""Label maps: an image or MATLAB array with a class value per pixel, and a class table."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from datasets.formats.class_names import IGNORE, normalize_name
from datasets.formats.file_source import FileSource
from datasets.formats.inbound import pixel_maps
from datasets.formats.inbound.batch import ReadTask
from datasets.formats.inbound.maps import legend as legends
from datasets.formats.inbound.maps.scanning import scan_label_maps
from datasets.formats.inbound.maps.statistics import load_map
from datasets.formats.inbound.pixel_maps import PixelMap
from datasets.formats.inbound.raw_annotations import (
    OrderSemantics,
    RawAnnotation,
    RawObject,
    defer_mask,
)
from datasets.formats.inbound.transforms import has_same_aspect_ratio
from datasets.formats.outbound.export_item import ClassCatalog, ExportItem, Sink, encode_png
from datasets.formats.prediction_digest import SOFTWARE_NAME, compute_digest
from datasets.masks import raster
from datasets.masks.mask import Mask
from datasets.scene import BACKGROUND
from ftsite.errors import UserError

PHOTO_PREFIX = "images/"

UNEXPLAINED_VALUES_WARNING = (
    "The label map has pixel values that no class explains; they were left unlabelled."
)

_MAX_REPORTED_VALUES = 8

scan = scan_label_maps


def read(task: ReadTask, source: FileSource, shared_data: dict[str, Any]) -> RawAnnotation:
    if isinstance(task.payload, list):
        return _read_layers(task, source)
    legend = legends.Legend.from_json(shared_data[task.payload])
    stored_map = load_map(task.file, source)
    label_map, name_by_value = legend.apply(stored_map)
    annotation = RawAnnotation(task.file, OrderSemantics.VISIBLE_ONLY, label_map.shape)
    annotation.apply_metadata(stored_map.metadata)
    if stored_map.metadata.get("Software") == SOFTWARE_NAME:
        annotation.is_exif_applied = True
    present_values = pixel_maps.find_unique_values(label_map.values)
    _report_unexplained_values(annotation, label_map, set(present_values) - name_by_value.keys())
    name_by_value = {
        value: name for value, name in name_by_value.items() if not legends.is_void_name(name)
    }
    if annotation.exported_digests or task.exported_digest:
        annotation.digest = _compute_map_digest(label_map.values, name_by_value)

    values_by_region: dict[object, list[int]] = {}
    for value in present_values:
        if (key := normalize_name(name_by_value.get(value, BACKGROUND))) != BACKGROUND:
            values_by_region.setdefault(value if legend.has_instances else key, []).append(value)
    for values in values_by_region.values():
        mask = _select_values(label_map, values)
        annotation.objects += _create_objects(name_by_value[values[0]], mask, legend.has_instances)

    # Uncovered pixels may become background. Unlabelled pixels therefore need an ignore region if
    # the map represents the remainder separately: as a background class, or as an unlisted 0.
    unlisted_values = ignored_values = set(present_values) - name_by_value.keys()
    if BACKGROUND not in map(normalize_name, name_by_value.values()):
        ignored_values = unlisted_values - {0} if 0 in unlisted_values else set()
    if ignored_values:
        annotation.objects += _create_objects(
            IGNORE, _select_values(label_map, ignored_values), True
        )
    return annotation


def write(item: ExportItem, catalog: ClassCatalog, sink: Sink) -> None:
    max_class_id = max(catalog.id_by_name.values())
    if max_class_id >= 65535:
        raise UserError(
            f"A label map cannot store the class id {max_class_id}; the maximum is 65534. "
            "Choose another format."
        )
    dtype = np.uint8 if max_class_id < 255 else np.uint16
    values: NDArray = _rasterize_scene(item, catalog, dtype) if item.labels is None else item.labels
    values = values.astype(dtype, copy=False)
    metadata = {"Software": SOFTWARE_NAME}
    if item.is_prediction:
        name_by_value = {class_id: name for name, class_id in catalog.id_by_name.items()}
        metadata["prediction"] = item.digest = _compute_map_digest(values, name_by_value)
    sink(f"labels/{item.base_path}.png", [encode_png(Image.fromarray(values), metadata)])


def finish(iterate_results: Callable[[], Iterable[Any]], catalog: ClassCatalog, sink: Sink) -> None:
    """Write nothing: `Exporter.finish` writes the class table for every format."""


def _read_layers(task: ReadTask, source: FileSource) -> RawAnnotation:
    """Return the objects of one photo's binary masks, which may overlap."""
    semantics = OrderSemantics.UNKNOWN if len(task.payload) > 1 else OrderSemantics.VISIBLE_ONLY
    annotation = RawAnnotation(task.file, semantics)
    for file, name, is_instance, is_inverted in task.payload:
        with annotation.skip_log.catch_errors(file):
            label_map = load_map(file, source)
            shape = annotation.declared_shape = annotation.declared_shape or label_map.shape
            if not has_same_aspect_ratio(label_map.shape, shape):
                raise UserError(f"The mask's aspect ratio differs from that of {task.file}.")
            mask = Mask.from_array(legends.threshold_map(label_map) != is_inverted)
            mask = raster.resample_mask(mask, label_map.shape, shape)
            if mask.area and normalize_name(name) != BACKGROUND:
                label = IGNORE if legends.is_void_name(name) else name
                annotation.objects += _create_objects(label, mask, is_instance)
    return annotation


def _report_unexplained_values(
    annotation: RawAnnotation, label_map: PixelMap, unnamed_values: set[int]
) -> None:
    void_values = legends.VOID_COLOURS if label_map.is_colour else legends.VOID_INDICES
    if not (values := sorted(unnamed_values - void_values - {0})):
        return
    share = _select_values(label_map, values).area / label_map.values.size
    texts = [legends.format_value(value, label_map.is_colour) for value in values]
    if len(texts) > _MAX_REPORTED_VALUES:
        texts[_MAX_REPORTED_VALUES:] = [f"{len(texts) - _MAX_REPORTED_VALUES:,} more values"]
    annotation.log_issue(
        f"The class table has no row for {', '.join(texts)}: "
        f"{100 * share:.3g}% of the pixels were left unlabelled."
    )
    annotation.warnings.append(UNEXPLAINED_VALUES_WARNING)


def _select_values(label_map: PixelMap, values: Collection[int]) -> Mask:
    """Return the mask of the pixels that have one of `values`."""
    if len(values) == 1:
        return Mask.from_array(label_map.values == next(iter(values)))
    return Mask.from_array(np.isin(label_map.values, list(values)))


def _create_objects(label: str, mask: Mask, is_instance: bool) -> Iterator[RawObject]:
    """Yield one object if `is_instance`, else one per connected component of `mask`."""
    for component in [mask] if is_instance else pixel_maps.find_connected_components(mask):
        yield RawObject(label, label, masks=[defer_mask(component)])


def _compute_map_digest(values: NDArray[np.integer], name_by_value: dict[int, str]) -> str:
    return compute_digest(
        (name_by_value[value], Mask.from_array(values == value))
        for value in pixel_maps.find_unique_values(values)
        if value and value in name_by_value
    )


def _rasterize_scene(
    item: ExportItem, catalog: ClassCatalog, dtype: type[np.unsignedinteger]
) -> NDArray:
    """Return (height, width) class ids: 0 if uncovered, the maximum of `dtype` if ignored."""
    scene, void_value = item.source_scene, np.iinfo(dtype).max
    values = np.zeros(scene.shape, dtype)
    for scene_object in scene.objects:
        class_id = catalog.id_by_name.get(scene_object.label, void_value)
        mask = scene.compute_mask(scene_object)
        mask.paint(values, void_value if scene_object.ignore else class_id)
    return values

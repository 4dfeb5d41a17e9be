"""The survey of label maps, which pairs each with its photo and a `Legend`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from posixpath import dirname

from datasets.formats.class_names import NamedClass, normalize_name
from datasets.formats.class_tables import ClassTableRow
from datasets.formats.file_source import get_suffix
from datasets.formats.inbound.maps import background, tables
from datasets.formats.inbound.maps.files import MapFile, find_label_maps
from datasets.formats.inbound.maps.layers import Layer, find_layers
from datasets.formats.inbound.maps.legend import is_void_name
from datasets.formats.inbound.maps.legend_inference import InferredLegend, infer_legend
from datasets.formats.inbound.maps.statistics import (
    ValueCounts,
    collect_statistics,
    load_map,
    select_sample,
)
from datasets.formats.inbound.raw_annotations import AnnotationEntry, ScanContext
from datasets.formats.report import MALFORMED_VALUE_ERRORS
from datasets.scene import BACKGROUND
from ftsite.errors import UserError

UNNAMED_CLASS = "object"

_INSTANCE_MAP_PATTERN = re.compile(r"instance(?!ids)|segmentationobject", re.I)


def scan_label_maps(context: ScanContext) -> Iterator[AnnotationEntry]:
    """Yield the entries. A payload is a legend's key in `shared_data`, or a list of layers."""
    map_files = {map_file.path.name: map_file for map_file in find_label_maps(context)}
    if not map_files:
        return
    if not context.entries:
        context.classes = [row for row in context.classes if not is_void_name(row.name)]
    for table_file, rows, files in tables.assign_tables(list(map_files), context):
        layers = find_layers([map_files[file] for file in files])
        statistics = collect_statistics(select_sample(files) if layers else [], context)
        if layers and statistics.is_binary():
            yield from _scan_layers(layers, rows, statistics.count_levels(), context)
            unresolved = [map_files[file] for file in files if not map_files[file].photo_name]
            yield from (AnnotationEntry(item.path.name, item.photo_path) for item in unresolved)
            continue
        with context.skip_log.catch_errors(map_files[files[0]].path.glob):
            key, names = _store_legend(table_file, rows, files, context)
            yield from (_create_entry(map_files[file], key, names, context) for file in files)


def _scan_layers(
    layers: list[Layer], rows: list[ClassTableRow], levels: ValueCounts, context: ScanContext
) -> Iterator[AnnotationEntry]:
    glob = layers[0].map_file.path.glob
    if is_inverted := bool(levels.total) and background.has_white_background(levels):
        context.warnings.append(_format_warning(glob, background.INVERSION_WARNING))
    names = [row.name for row in rows if normalize_name(row.name) != BACKGROUND]
    name_by_text = {str(row.id): row.name for row in rows if row.id is not None}
    name_by_text[""] = names[0] if len(names) == 1 else UNNAMED_CLASS
    entries: dict[str, AnnotationEntry] = {}
    file_counts: defaultdict[str, int] = defaultdict(int)
    for layer in layers:
        map_file, name = layer.map_file, name_by_text.get(layer.name, layer.name)
        entry = entries.setdefault(
            map_file.photo_name, AnnotationEntry(map_file.path.name, map_file.photo_path, [], [])
        )
        entry.labels.append(name)
        entry.payload.append([map_file.path.name, name, layer.is_instance, is_inverted])
        file_counts[name] += 1
    summary = ", ".join(f"{name} ({count:,})" for name, count in file_counts.items())
    reason = f"Each file was read as a binary mask of the class that its path names: {summary}."
    context.skip_log.add_entry(glob, reason)
    if not context.entries:
        context.background = True
    yield from entries.values()


def _store_legend(
    table_file: str, rows: list[ClassTableRow], files: list[str], context: ScanContext
) -> tuple[str, list[str]]:
    """Put the legend of `files` in `shared_data`, and return its key and its class names."""
    table_file, rows, result = _infer_table_legend(table_file, rows, files, context)
    legend, location = result.legend, table_file or dirname(files[0]) or files[0]
    if not rows and all(map(_INSTANCE_MAP_PATTERN.search, files)):
        legend.has_instances = True
        for name_by_value in (legend.name_by_index, legend.name_by_colour):
            name_by_value |= {
                value: UNNAMED_CLASS if value else BACKGROUND for value in name_by_value
            }
        result.notes.append(f"Each value was read as one object of the class `{UNNAMED_CLASS}`.")
    elif not rows and get_suffix(files[0]) != ".mat":
        result.notes.append(
            "No class table was found, so each class is named after its value. "
            "Add a classes.csv with `id` and `name`, or rename the classes."
        )
    for note in result.notes:
        context.skip_log.add_entry(location, note)
    key = f"legend of {files[0]}"
    context.shared_data[key] = legend.to_json()

    ids = {name: index for index, name in reversed(legend.name_by_index.items())}
    all_names = [
        *(row.name for row in rows),
        *legend.name_by_index.values(),
        *legend.name_by_colour.values(),
    ]
    all_names = [name for name in dict.fromkeys(all_names) if not is_void_name(name)]
    names = [name for name in all_names if normalize_name(name) != BACKGROUND]
    if context.entries:  # Maps that only duplicate another format must not add classes.
        return key, names
    context.classes += [NamedClass(name, ids.get(name)) for name in names]
    if len(names) < len(all_names):
        context.background = True
    context.warnings += [_format_warning(location, warning) for warning in result.warnings]
    return key, []


def _format_warning(location: str, warning: str) -> str:
    return f"{location}: {warning} Check the classes of a few photos."


def _infer_table_legend(
    table_file: str, rows: list[ClassTableRow], files: list[str], context: ScanContext
) -> tuple[str, list[ClassTableRow], InferredLegend]:
    """Return the table's file and rows, searching for a table if `rows` is empty, and the legend.

    All maps are read unless the table, as written, explains a sample of them.
    """
    is_one_based = get_suffix(files[0]) == ".mat"
    sample = select_sample(files)
    if rows:
        result = infer_legend(rows, collect_statistics(sample, context), is_one_based)
        if len(sample) == len(files) or (result.is_complete and result.is_literal):
            return table_file, rows, result
    statistics = collect_statistics(files, context)
    for file, candidate_rows, skip_log in (
        [] if rows else tables.iterate_candidate_tables(files[0], context)
    ):
        result = infer_legend(candidate_rows, statistics, is_one_based)
        if result.is_complete or tables.has_table_name(file):
            context.claimed_files.add(file)
            context.skip_log += skip_log
            result.notes.append("The class names of the label maps were taken from this table.")
            return file, candidate_rows, result
    return table_file, rows, infer_legend(rows, statistics, is_one_based)


def _create_entry(
    map_file: MapFile, legend_key: str, labels: list[str], context: ScanContext
) -> AnnotationEntry:
    file = map_file.path.name
    if get_suffix(file) == ".mat":
        with suppress(UserError, *MALFORMED_VALUE_ERRORS):  # `label_maps.read` reports these.
            labels = labels + load_map(file, context.source).class_names
    return AnnotationEntry(
        file, map_file.photo_path, labels, legend_key, rank=len(map_file.path.tag)
    )

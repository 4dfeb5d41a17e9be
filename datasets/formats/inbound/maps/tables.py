"""The choice of a class table for each label map."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from posixpath import basename, dirname

from datasets.formats.class_tables import TEXT_PATH_PATTERN, ClassTableRow, read_table, read_tables
from datasets.formats.file_source import get_stem
from datasets.formats.inbound import splits
from datasets.formats.inbound.raw_annotations import ScanContext
from datasets.formats.report import SkipLog

MAX_TABLE_BYTES = 2**16
MAX_CANDIDATE_COUNT = 50

_TABLE_SUFFIXES = (".txt", ".csv", ".tsv", ".names", ".json", ".yaml", ".yml")
_TABLE_NAME_PATTERN = re.compile(r"class|label|categor|legend|colou?r|palette|names|mapping", re.I)
_PROSE_NAME_PATTERN = re.compile(r"readme|licen[cs]e|requirements|changelog|notice|citation", re.I)
_MAX_NAME_LENGTH = 100

# Label ids and train ids of Cityscapes, which distributes its maps without a table.
_CITYSCAPES_NAMES = (
    *["void"] * 7,
    *("road", "sidewalk", "parking", "rail track", "building", "wall", "fence", "guard rail"),
    *("bridge", "tunnel", "pole", "polegroup", "traffic light", "traffic sign", "vegetation"),
    *("terrain", "sky", "person", "rider", "car", "truck", "bus", "caravan", "trailer", "train"),
    *("motorcycle", "bicycle"),
)
_CITYSCAPES_TRAINED_IDS = (7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33)
_CITYSCAPES_PATTERN = re.compile(r"_gt(?:Fine|Coarse)_label(Train)?Ids\.png$")


def assign_tables(
    map_files: Sequence[str], context: ScanContext
) -> Iterator[tuple[str, list[ClassTableRow], list[str]]]:
    """Yield each conventionally named table's file and rows, and the `map_files` that it covers.

    A map takes the table of its nearest ancestor directory, else any. The file is "" for none.
    """
    tables = context.class_tables | read_tables(context.source, TEXT_PATH_PATTERN, context.skip_log)
    ranked_files = sorted(
        (file for file, rows in tables.items() if rows),
        key=lambda file: not _has_values(tables[file]),
    )
    table_by_directory = {dirname(file): file for file in reversed(ranked_files)}
    groups = defaultdict(list)
    for map_file in map_files:
        directory = dirname(map_file)
        while directory and directory not in table_by_directory:
            directory = dirname(directory)
        table_file = table_by_directory.get(directory) or next(iter(ranked_files), "")
        groups[tuple(tables.get(table_file, []))].append((table_file, map_file))
    for rows, pairs in groups.items():
        yield pairs[0][0], list(rows), [map_file for _, map_file in pairs]


def iterate_candidate_tables(
    map_file: str, context: ScanContext
) -> Iterator[tuple[str, list[ClassTableRow], SkipLog]]:
    """Yield the file, rows and read log of each other small file that parses as a class table."""
    image_stems = set(map(get_stem, context.source.image_names))
    files = [
        file
        for file in context.get_unclaimed_files(*_TABLE_SUFFIXES)
        if get_stem(file) not in image_stems
        and not splits.parse_split_name(get_stem(file))
        and not _PROSE_NAME_PATTERN.search(basename(file))
        and context.source.get_size(file) <= MAX_TABLE_BYTES
    ]
    files.sort(key=lambda file: not has_table_name(file))
    for file in files[:MAX_CANDIDATE_COUNT]:
        skip_log = SkipLog()
        rows = read_table(context.source, file, skip_log) or []
        are_class_names = all(
            len(row.name) <= _MAX_NAME_LENGTH and get_stem(row.name) not in image_stems
            for row in rows
        )
        if (
            rows
            and are_class_names
            and (has_table_name(file) or _has_values(rows) or len(rows) > 1)
        ):
            yield file, rows, skip_log
    if match := _CITYSCAPES_PATTERN.search(map_file):
        label_ids = _CITYSCAPES_TRAINED_IDS if match[1] else range(len(_CITYSCAPES_NAMES))
        rows = [ClassTableRow(_CITYSCAPES_NAMES[label], id) for id, label in enumerate(label_ids)]
        yield "Cityscapes' labels", rows, SkipLog()


def has_table_name(file: str) -> bool:
    return bool(_TABLE_NAME_PATTERN.search(basename(file)))


def _has_values(rows: Sequence[ClassTableRow]) -> bool:
    return any(row.id is not None or row.colour is not None for row in rows)

"""Class tables: `classes.csv`, and the colour tables and name lists that accompany label maps."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import yaml
from PIL import ImageColor

from datasets.formats import syntax
from datasets.formats.class_names import NamedClass, normalize_name, sanitize_text
from datasets.formats.file_source import FileSource, get_suffix
from datasets.formats.report import SkipLog
from datasets.scene import Kind, SceneClass
from ftsite.errors import UserError

CSV_PATH_PATTERN = re.compile(r"(^|/)(_?classes|class_dict\w*|labelmap)\.[ct]sv$", re.I)
TEXT_PATH_PATTERN = re.compile(
    r"(^|/)(label_?map|label_colou?rs|classes|(class|label)_names|labels)\.txt$", re.I
)

_COLUMN_ALIASES = {
    "name": (
        "name",
        "class",
        "label",
        "classname",
        "classnames",
        "category",
        "labelname",
        "categoryname",
    ),
    "id": ("id", "index", "value", "pixelvalue", "classid", "labelid", "categoryid", "idx"),
    "kind": ("kind", "isthing"),
    "colour": ("colour", "color", "rgb", "hex"),
    "r": ("r", "red"),
    "g": ("g", "green"),
    "b": ("b", "blue"),
}
_KIND_ALIASES = {
    **dict.fromkeys(["thing", "things", "1", "true"], Kind.THING),
    **dict.fromkeys(["stuff", "0", "false"], Kind.STUFF),
}
_COLOUR_REGEX = r"(?P<colour>[(\[]?\d+[\s,;]+\d+[\s,;]+\d+[)\]]?|#[0-9a-fA-F]{6})"
_ID_REGEX, _NAME_REGEX, _GAP_REGEX = r"(?P<id>-?\d+)", r"(?P<name>.+?)", r"(?: - |[.)] |[\s:,;=|]+)"
_LINE_PATTERNS = [
    re.compile(rf"{_NAME_REGEX}:\s*{_COLOUR_REGEX}?\s*(:.*)?"),  # CVAT's labelmap.txt
    re.compile(rf'{_ID_REGEX}\s+{_COLOUR_REGEX}[\s\d.]+"{_NAME_REGEX}"'),  # ITK-SNAP
    *(
        re.compile(_GAP_REGEX.join(fields))
        for fields in [
            (_ID_REGEX, _COLOUR_REGEX, _NAME_REGEX),
            (_COLOUR_REGEX, _NAME_REGEX),
            (_ID_REGEX, _NAME_REGEX, _COLOUR_REGEX),
            (_NAME_REGEX, _ID_REGEX, _COLOUR_REGEX),
            (_NAME_REGEX, _COLOUR_REGEX),
            (_ID_REGEX, _NAME_REGEX, r"\d+"),
            (_ID_REGEX, _NAME_REGEX),
            (_NAME_REGEX, _ID_REGEX),
        ]
    ),
]
_NAME_LIST_KEYS = ("names", "classes", "labels", "categories", "id2label", "label2id")
_FORMULA_PATTERN = re.compile(r"'*[=+\-@]")


@dataclass(frozen=True)
class ClassTableRow(NamedClass):
    """A row of a class table. `colour` is packed as 0xRRGGBB."""

    colour: int | None = None


def read_tables(
    source: FileSource, path_pattern: re.Pattern[str], skip_log: SkipLog
) -> dict[str, list[ClassTableRow]]:
    """Return the rows of each file that matches `path_pattern`, by increasing directory depth."""
    tables = {}
    for file in sorted(filter(path_pattern.search, source.names), key=lambda name: name.count("/")):
        if (rows := read_table(source, file, skip_log)) is not None:
            tables[file] = rows
    return tables


def read_table(source: FileSource, file: str, skip_log: SkipLog) -> list[ClassTableRow] | None:
    """Return the valid rows of `file`, or None if it is not a table. Errors go to `skip_log`."""
    with skip_log.catch_errors(file):
        text = syntax.decode_text(source.read_file(file), file, skip_log)
        rows = []
        for record in _parse_records(text, get_suffix(file)):
            with skip_log.catch_errors(file, record.get("name", "")):
                rows.append(_parse_row(record, file, skip_log))
        return rows
    return None


def encode_classes_csv(classes: Iterable[SceneClass]) -> bytes:
    """Return the UTF-8 content of `classes.csv`."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(["id", "name", "kind"])
    for scene_class in classes:
        writer.writerow([scene_class.id, escape_csv_cell(scene_class.name), scene_class.kind.value])
    return buffer.getvalue().encode()


def escape_csv_cell(text: str) -> str:
    """Return `text`, prefixed with an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA_PATTERN.match(text) else text


def _parse_records(text: str, suffix: str) -> list[dict[str, str]]:
    """Return the fields of each row, keyed by canonical column name."""
    if suffix in (".json", ".yaml", ".yml"):
        try:
            document = (
                syntax.parse_json(text.encode()) if suffix == ".json" else yaml.safe_load(text)
            )
        except yaml.YAMLError:
            raise UserError("The file is not valid YAML.") from None
        return _convert_document(document)
    is_csv = suffix in (".csv", ".tsv")
    records = _parse_csv_records(text, ",;\t|" if is_csv else ",;\t| ")
    if records is not None and (is_csv or any(len(record) > 1 for record in records)):
        return records
    records = _parse_text_records(text)
    if is_csv and not (
        records and all(record.get("id") or record.get("colour") for record in records)
    ):
        raise UserError("The table needs a header row with a `name` column.")
    return records


def _convert_document(document: Any) -> list[dict[str, str]]:
    """Return the records of a list of names or objects, or of a mapping to or from names."""
    if isinstance(document, dict):
        document = next((document[key] for key in _NAME_LIST_KEYS if key in document), document)
    if not isinstance(document, dict | list):
        return []
    records = []
    for key, value in (
        document.items() if isinstance(document, dict) else (("", item) for item in document)
    ):
        cells = [key] if isinstance(value, dict) else [key, value]
        record = {_classify_cell(text): text for cell in cells if (text := _format_cell(cell))}
        if isinstance(value, dict):
            values = list(value.values())
            record |= {
                column: _format_cell(values[index])
                for column, index in _find_columns(list(map(str, value))).items()
            }
        elif key != "" and len(record) < 2:
            continue
        records.append(record)
    return records if 2 * len(records) > len(document) else []


def _format_cell(value: object) -> str:
    """Return a scalar or a list of channels as text, and "" for any other structure."""
    if isinstance(value, list) and all(isinstance(channel, int) for channel in value):
        return " ".join(map(str, value[:3]))
    return str(value) if isinstance(value, str | int) else ""


def _classify_cell(text: str) -> str:
    if re.fullmatch(_ID_REGEX, text):
        return "id"
    return "colour" if re.fullmatch(_COLOUR_REGEX, text) else "name"


def _find_columns(header: list[str]) -> dict[str, int]:
    """Return the index in `header` of each canonical column."""
    headings = [re.sub(r"[\W_]", "", normalize_name(cell)) for cell in header]
    return {
        column: headings.index(alias)
        for column, aliases in _COLUMN_ALIASES.items()
        for alias in reversed(aliases)
        if alias in headings
    }


def _parse_csv_records(text: str, delimiters: str) -> list[dict[str, str]] | None:
    """Return the non-empty rows below the header, or None if there is no header.

    The header is the first row with the most recognised columns, over all delimiters.
    """
    best_indices: dict[str, int] = {}
    best_rows: list[list[str]] = []
    for delimiter in delimiters:
        reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = list(reader)
        except csv.Error as error:
            raise UserError(f"The file is not valid CSV: {error}.") from None
        for header_index, header in enumerate(rows[:20]):
            column_indices = _find_columns(header)
            if "name" in column_indices and len(column_indices) > len(best_indices):
                best_indices = column_indices
                best_rows = [row for row in rows[header_index + 1 :] if row != header]
    if not best_indices:
        return None
    records = [
        {key: sanitize_text(row[index]) for key, index in best_indices.items() if index < len(row)}
        for row in best_rows
    ]
    return [record for record in records if any(record.values())]


def _parse_text_records(text: str) -> list[dict[str, str]]:
    """Return each line's fields by the first pattern that gives every line a distinct name."""
    lines = [
        line
        for line in map(sanitize_text, text.splitlines())
        if line and not re.match(r"#(?![0-9a-fA-F]{6}\b)", line)
    ]
    for pattern in _LINE_PATTERNS:
        records = [match.groupdict("") for line in lines if (match := pattern.fullmatch(line))]
        # In "class 1", "class 2" the numbers are part of the names.
        is_distinct = pattern.pattern.endswith((_NAME_REGEX, "(:.*)?")) or (
            len({record["name"] for record in records}) == len(records)
        )
        if len(records) == len(lines) and is_distinct:
            return [record | {"name": record["name"].strip("\"'")} for record in records]
    names = lines[0].split(",") if len(lines) == 1 else lines
    return [{"name": name} for name in names if name]


def _parse_row(record: dict[str, str], file: str, skip_log: SkipLog) -> ClassTableRow:
    name = sanitize_text(record.get("name", ""))
    if not name:
        raise UserError(f"The row `{','.join(record.values())}` has no name.")
    if name.startswith("'") and _FORMULA_PATTERN.match(name):
        name = name[1:]
    kind = _KIND_ALIASES.get(normalize_name(record.get("kind", "")))
    if record.get("kind") and not kind:
        skip_log.add_entry(file, f"The kind `{record['kind']}` is neither thing nor stuff.", name)
    id_match = re.fullmatch(r"(-?\d+)([.,]0{1,2})?", record.get("id", ""))
    if record.get("id") and not id_match:
        raise UserError(f"The id `{record['id']}` is not an integer.")
    colour = record.get("colour") or " ".join(record.get(channel, "") for channel in "rgb").strip()
    class_id = int(id_match[1]) if id_match else None
    return ClassTableRow(name, class_id, kind, colour=_parse_colour(colour))


def _parse_colour(text: str) -> int | None:
    """Return 0xRRGGBB for a hex code or three decimal channels, else None."""
    if text.startswith("#"):
        return int.from_bytes(bytes(ImageColor.getrgb(text)[:3]))
    if re.fullmatch(r"[0-9a-fA-F]{6}", text):
        return int(text, 16)
    channels = [int(channel) for channel in re.findall(r"\d+", text)]
    return int.from_bytes(bytes(channels)) if len(channels) == 3 else None

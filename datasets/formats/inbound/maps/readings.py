"""The ways in which a class table can name the values of label maps, in order of precedence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from datasets.formats.class_names import IGNORE, normalize_name
from datasets.formats.class_tables import ClassTableRow
from datasets.formats.inbound.maps import background, soft_edges
from datasets.formats.inbound.maps.legend import is_void_name
from datasets.formats.inbound.maps.statistics import ValueCounts
from datasets.formats.inbound.pixel_maps import GREY_MULTIPLIER
from datasets.scene import BACKGROUND

_BACKGROUND_NAME_PATTERN = re.compile(rf"{BACKGROUND}|bg|none|(no|non|not)[-_ ].+")
_LUMA_WEIGHTS = (0.299, 0.587, 0.114)


class ClassTable:
    """The rows of a class table, sorted by id, and its names by each kind of value."""

    def __init__(self, rows: list[ClassTableRow]) -> None:
        if rows and rows[0].id is None and normalize_name(rows[0].name) == IGNORE:
            rows = rows[1:]  # labelme gives this row the id -1.
        self.rows = sorted(rows, key=lambda row: row.id or 0)
        self.name_by_id = {row.id: row.name for row in self.rows if row.id is not None}
        self.name_by_index = self.name_by_id or dict(enumerate(row.name for row in self.rows))
        self.name_by_colour = {row.colour: row.name for row in self.rows if row.colour is not None}
        self.name_by_grey_level = {
            colour // GREY_MULTIPLIER: name
            for colour, name in self.name_by_colour.items()
            if colour % GREY_MULTIPLIER == 0
        }

    @cached_property
    def foreground_names(self) -> list[str]:
        return [
            row.name
            for row in self.rows
            if not _BACKGROUND_NAME_PATTERN.fullmatch(normalize_name(row.name))
            and not is_void_name(row.name)
            and (row.id != 0 or len(self.rows) == 1)
        ]

    @property
    def omits_background(self) -> bool:
        """Whether the table is a list without ids that starts with a foreground class."""
        return not self.name_by_id and self.rows[0].name in self.foreground_names


@dataclass(frozen=True)
class Reading:
    """One assignment of names to values. `note` is for the report, as a warning if `is_guess`."""

    name_by_value: dict[int, str]
    note: str = ""
    is_guess: bool = False

    def explains(self, values: set[int], void_values: frozenset[int]) -> bool:
        """Return whether each non-zero value is named or void, and at least one is named."""
        foreground, named_values = values - {0}, self.name_by_value.keys()
        if not foreground:
            return True
        return foreground - void_values <= named_values and bool(foreground & named_values)


def iterate_index_readings(
    table: ClassTable, values: set[int], counts: ValueCounts, is_one_based: bool
) -> Iterator[Reading]:
    """Yield the readings of the indices `values`. The first is the table as written."""
    yield _read_as_written(table, values, is_one_based)
    yield Reading(table.name_by_grey_level)
    if len(values - {0}) == 1 and len(table.foreground_names) == 1:
        yield _read_binary(table.foreground_names[0], values, counts)
    yield from _read_from_one(table, values, counts)
    yield from _read_luma(table)
    yield from _read_evenly_spaced(table, values)
    if values - {0} == {255}:
        note = "The masks are binary and do not show which class of the table they mark."
        yield Reading(_read_binary("class 255", values, counts).name_by_value, note, is_guess=True)


def iterate_colour_readings(
    table: ClassTable, colours: set[int], counts: ValueCounts
) -> Iterator[Reading]:
    """Yield the readings of `colours`. The first is the table as written."""
    yield Reading(table.name_by_colour)
    yield Reading(
        {_swap_red_and_blue(colour): name for colour, name in table.name_by_colour.items()},
        "The maps match the table's colours only with red and blue swapped, as OpenCV saves them.",
    )
    for background_colour in (0, background.find_background_colour(counts)):
        foreground = colours - {background_colour}
        if len(foreground) == 1 and len(table.foreground_names) == 1:
            [colour], [name] = foreground, table.foreground_names
            yield Reading({background_colour: BACKGROUND, colour: name})
    if not table.name_by_colour:
        name_by_index = _shift_indices(table.name_by_index, int(table.omits_background))
        yield Reading(
            {_compute_voc_colour(index): name for index, name in name_by_index.items()},
            "The table gives no colours, so those of Pascal VOC's palette were used.",
        )


def _read_as_written(table: ClassTable, values: set[int], is_one_based: bool) -> Reading:
    """Use the table's ids, or else count its rows from 0 or 1."""
    if not table.omits_background or table.rows[0].colour is not None:
        return Reading(table.name_by_index)
    row_count = len(table.rows)
    must_start_at_one = is_one_based or row_count in values
    must_start_at_zero = {0, row_count - 1} <= values
    first_id = int(must_start_at_one or 0 not in values)
    return Reading(
        _shift_indices(table.name_by_index, first_id),
        f"The table gives no ids, so its rows were counted from {first_id}.",
        is_guess=not (must_start_at_one or must_start_at_zero),
    )


def _read_binary(name: str, values: set[int], counts: ValueCounts) -> Reading:
    """Read a binary mask as the class `name` on background."""
    if background.has_white_background(counts):
        name_by_value = {0: name, max(values): BACKGROUND}
        return Reading(name_by_value, background.INVERSION_WARNING, is_guess=True)
    return Reading({0: BACKGROUND, max(values): name})


def _read_from_one(table: ClassTable, values: set[int], counts: ValueCounts) -> Iterator[Reading]:
    """Renumber a table that starts at 0."""
    has_ids = bool(table.name_by_id)
    # If 0 outnumbers 1, it is the background, and the table merely lacks the highest value.
    is_zero_rare = not has_ids and counts.total[1] > counts.total[0]
    if 0 in table.name_by_index and (0 not in values or is_zero_rare):
        note = "The table's rows match the pixel values only if counted from 1, so they were."
        yield Reading(_shift_indices(table.name_by_index, 1), note, is_guess=has_ids)


def _read_luma(table: ClassTable) -> Iterator[Reading]:
    """Match colour maps that were converted to greyscale."""
    name_by_level = {
        round(float(soft_edges.unpack_colours(colour) @ _LUMA_WEIGHTS)): name
        for colour, name in table.name_by_colour.items()
    }
    if len(name_by_level) == len(table.rows):
        yield Reading(name_by_level, "The grey levels were matched to the table's colours.")


def _read_evenly_spaced(table: ClassTable, values: set[int]) -> Iterator[Reading]:
    """Match indices that were scaled to be visible, such as 0, 127 and 255."""
    levels, names = sorted(values | {0}), [BACKGROUND, *table.foreground_names]
    steps = [high - low for low, high in pairwise(levels)]
    if steps and len(levels) == len(names) and min(steps) > 1 and max(steps) - min(steps) <= 1:
        note = f"The evenly spaced values {levels} were matched to the table's rows in order."
        yield Reading(dict(zip(levels, names, strict=True)), note, is_guess=True)


def _shift_indices(name_by_index: dict[int, str], offset: int) -> dict[int, str]:
    return {index + offset: name for index, name in name_by_index.items()}


def _swap_red_and_blue(colour: int) -> int:
    return int.from_bytes(colour.to_bytes(3), "little")


def _compute_voc_colour(index: int) -> int:
    """Return the palette colour of `index`, whose bits are dealt to the channels' high bits."""
    return sum((index >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8))

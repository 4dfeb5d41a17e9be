"""Inference of a `Legend` from a class table, if there is one, and the values in the maps.

1. `encoding` decides whether indices or colours identify the classes.
2. `soft_edges` separates the class values from the intermediate values on edges.
3. The first of the table's `readings` that explains every class value names them. Without a table,
   each class is named after its value.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from datasets.formats.class_names import normalize_name
from datasets.formats.class_tables import ClassTableRow
from datasets.formats.inbound.maps import background, readings, soft_edges
from datasets.formats.inbound.maps.encoding import detect_encoding
from datasets.formats.inbound.maps.files import MAX_DISTINCT_VALUES
from datasets.formats.inbound.maps.legend import (
    MIN_VISIBLE_LEVEL,
    VOC_VOID_COLOUR,
    VOID_COLOURS,
    VOID_INDICES,
    Legend,
    format_value,
)
from datasets.formats.inbound.maps.readings import ClassTable, Reading
from datasets.formats.inbound.maps.statistics import MapStatistics, ValueCounts
from datasets.scene import BACKGROUND
from ftsite.errors import UserError

INTERPOLATION_WARNING = (
    "The maps seem to have been resized with interpolation, which puts other classes' values on "
    "the edges. Resize them by nearest neighbour."
)


@dataclass
class InferredLegend:
    """A legend and the `notes` on how it was derived.

    `is_complete` is whether the table explains every value, and `is_literal` whether it does so
    as written. `warnings` describe guesses that the user should check.
    """

    legend: Legend = field(default_factory=Legend)
    notes: list[str] = field(default_factory=list)
    is_complete: bool = True
    is_literal: bool = True
    warnings: list[str] = field(default_factory=list)


def infer_legend(
    rows: list[ClassTableRow], statistics: MapStatistics, is_one_based: bool
) -> InferredLegend:
    """Return the legend for maps with `statistics` and the table `rows`, which may be empty.

    Raises `UserError` if the maps cannot hold classes.
    """
    table = ClassTable(rows)
    if statistics.class_names:
        return InferredLegend(Legend(dict(enumerate(statistics.class_names, 1))))
    if statistics.is_own_export and table.name_by_id:
        return InferredLegend(Legend(table.name_by_id))
    return _LegendBuilder(table, statistics, is_one_based).build_legend()


class _LegendBuilder:
    def __init__(self, table: ClassTable, statistics: MapStatistics, is_one_based: bool) -> None:
        self.table, self.statistics, self.is_one_based = table, statistics, is_one_based
        self.legend = Legend(table.name_by_index, dict(table.name_by_colour))
        self.result = InferredLegend(self.legend)

    def build_legend(self) -> InferredLegend:
        legend, encoding = self.legend, detect_encoding(self.statistics, self.table.name_by_colour)
        legend.uses_palette_colours = encoding.uses_palette_colours
        if encoding.colours.total:
            legend.name_by_colour = self._name_colours(encoding.colours)
        if encoding.indices.total:
            legend.name_by_index = self._name_indices(encoding.indices)
        elif encoding.colours.total and not encoding.uses_palette_colours:
            legend.name_by_index = {}
        if multiplier := encoding.index_multiplier:
            for index, name in legend.name_by_index.items():
                legend.name_by_colour[index * multiplier] = name
        if legend.is_soft or legend.is_thresholded:
            self.result.notes.append("The masks have soft edges, which were thresholded.")
        elif encoding.indices.total and self.statistics.is_interpolated:
            self.result.warnings.append(INTERPOLATION_WARNING)
        return self.result

    def _name_indices(self, counts: ValueCounts) -> dict[int, str]:
        table, values = self.table, self._find_class_indices(counts)
        if not table.rows:
            name_by_index = self._generate_index_names(values, counts)
            self._warn_of_border_class(counts, name_by_index)
            return name_by_index
        candidates = readings.iterate_index_readings(table, values, counts, self.is_one_based)
        name_by_index = self._select_reading(candidates, values, VOID_INDICES)
        is_white_listed = max(values, default=0) in table.name_by_id | table.name_by_grey_level
        if len(values) == 2 and not is_white_listed and background.has_white_border(counts):
            self._warn_of_border_class(counts, name_by_index)
        return name_by_index

    def _find_class_indices(self, counts: ValueCounts) -> set[int]:
        """Return the indices that are classes, and set how the legend treats the others."""
        table, is_lossy, values = self.table, self.statistics.is_lossy, set(counts.total)
        if is_lossy and max(values) < 2 * MIN_VISIBLE_LEVEL:
            raise UserError("A lossy image cannot store class indices. Save the label maps as PNG.")
        table_values = {*table.name_by_index, *table.name_by_grey_level}
        if is_lossy or not values <= table_values | VOID_INDICES | {0}:
            if counts.is_soft_binary(is_lossy):
                self.legend.is_thresholded = True
                return {0, 255}
            values = soft_edges.find_class_values(counts, table_values, False, is_lossy)
            self.legend.is_soft |= values != counts.total.keys()
        is_binary = self.statistics.max_foreground_count <= 1 and len(table.foreground_names) <= 1
        if is_binary and values - {0} == {1, 255}:  # Some masks are 0/1 and others 0/255.
            self.legend.is_thresholded = True
            return {0, 255}
        return values

    def _generate_index_names(self, values: set[int], counts: ValueCounts) -> dict[int, str]:
        """Name each index after its value, except the background and the void values."""
        names = {value: f"class {value}" for value in sorted(values)}
        if self.is_one_based:
            names.pop(0, None)
            return names
        foreground, max_value = values - {0}, max(values, default=0)
        are_grey_levels = max_value == 255 and min(foreground - {-1}) >= MIN_VISIBLE_LEVEL
        if len(foreground) == 1 or are_grey_levels:
            if not background.has_white_background(counts):
                return names | {0: BACKGROUND}
            self.result.warnings.append(background.INVERSION_WARNING)
            return names | {max_value: BACKGROUND}
        for value in VOID_INDICES - ({255} if max_value > 255 else set()):
            names.pop(value, None)
        is_zero_black = (0, 0) in self.statistics.palette_entries
        if is_zero_black or counts.total.most_common(1)[0][0] == 0:
            names[0] = BACKGROUND
        return names

    def _name_colours(self, counts: ValueCounts) -> dict[int, str]:
        table, is_lossy = self.table, self.statistics.is_lossy
        colours = soft_edges.find_class_values(counts, table.name_by_colour, True, is_lossy)
        self.legend.is_soft |= colours != counts.total.keys()
        if table.rows:
            candidates = readings.iterate_colour_readings(table, colours, counts)
            return self._select_reading(candidates, colours, VOID_COLOURS)
        if len(colours) > MAX_DISTINCT_VALUES:
            raise UserError(
                f"The label maps contain over {MAX_DISTINCT_VALUES:,} colours and have no colour "
                "table. Add a classes.csv with `name`, `r`, `g` and `b`."
            )
        names = {value: format_value(value, True) for value in sorted(colours - {VOC_VOID_COLOUR})}
        names[background.find_background_colour(counts)] = BACKGROUND
        self._warn_of_border_class(counts, names)
        return names

    def _select_reading(
        self, candidates: Iterable[Reading], values: set[int], void_values: frozenset[int]
    ) -> dict[int, str]:
        """Return the first reading that explains `values`, else the table as written."""
        result, [literal, *others] = self.result, candidates
        complete = [item for item in (literal, *others) if item.explains(values, void_values)]
        selected = complete[0] if complete else literal
        result.is_complete &= bool(complete)
        result.is_literal &= selected is literal and not selected.note and bool(values - {0})
        if selected.note:
            result.notes.append(selected.note)
        if selected.is_guess:
            result.warnings.append(selected.note)
        return dict(selected.name_by_value)

    def _warn_of_border_class(self, counts: ValueCounts, names: dict[int, str]) -> None:
        value = background.find_border_value(counts)
        if value is not None and normalize_name(names.get(value, BACKGROUND)) != BACKGROUND:
            self.result.warnings.append(background.BORDER_CLASS_WARNING.format(names[value]))

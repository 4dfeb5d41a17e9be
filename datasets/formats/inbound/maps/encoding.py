"""Detection of how a set of label maps stores its classes: as indices or as colours."""

from dataclasses import dataclass, field

from datasets.formats.inbound.maps.legend import MIN_VISIBLE_LEVEL, WHITE, matches_colours
from datasets.formats.inbound.maps.statistics import MapStatistics, ValueCounts
from datasets.formats.inbound.pixel_maps import GREY_MULTIPLIER

_CHANNEL_MULTIPLIERS = (1 << 16, 1 << 8, 1)
_MAX_CHANNEL_INDEX_COUNT = 64


@dataclass
class MapEncoding:
    """The pixel counts of the maps, by what identifies a class in each.

    `index_multiplier` is the colour of index 1 if RGB maps store indices, else 0.
    """

    indices: ValueCounts = field(default_factory=ValueCounts)
    colours: ValueCounts = field(default_factory=ValueCounts)
    uses_palette_colours: bool = False
    index_multiplier: int = 0


def detect_encoding(statistics: MapStatistics, table_colours: dict[int, str]) -> MapEncoding:
    encoding = MapEncoding(uses_palette_colours=_has_arbitrary_palette(statistics, table_colours))
    encoding.colours.add_counts(statistics.colours)
    if encoding.uses_palette_colours:
        encoding.colours.add_counts(statistics.palette_colours)
    has_grey_maps = statistics.indices.total.total() > statistics.palette_colours.total.total()
    if has_grey_maps or not encoding.uses_palette_colours:
        encoding.indices.add_counts(statistics.indices)
    encoding.index_multiplier = _find_index_multiplier(encoding.colours, table_colours)
    if encoding.index_multiplier:
        encoding.indices.add_counts(encoding.colours, encoding.index_multiplier)
        encoding.colours = ValueCounts()
    return encoding


def _has_arbitrary_palette(statistics: MapStatistics, table_colours: dict[int, str]) -> bool:
    """Return whether an encoder, and not the annotation tool, chose the palette indices."""
    if not (entries := statistics.palette_entries):
        return False
    indices, colours = {index for index, _ in entries}, {colour for _, colour in entries}
    if table_colours:
        return matches_colours(list(colours), table_colours)
    is_white_first = colours == {0, WHITE} and (0, WHITE) in entries
    # A tool that picks random colours per file also varies the palette, but never swaps entries.
    has_swapped_entries = len(entries) > max(len(indices), len(colours))
    has_coloured_zero = any(index == 0 and colour for index, colour in entries)
    varies_between_files = len(entries) > len(indices)
    return is_white_first or has_swapped_entries or (varies_between_files and has_coloured_zero)


def _find_index_multiplier(counts: ValueCounts, table_colours: dict[int, str]) -> int:
    """Return the colour of index 1 if the maps store indices in all channels or one, else 0."""
    colours = counts.total.keys() - {0}
    if not counts.total or (colours and colours <= table_colours.keys()):
        return 0
    if not any(colour % GREY_MULTIPLIER for colour in colours):
        return GREY_MULTIPLIER
    if table_colours or counts.is_soft_binary(is_lossy=False):
        return 0
    for multiplier in _CHANNEL_MULTIPLIERS:
        indices = {colour // multiplier for colour in colours}
        is_one_channel = not any(colour % multiplier for colour in colours) and max(indices) < 256
        if is_one_channel and min(indices) < MIN_VISIBLE_LEVEL:
            return multiplier if len(indices) <= _MAX_CHANNEL_INDEX_COUNT else 0
    return 0

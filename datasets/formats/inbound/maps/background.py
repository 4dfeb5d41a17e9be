"""Detection of a background that is not 0, from the values on the border of the maps."""

from collections import Counter

from datasets.formats.inbound.maps.legend import WHITE
from datasets.formats.inbound.maps.statistics import ValueCounts

MIN_BORDER_FRACTION = 2 / 3
INVERSION_WARNING = "The masks are dark on white, so white was read as the background."
BORDER_CLASS_WARNING = (
    "`{}` fills the border of the maps, but was read as a class. If it is the background, give "
    "its value that name in a classes.csv."
)

# Matplotlib's `imsave` gives the lowest value the first colour of viridis.
_BACKGROUND_COLOURS = (WHITE, 0x440154)
_MIN_WHITE_LEVEL = 239


def find_background_colour(counts: ValueCounts) -> int:
    """Return the most frequent colour if it is a conventional background, else black."""
    [(colour, _)] = counts.total.most_common(1)
    return colour if colour in _BACKGROUND_COLOURS else 0


def has_white_border(counts: ValueCounts) -> bool:
    """Return whether white, the highest level of a grey or binary mask, fills the border."""
    return _compute_white_fraction(counts.border, max(counts.total)) >= MIN_BORDER_FRACTION


def has_white_background(counts: ValueCounts) -> bool:
    """Return whether white fills the border, and darker regions lie mostly away from it."""
    max_level = max(counts.total)
    dark_border_fraction = 1 - _compute_white_fraction(counts.border, max_level)
    dark_fraction = 1 - _compute_white_fraction(counts.total, max_level)
    return has_white_border(counts) and dark_border_fraction < dark_fraction / 2


def find_border_value(counts: ValueCounts) -> int | None:
    """Return the value that fills the border, if any. The whites of a soft mask count as 255."""
    if counts.is_soft_binary(is_lossy=True) and has_white_border(counts):
        return 255
    [(value, count)] = counts.border.most_common(1)
    return value if count >= MIN_BORDER_FRACTION * counts.border.total() else None


def _compute_white_fraction(counts: Counter[int], max_level: int) -> float:
    """Return the fraction of `counts` that is white, or 0 if `max_level` is not a white level."""
    if _MIN_WHITE_LEVEL <= max_level <= 255:
        min_level = _MIN_WHITE_LEVEL
    elif max_level in (1, 65535):
        min_level = max_level
    else:
        return 0
    return sum(count for level, count in counts.items() if level >= min_level) / counts.total()

"""Statistics of the pixel values in a set of label maps."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from datasets.formats.file_source import FileSource, get_suffix
from datasets.formats.inbound import pixel_maps
from datasets.formats.inbound.pixel_maps import GREY_MULTIPLIER, PixelMap
from datasets.formats.inbound.raw_annotations import ScanContext
from datasets.formats.prediction_digest import SOFTWARE_NAME
from datasets.formats.report import MALFORMED_VALUE_ERRORS
from ftsite.errors import UserError

SAMPLE_SIZE = 64

_MAX_NOISE_RANGE = 8
_MAX_VALUES_PER_MAP = 4096
_MAX_RAMP_FRACTION = 0.1
_READER_BY_SUFFIX = {
    ".mat": pixel_maps.read_mat,
    ".npy": pixel_maps.read_npy,
    ".gif": pixel_maps.read_label_image,
}


@dataclass
class ValueCounts:
    """Pixel counts by value. A pixel is `interior` if its eight neighbours have its value.

    `border` counts the first and last rows and columns.
    """

    total: Counter[int] = field(default_factory=Counter)
    interior: Counter[int] = field(default_factory=Counter)
    border: Counter[int] = field(default_factory=Counter)

    def add_counts(self, other: ValueCounts, divisor: int = 1) -> None:
        """Add the counts of `other`, with each value divided by `divisor`."""
        for counts, other_counts in zip(vars(self).values(), vars(other).values(), strict=True):
            for value, count in other_counts.items():
                counts[value // divisor] += count

    def is_soft_binary(self, is_lossy: bool) -> bool:
        """Return whether these are grey levels of a 0/255 mask with blurred or noisy edges."""
        if not self.total or not 192 <= max(self.total) <= 255:
            return False
        has_edge_values = any(
            16 < value < 255 and value not in self.interior for value in self.total
        )
        noise_level = 16 if is_lossy else 0
        foreground = {value: count for value, count in self.interior.items() if value > noise_level}
        white_count = sum(count for value, count in foreground.items() if value >= 239)
        return (is_lossy or has_edge_values) and white_count >= 0.9 * sum(foreground.values())


@dataclass
class MapStatistics:
    """`indices` counts greyscale and palette maps, `colours` RGB maps.

    `palette_colours` counts the palette maps again, by colour. `max_foreground_count` is the
    greatest number of distinct non-zero values in one map. A ramp is a run of one or two equal
    indices in a row, whose value lies between those of the runs on either side.
    """

    indices: ValueCounts = field(default_factory=ValueCounts)
    colours: ValueCounts = field(default_factory=ValueCounts)
    palette_colours: ValueCounts = field(default_factory=ValueCounts)
    palette_entries: set[tuple[int, int]] = field(default_factory=set)
    class_names: list[str] = field(default_factory=list)
    max_foreground_count: int = 0
    run_count: int = 0
    ramp_count: int = 0
    is_lossy: bool = False
    is_own_export: bool = False

    @property
    def is_interpolated(self) -> bool:
        """Whether index maps have the ramps that resizing with interpolation leaves on edges."""
        return self.ramp_count > _MAX_RAMP_FRACTION * self.run_count

    def add_map(self, label_map: PixelMap) -> None:
        values = label_map.values
        select_values = _select_smooth_values if label_map.is_lossy else select_interior_values
        border = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
        counts = ValueCounts(*map(_count_values, (values, select_values(values), border)))
        if not label_map.is_colour:
            self._count_ramps(values)
        (self.colours if label_map.is_colour else self.indices).add_counts(counts)
        if label_map.palette is not None:
            for index, count in counts.total.items():
                colour = int(label_map.palette[index])
                self.palette_entries.add((index, colour))
                self.palette_colours.total[colour] += count
                self.palette_colours.interior += Counter({colour: counts.interior[index]})
                self.palette_colours.border += Counter({colour: counts.border[index]})
        self.class_names = self.class_names or label_map.class_names
        self.max_foreground_count = max(self.max_foreground_count, len(counts.total.keys() - {0}))
        self.is_lossy |= label_map.is_lossy
        self.is_own_export |= label_map.metadata.get("Software") == SOFTWARE_NAME

    def is_binary(self) -> bool:
        """Return whether each map has at most one foreground value, apart from soft edges."""
        levels = self.count_levels()
        return self.max_foreground_count <= 1 or levels.is_soft_binary(self.is_lossy)

    def count_levels(self) -> ValueCounts:
        """Return the counts of all maps by index or grey level."""
        levels = ValueCounts()
        levels.add_counts(self.indices)
        levels.add_counts(self.colours, GREY_MULTIPLIER)
        return levels

    def _count_ramps(self, values: NDArray[np.integer]) -> None:
        flat = values.ravel()
        starts = _find_run_starts(flat)
        is_rising = flat[starts[1:]] > flat[starts[:-1]]
        is_ramp = (is_rising[:-1] == is_rising[1:]) & (np.diff(starts)[1:] <= 2)
        self.run_count += len(starts)
        self.ramp_count += int(is_ramp.sum())


def load_map(file: str, source: FileSource) -> PixelMap:
    if reader := _READER_BY_SUFFIX.get(get_suffix(file)):
        return reader(source.read_file(file))
    return pixel_maps.read_label_image(source.read_photo(file))


def collect_statistics(files: Sequence[str], context: ScanContext) -> MapStatistics:
    """Return the statistics of the readable `files`, up to the first that lists its classes."""
    statistics = MapStatistics()
    for index, file in enumerate(files):
        context.report_progress(index / len(files))
        with suppress(UserError, *MALFORMED_VALUE_ERRORS):  # `label_maps.read` reports these.
            statistics.add_map(load_map(file, context.source))
        if statistics.class_names:
            break
    return statistics


def select_sample(files: Sequence[str]) -> Sequence[str]:
    """Return at most `SAMPLE_SIZE` evenly spaced `files`."""
    return files[:: -(-len(files) // SAMPLE_SIZE)]


def select_interior_values(values: NDArray[np.integer]) -> NDArray[np.integer]:
    """Return the values, flattened, of the pixels that equal their eight neighbours."""
    is_level = (values[:, 1:-1] == values[:, :-2]) & (values[:, 1:-1] == values[:, 2:])
    centres = values[1:-1, 1:-1]
    is_interior = is_level[:-2] & is_level[1:-1] & is_level[2:]
    return centres[is_interior & (centres == values[:-2, 1:-1]) & (centres == values[2:, 1:-1])]


def _select_smooth_values(values: NDArray[np.integer]) -> NDArray[np.integer]:
    """Return the values, flattened, of the pixels that equal their neighbours up to JPEG noise."""
    import cv2

    channels = values.astype(np.uint32).view(np.uint8).reshape(*values.shape, 4)
    ranges = cv2.morphologyEx(channels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return values[ranges.max(axis=2) <= _MAX_NOISE_RANGE]


def _find_run_starts(flat: NDArray[np.integer]) -> NDArray[np.intp]:
    return np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)


def _count_values(values: NDArray[np.integer]) -> Counter[int]:
    """Return the counts of the most frequent values. Sorting one element per run is fast."""
    flat = values.ravel()
    if not flat.size:
        return Counter()
    starts = _find_run_starts(flat)
    unique_values, inverse = np.unique(flat[starts], return_inverse=True)
    counts = np.bincount(inverse, np.diff(starts, append=flat.size)).astype(int)
    selected = np.argsort(-counts)[:_MAX_VALUES_PER_MAP]
    return Counter(
        dict(zip(unique_values[selected].tolist(), counts[selected].tolist(), strict=True))
    )

"""The meaning of the pixel values of a set of label maps."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datasets.formats.class_names import IGNORE, normalize_name
from datasets.formats.inbound import pixel_maps
from datasets.formats.inbound.maps import soft_edges
from datasets.formats.inbound.pixel_maps import GREY_MULTIPLIER, PixelMap
from ftsite.errors import UserError

VOID_INDICES = frozenset({255, 65535, -1})
WHITE, VOC_VOID_COLOUR = 0xFFFFFF, 0xE0E0C0
VOID_COLOURS = frozenset({WHITE, VOC_VOID_COLOUR})
# Grey levels this far apart were chosen to be visible, so they survive JPEG and 255 is a class.
MIN_VISIBLE_LEVEL = 32

_VOID_NAMES = {IGNORE, "unlabeled", "unlabelled", "void", "ignore"}


@dataclass
class Legend:
    """Class names by index and by 0xRRGGBB colour. A void name marks unlabelled pixels.

    If `is_thresholded`, the maps are grey masks in which 128 and above means 255. If `is_soft`,
    edge pixels have intermediate values. If `has_instances`, each value is one object.
    """

    name_by_index: dict[int, str] = field(default_factory=dict)
    name_by_colour: dict[int, str] = field(default_factory=dict)
    uses_palette_colours: bool = False
    is_thresholded: bool = False
    is_soft: bool = False
    has_instances: bool = False

    def to_json(self) -> dict[str, Any]:
        return {
            name: list(value.items()) if isinstance(value, dict) else value
            for name, value in asdict(self).items()
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Legend:
        fields: dict[str, Any] = {
            name: dict(value) if isinstance(value, list) else value for name, value in data.items()
        }
        return cls(**fields)

    def apply(self, label_map: PixelMap) -> tuple[PixelMap, dict[int, str]]:
        """Return the map with one value per class, and the name of each value."""
        if label_map.class_names:
            return label_map, dict(enumerate(label_map.class_names, 1))
        if label_map.palette is not None and self._matches_palette(label_map):
            label_map = replace(
                label_map, values=label_map.palette[label_map.values], is_colour=True
            )
        if self.is_thresholded:
            return PixelMap(threshold_map(label_map) * np.uint8(255)), self.name_by_index
        name_by_value = self.name_by_colour if label_map.is_colour else self.name_by_index
        if label_map.is_colour and not name_by_value:
            if (label_map.values % GREY_MULTIPLIER).any():
                raise UserError("The label map is in colour, and its class table gives no colours.")
            return PixelMap(label_map.values // GREY_MULTIPLIER), self.name_by_index
        if self.is_soft:
            values = soft_edges.snap_edges(
                label_map.values, {0, *name_by_value}, label_map.is_lossy
            )
            label_map = replace(label_map, values=values)
        return label_map, name_by_value

    def _matches_palette(self, label_map: PixelMap) -> bool:
        """Return whether the colours of the palette image, not its indices, identify classes."""
        assert label_map.palette is not None
        if self.uses_palette_colours or not self.name_by_colour:
            return self.uses_palette_colours
        colours = label_map.palette[pixel_maps.find_unique_values(label_map.values)].tolist()
        return matches_colours(colours, self.name_by_colour)


def matches_colours(colours: list[int], name_by_colour: dict[int, str]) -> bool:
    """Return whether `colours` are distinct and most of those that need a name have one."""
    significant = set(colours) - {0} - (VOID_COLOURS - name_by_colour.keys())
    if len(set(colours)) < len(colours):
        return False
    if not significant:
        return 0 in name_by_colour
    return 2 * len(significant & name_by_colour.keys()) > len(significant)


def threshold_map(label_map: PixelMap) -> NDArray[np.bool_]:
    """Return the foreground of a binary mask, whatever its foreground value and edges."""
    levels = label_map.values
    if label_map.is_colour:
        levels = np.maximum(np.maximum(levels >> 16, levels >> 8 & 255), levels & 255)
    max_level = int(levels.max())
    is_noise = label_map.is_lossy and max_level < 128
    return levels > (max_level if is_noise else max_level // 2)


def is_void_name(name: str) -> bool:
    return normalize_name(name) in _VOID_NAMES


def format_value(value: int, is_colour: bool) -> str:
    return f"#{value:06x}" if is_colour else str(value)

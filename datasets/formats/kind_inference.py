"""Inference of a class's kind, thing or stuff, from the geometry of its objects.

A thing has a closed boundary, usually inside the image. Stuff extends until the image border
truncates it. A class is therefore stuff if most of its objects are truncated. Each object is
weighted by the square root of its area, so that small fragments do not outweigh a large region.
"""

import math
from dataclasses import dataclass, field

from datasets.formats.class_names import normalize_name
from datasets.formats.reading import ImportItem
from datasets.scene import BACKGROUND_COVERAGE_THRESHOLD, Kind, Scene

# Fractions of the image's side: the maximum distance at which a box touches the border, and the
# minimum length of a truncated object's box.
BORDER_MARGIN = 0.01
MIN_TRUNCATED_EXTENT = 0.2


@dataclass
class KindStatistics:
    """`totals` maps a normalised class name to its truncated minus its other objects' weight."""

    totals: dict[str, float] = field(default_factory=dict)

    def add_item(self, item: ImportItem, scene: Scene) -> None:
        pixel_count = scene.width * scene.height
        # Sparsely annotated photos are often close-ups, where touching one border is weak evidence.
        is_sparse = item.covered_area < BACKGROUND_COVERAGE_THRESHOLD * pixel_count
        min_border_count = 2 if is_sparse else 1
        for scene_object, area, box in zip(scene.objects, item.areas, item.boxes, strict=True):
            top, bottom = box.top / scene.height, box.bottom / scene.height
            left, right = box.left / scene.width, box.right / scene.width
            border_count = sum(gap <= BORDER_MARGIN for gap in (top, left, 1 - bottom, 1 - right))
            extent = max(bottom - top, right - left)
            is_truncated = border_count >= min_border_count and extent >= MIN_TRUNCATED_EXTENT
            weight = 0 if scene_object.ignore else math.sqrt(area / pixel_count)
            alias = normalize_name(scene_object.label)
            self._add_weight(alias, weight if is_truncated else -weight)

    def add_totals(self, totals: dict[str, float]) -> None:
        for alias, weight in totals.items():
            self._add_weight(alias, weight)

    def infer_kind(self, alias: str) -> Kind:
        """Return the kind of the class with normalised name `alias`; thing if it has no objects."""
        return Kind.STUFF if self.totals.get(alias, 0) > 0 else Kind.THING

    def _add_weight(self, alias: str, weight: float) -> None:
        self.totals[alias] = self.totals.get(alias, 0) + weight

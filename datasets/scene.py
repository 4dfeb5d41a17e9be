"""The format-neutral model of one annotated image, which every format reads and writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from datasets.masks import raster, rle
from datasets.masks.mask import Mask, Shape

BACKGROUND = "background"
# If annotations cover less than this fraction of the pixels, uncovered pixels are background.
BACKGROUND_COVERAGE_THRESHOLD = 2 / 3

AttributeValue = str | bool | int | float


class Kind(StrEnum):
    THING = "thing"
    STUFF = "stuff"


# The repr of this class, which includes that of `Kind`, is an input to hashes stored in models,
# and its field names are model-file keys. Renaming either class or a field invalidates them.
@dataclass(frozen=True)
class SceneClass:
    """A class of a dataset. Ids start at 1; 0 is the background, which has no objects."""

    id: int
    name: str
    kind: Kind


@dataclass(frozen=True, eq=False)
class SceneObject:
    """One object. Its amodal mask is the union of `polygons` and `rle`.

    Each polygon is an (n, 2) array of x, y in pixels (see `datasets.masks.mask`); `rle` holds
    COCO's compressed counts at the image's size. An `ignore` object marks a region excluded from
    training and evaluation. An object labelled `BACKGROUND` paints background. Only predictions
    have a `score`. `attributes` are the annotation tool's per-object fields, such as `occluded`.
    `is_box` is true if the object was drawn as a rectangle, which is then its only polygon.
    """

    label: str
    polygons: tuple[NDArray[np.float64], ...] = ()
    rle: str = ""
    ignore: bool = False
    score: float | None = None
    attributes: Mapping[str, AttributeValue] = field(default_factory=dict)
    is_box: bool = False


@dataclass(frozen=True, eq=False)
class Scene:
    """An upright image's objects, back to front. `ordered` is false if that order was inferred."""

    width: int
    height: int
    objects: Sequence[SceneObject] = ()
    ordered: bool = True

    @property
    def shape(self) -> Shape:
        return self.height, self.width

    def compute_mask(self, scene_object: SceneObject, shape: Shape | None = None) -> Mask:
        """Return the object's amodal mask, with the image scaled to `shape` (default: unscaled)."""
        shape = shape or self.shape
        scale = np.array([shape[1] / self.width, shape[0] / self.height])
        masks = [
            raster.rasterize_polygon(polygon * scale, shape) for polygon in scene_object.polygons
        ]
        if scene_object.rle:
            masks.append(rle.decode(scene_object.rle, self.shape, shape))
        return raster.compute_union(masks)

    def compute_masks(self, shape: Shape | None = None) -> list[Mask]:
        """Return `compute_mask` of every object, back to front."""
        return [self.compute_mask(scene_object, shape) for scene_object in self.objects]

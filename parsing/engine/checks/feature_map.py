"""One photo's encoder features, aligned with its annotation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from datasets.masks.mask import Mask, Shape
from datasets.scene import Scene, SceneClass
from parsing.engine.truth import GroundTruth, draw_truth

# The annotation is rasterised with this many cells along each side of a patch.
CELLS_PER_PATCH = 7
PATCH_AREA = CELLS_PER_PATCH**2


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """`features` is (rows, columns, channels), and `photo_shape` the full size in pixels."""

    features: NDArray[np.float32]
    ground_truth: GroundTruth
    photo_shape: Shape

    @classmethod
    def from_scene(
        cls, features: NDArray[np.float32], scene: Scene, classes: Sequence[SceneClass]
    ) -> FeatureMap:
        shape = CELLS_PER_PATCH * features.shape[0], CELLS_PER_PATCH * features.shape[1]
        return cls(features, draw_truth(scene, classes, shape), scene.shape)

    @cached_property
    def visible_masks(self) -> list[Mask]:
        """The visible part of each of `ground_truth.objects`."""
        object_indices = self.ground_truth.object_indices
        masks = (true_object.mask for true_object in self.ground_truth.objects)
        return [
            Mask.from_array(object_indices[mask.box.slices] == index, mask.top, mask.left)
            for index, mask in enumerate(masks)
        ]


def split_patches(cell_map: NDArray) -> NDArray:
    """Return a map on the cell grid as (patch rows, patch columns, cells of a patch)."""
    row_count, column_count = (size // CELLS_PER_PATCH for size in cell_map.shape)
    blocks = cell_map.reshape(row_count, CELLS_PER_PATCH, column_count, CELLS_PER_PATCH)
    return blocks.swapaxes(1, 2).reshape(row_count, column_count, -1)


def pool_features(patch_values: NDArray[np.float32], mask: Mask) -> NDArray[np.float32]:
    """Return the mean of `patch_values` (rows, columns, k) under `mask`, which is in cells.

    A patch is weighted by the square of its covered area, so that patches shared with a
    neighbouring object count little. An empty mask gives zeros.
    """
    if not mask.area:
        return np.zeros(patch_values.shape[2], np.float32)
    top, left = mask.top // CELLS_PER_PATCH, mask.left // CELLS_PER_PATCH
    bottom, right = (-(-edge // CELLS_PER_PATCH) for edge in mask.box[2:])
    aligned_mask = Mask(mask.top % CELLS_PER_PATCH, mask.left % CELLS_PER_PATCH, mask.pixels)
    cells = aligned_mask.to_array(
        (CELLS_PER_PATCH * (bottom - top), CELLS_PER_PATCH * (right - left))
    )
    weights = split_patches(cells).sum(axis=2, dtype=np.float32) ** 2
    return np.einsum("rc,rck->k", weights / weights.sum(), patch_values[top:bottom, left:right])

"""Data augmentation: a fixed set of flipped and rescaled views of each training photo.

The set is fixed, not sampled, so that the encoder's features can be cached.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from datasets.masks.mask import Mask, Shape
from datasets.patch_budget import PATCH_SIZE
from datasets.scene import SceneClass
from parsing.engine.learned.grids import compute_pixel_grid
from parsing.engine.learned.scale import EncoderScale
from parsing.engine.structures.collection import Example
from parsing.engine.truth import GroundTruth, draw_truth

# Extra views justify their encoding time only while the total patch count is below this.
AUGMENTATION_PATCH_BUDGET = 60_000
# (multiplier of the patch count, horizontal flip)
TRANSFORMS = ((1.0, False), (1.0, True), (0.6, False), (1.4, True), (0.6, True), (1.4, False))


def choose_view_count(image_count: int, patch_count: int) -> int:
    """Return the views per photo that fit AUGMENTATION_PATCH_BUDGET, at least 1."""
    view_count = AUGMENTATION_PATCH_BUDGET // (image_count * patch_count)
    return int(np.clip(view_count, 1, len(TRANSFORMS)))


@dataclass(frozen=True, eq=False)
class View:
    """The collection's example at `image_index`, on the patch grid `grid`, optionally flipped."""

    image_index: int
    example: Example
    grid: Shape
    is_flipped: bool

    def load_pixels(self) -> NDArray[np.uint8]:
        """Return the RGB image (h, w, 3) with the flip applied, not yet resized."""
        pixels = self.example.photo().load_pixels(PATCH_SIZE * max(self.grid))
        return np.ascontiguousarray(pixels[:, ::-1]) if self.is_flipped else pixels

    def load_ground_truth(self, classes: Sequence[SceneClass]) -> GroundTruth:
        """Return the ground truth on the view's pixel grid, with the flip applied."""
        shape = compute_pixel_grid(self.grid)
        ground_truth = draw_truth(self.example.scene(), classes, shape)
        if not self.is_flipped:
            return ground_truth
        return replace(
            ground_truth,
            objects=[
                replace(instance, mask=_flip_mask(instance.mask, shape[1]))
                for instance in ground_truth.objects
            ],
            labels=ground_truth.labels[:, ::-1].copy(),
            object_indices=ground_truth.object_indices[:, ::-1].copy(),
        )


def create_views(
    image_index: int, example: Example, scale: EncoderScale, view_count: int
) -> list[View]:
    """Return the first `view_count` views. The first is unaugmented, as at inference."""
    return [
        View(image_index, example, scale.compute_grid(example.shape, multiplier), is_flipped)
        for multiplier, is_flipped in TRANSFORMS[:view_count]
    ]


def _flip_mask(mask: Mask, image_width: int) -> Mask:
    return Mask(mask.top, image_width - mask.box.right, mask.pixels[:, ::-1].copy())

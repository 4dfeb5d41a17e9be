"""The resolution at which the encoder sees a photo."""

from dataclasses import dataclass

from datasets.masks.mask import Shape
from datasets.patch_budget import PATCH_SIZE
from parsing.engine.learned.grids import compute_patch_grid

# Bounds the memory of one parse, whatever the photo's aspect ratio.
MAX_PATCH_COUNT = 32_768
# The encoder resolves small objects better in a photo upsampled by up to this factor of area.
MAX_UPSAMPLING = 1.75


def compute_aspect_ratio(shape: Shape) -> float:
    """Return the long side divided by the short side."""
    return max(shape) / min(shape)


@dataclass(frozen=True)
class EncoderScale:
    """`patch_count` patches cover a photo of the training set's median `aspect_ratio`.

    A more elongated photo keeps the patches along its short side, so that the objects in a panorama
    keep their scale. Models of format 1 have an infinite `aspect_ratio`, hence a fixed count.
    """

    patch_count: int
    aspect_ratio: float

    def compute_grid(self, shape: Shape, multiplier: float = 1) -> Shape:
        """Return the patch grid of a photo of `shape`, with its area scaled by `multiplier`."""
        elongation = max(1, compute_aspect_ratio(shape) / self.aspect_ratio)
        native_count = shape[0] * shape[1] / PATCH_SIZE**2
        # A sliver of a few pixels has no detail that more patches could resolve.
        limit = max(self.patch_count, MAX_UPSAMPLING * native_count)
        patch_count = round(multiplier * min(self.patch_count * elongation, limit))
        return compute_patch_grid(shape, min(patch_count, MAX_PATCH_COUNT))

"""The default encoder's resolution, shared by the engine and the import report."""

from datasets.masks.mask import Shape

# The side of a patch, in pixels of the encoder's input.
PATCH_SIZE = 14
# The most patches that cover one photo, unless `learned.patch_budget` is set.
DEFAULT_PATCH_BUDGET = 16_384
# The largest factor of area by which a large photo is upsampled.
LARGE_PHOTO_UPSAMPLING = 1.5


def compute_min_patch_area(shape: Shape) -> float:
    """Return the pixels that one patch covers in a photo of `shape`, at the finest scale."""
    return max(PATCH_SIZE**2 / LARGE_PHOTO_UPSAMPLING, shape[0] * shape[1] / DEFAULT_PATCH_BUDGET)

"""Global image descriptors and the ranking that defines the retrieval set (section 3.1)."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from parsing.engine.classic.features.gist import GIST_DIMENSION, compute_gist
from parsing.engine.classic.features.visual_words import SCENE_WORD_COUNT
from parsing.engine.classic.grids import resize_image
from parsing.engine.classic.regions.superpixel_features import apply_hellinger_map

_GIST_SHAPE = (128, 128)
_PYRAMID_WEIGHT_BY_GRID_SIZE = {1: 0.25, 2: 0.25, 4: 0.5}
# The column offsets of the spatial pyramid, GIST and colour histogram in a global descriptor.
_DESCRIPTOR_OFFSETS = np.cumsum([0, 21 * SCENE_WORD_COUNT, 3 * GIST_DIMENSION, 24])


def compute_global_descriptor(
    image: NDArray[np.uint8], word_map: NDArray[np.int64]
) -> NDArray[np.float16]:
    """Return the spatial pyramid of `word_map`, colour GIST and RGB histogram as one vector.

    Each of the three has unit L2 norm.
    """
    rows, columns = np.indices(word_map.shape)
    height, width = word_map.shape
    pyramid = []
    for grid_size, weight in _PYRAMID_WEIGHT_BY_GRID_SIZE.items():
        spatial_bins = rows * grid_size // height * grid_size + columns * grid_size // width
        bins = (spatial_bins * SCENE_WORD_COUNT + word_map).ravel()
        pyramid.append(weight * np.bincount(bins, minlength=grid_size**2 * SCENE_WORD_COUNT))
    channels = resize_image(image, _GIST_SHAPE).transpose(2, 0, 1)
    colours = [np.bincount(channel.ravel() // 32, minlength=8) for channel in channels]
    descriptors = np.concatenate(pyramid), compute_gist(channels).ravel(), np.concatenate(colours)
    return np.concatenate(list(map(apply_hellinger_map, descriptors))).astype(np.float16)


def rank_images(query: NDArray[np.float16], descriptors: NDArray[np.float32]) -> NDArray[np.int64]:
    """Return the row indices of `descriptors`, sorted by minimum rank over the three descriptors.

    Ties are broken by the sum of the ranks.
    """
    similarities = [
        descriptors[:, start:stop] @ query[start:stop].astype(np.float32)
        for start, stop in pairwise(_DESCRIPTOR_OFFSETS)
    ]
    ranks = np.argsort(np.argsort(np.negative(similarities), kind="stable"))
    return np.lexsort([ranks.sum(axis=0), ranks.min(axis=0)])

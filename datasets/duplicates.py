"""Grouping of images that show the same photo: copies, augmented copies and near-duplicates."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image as PillowImage

from datasets import photo
from datasets.models import Image

HASH_BITS = 63
MAX_HAMMING_DISTANCE = 6
# Frames of a fixed camera can all be linked through their neighbours, leaving nothing to hold out.
# A group above both limits is therefore formed again without near-duplicates.
MAX_GROUP_FRACTION = 0.5
MAX_GROUP_SIZE = 10

# Roboflow names each augmented copy of NAME.jpg `NAME_jpg.rf.HASH.jpg`.
_AUGMENTED_NAME_PATTERN = re.compile(r"([^/]+)\.rf\.\w+\.\w+$")
_SAMPLE_SIDE = 32
_DCT_BASIS = np.cos(np.pi * np.outer(np.arange(8), np.arange(_SAMPLE_SIDE) + 0.5) / _SAMPLE_SIDE)

IndexPair = tuple[int, int]


def compute_perceptual_hash(data: bytes) -> int | None:
    """Return the photo's pHash, or None if the photo is uniform.

    Each bit tells whether one of the 63 lowest non-constant DCT coefficients exceeds their median,
    which resizing, recompression and exposure changes preserve.
    """
    thumbnail = PillowImage.fromarray(photo.decode(data, 4 * _SAMPLE_SIDE).pixels).convert("F")
    pixels = np.asarray(thumbnail.resize((_SAMPLE_SIDE,) * 2, PillowImage.Resampling.BOX))
    coefficients = (_DCT_BASIS @ pixels @ _DCT_BASIS.T).ravel()[1:]
    if np.median(np.abs(coefficients)) < 1:
        return None
    return int((coefficients > np.median(coefficients)) @ (1 << np.arange(HASH_BITS)))


def group_duplicates(images: Sequence[Image]) -> list[list[Image]]:
    """Partition `images` into groups that must share a split. Most groups have one image."""
    exact_pairs = list(_find_exact_pairs(images))
    similar_pairs = list(_find_similar_pairs(images))
    group_ids = _label_components(len(images), exact_pairs + similar_pairs)
    group_sizes = np.bincount(group_ids)[group_ids]
    is_oversized = group_sizes > max(MAX_GROUP_SIZE, MAX_GROUP_FRACTION * len(images))
    if is_oversized.any():
        similar_pairs = [pair for pair in similar_pairs if not is_oversized[pair[0]]]
        group_ids = _label_components(len(images), exact_pairs + similar_pairs)
    groups = defaultdict(list)
    for group_id, image in zip(group_ids.tolist(), images, strict=True):
        groups[group_id].append(image)
    return list(groups.values())


def _find_exact_pairs(images: Sequence[Image]) -> Iterator[IndexPair]:
    """Pair each image with the first that has the same content, and with the same original name."""
    first_indices: dict[tuple[str, str], int] = {}
    for index, image in enumerate(images):
        yield first_indices.setdefault(("content", image.sha256), index), index
        if match := _AUGMENTED_NAME_PATTERN.search(image.name):
            yield first_indices.setdefault(("name", match[1]), index), index


def _find_similar_pairs(images: Sequence[Image]) -> Iterator[IndexPair]:
    """Yield pairs that connect all images with hashes within `MAX_HAMMING_DISTANCE`.

    Two such hashes are equal in at least one of `MAX_HAMMING_DISTANCE + 1` bands of bits, so only
    hashes that share a band are compared.
    """
    first_indices: dict[int, int] = {}
    for index, image in enumerate(images):
        if image.perceptual_hash is not None:
            yield first_indices.setdefault(image.perceptual_hash, index), index
    hashes = np.array(list(first_indices), np.int64)
    indices = np.array(list(first_indices.values()), np.int64)
    band_bits = HASH_BITS // (MAX_HAMMING_DISTANCE + 1)
    for shift in range(0, HASH_BITS, band_bits):
        bands = (hashes >> shift) % 2**band_bits
        order = np.argsort(bands)
        bands, sorted_hashes, sorted_indices = bands[order], hashes[order], indices[order]
        left, offset = np.arange(len(bands)), 0
        while len(left):
            offset += 1
            left = left[left + offset < len(bands)]
            left = left[bands[left] == bands[left + offset]]
            distances = np.bitwise_count(sorted_hashes[left] ^ sorted_hashes[left + offset])
            close = left[distances <= MAX_HAMMING_DISTANCE]
            yield from zip(sorted_indices[close], sorted_indices[close + offset], strict=True)


def _label_components(node_count: int, edges: Sequence[IndexPair]) -> NDArray[np.int32]:
    # Imported here because SciPy would add to the start-up time of every command.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows, columns = np.array(edges, np.int64).reshape(-1, 2).T
    graph = coo_array((np.ones(len(rows)), (rows, columns)), shape=(node_count, node_count))
    return connected_components(graph, directed=False)[1]

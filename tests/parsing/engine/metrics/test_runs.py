"""Run-length operations, compared with the same operations on dense arrays."""

import numpy as np
import pytest
from scipy import ndimage

from datasets.masks import rle
from datasets.masks.mask import Mask
from parsing.engine.metrics.runs import (
    RunMask,
    composite_masks,
    compute_iou_matrix,
    split_index_map,
)

SHAPE = 17, 29
ARRAYS = [
    np.zeros(SHAPE, bool),
    np.ones(SHAPE, bool),
    *(
        ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 3) > level
        for seed, level in enumerate([-0.1, -0.05, 0, 0.05, 0.1])
    ),
]
COUNTS = [rle.encode(Mask.from_array(array), SHAPE) for array in ARRAYS]
MASKS = [RunMask.from_counts(counts, SHAPE) for counts in COUNTS]


def assert_mask_equal(mask, expected):
    np.testing.assert_array_equal(composite_masks([mask], SHAPE), expected)
    assert (mask.area, mask.box) == (expected.sum(), Mask.from_array(expected).box)


def test_set_operations_equal_dense_operations():
    ious = compute_iou_matrix(COUNTS, COUNTS, SHAPE)
    for m, n in np.ndindex(ious.shape):
        assert_mask_equal(MASKS[m] & MASKS[n], ARRAYS[m] & ARRAYS[n])
        assert_mask_equal(MASKS[m] - MASKS[n], ARRAYS[m] & ~ARRAYS[n])
        expected_iou = (ARRAYS[m] & ARRAYS[n]).sum() / max((ARRAYS[m] | ARRAYS[n]).sum(), 1)
        assert ious[m, n] == MASKS[m].compute_iou(MASKS[n]) == expected_iou


@pytest.mark.parametrize("radius", [1, 2, 3, 8, 9])
def test_erode_equals_scipy_erosion(radius):
    for mask, array in zip(MASKS, ARRAYS, strict=True):
        expected = ndimage.binary_erosion(array, np.ones((3, 3)), iterations=radius)
        assert_mask_equal(mask.erode(radius), expected)


def test_split_index_map_returns_visible_parts_of_composited_masks():
    expected = np.max([index * array for index, array in enumerate(ARRAYS, 1)], axis=0)
    np.testing.assert_array_equal(composite_masks(MASKS, SHAPE), expected)
    visible_masks = split_index_map(expected)
    assert list(visible_masks) == np.unique(expected).tolist()
    for index, mask in visible_masks.items():
        assert_mask_equal(mask, expected == index)

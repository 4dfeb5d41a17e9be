import numpy as np
import pytest

from datasets.masks.mask import Mask
from parsing.engine.statistics import compute_overlap_score
from parsing.engine.structures.mask_overlaps import MaskOverlaps


def test_mask_overlaps_match_dense_reference():
    rng, shape = np.random.default_rng(0), (19, 27)
    masks = [
        Mask.from_array(rng.random((7, 9)) < 0.6, *rng.integers(12, size=2)) for _ in range(12)
    ]
    maps, channels = rng.normal(size=(3, *shape)), rng.integers(3, size=12).tolist()
    overlaps = MaskOverlaps(masks)
    expected = [
        [maps[channel][mask.to_array(shape) & other.to_array(shape)].sum() for other in masks]
        for channel, mask in zip(channels, masks, strict=True)
    ]
    assert overlaps.sum_channels(maps, channels) == pytest.approx(np.array(expected), abs=1e-4)
    assert overlaps.ious.tolist() == [
        [mask.compute_iou(other) for other in masks] for mask in masks
    ]
    assert overlaps.overlap_scores.tolist() == [
        [compute_overlap_score(m, n) for n in masks] for m in masks
    ]


def test_mask_overlaps_accepts_empty_input():
    assert MaskOverlaps([]).overlap_scores.shape == (0, 0)

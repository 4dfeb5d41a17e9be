import numpy as np

from datasets.masks.mask import Box, Mask
from parsing.engine.structures.soft_mask import SoftMask, resample_nonempty
from tests.parsing.engine.rectangle_scenes import make_box_mask


def test_rasterize_at_source_shape_returns_original_mask():
    mask = Mask.from_array(np.random.default_rng(0).random((6, 9)) < 0.5, 2, 11)
    assert (
        SoftMask.from_mask(mask, (10, 20)).rasterize((10, 20)).to_array((10, 20))
        == mask.to_array((10, 20))
    ).all()


def test_rasterize_keeps_box_and_rounds_corners_except_at_border():
    upsampled = SoftMask.from_mask(make_box_mask(0, 0, 4, 6), (10, 20)).rasterize((100, 200))
    assert upsampled.box == Box(0, 0, 40, 60)
    assert upsampled.pixels[0, 0] and not upsampled.pixels[-1, -1]


def test_resample_nonempty_keeps_one_cell_of_tiny_mask():
    assert resample_nonempty(make_box_mask(41, 71, 42, 73), (100, 200), (10, 20)).box == Box(
        4, 7, 5, 8
    )

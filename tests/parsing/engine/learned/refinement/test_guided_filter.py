import numpy as np

from datasets.masks.mask import Mask
from parsing.engine.learned.refinement.guided_filter import align_mask


def test_align_mask_moves_outline_to_colour_edge():
    pixels = np.full((40, 60, 3), 30, np.uint8)
    pixels[:, 20:40] = 200, 40, 40
    mask = np.zeros((40, 60), bool)
    mask[:, 22:42] = True
    assert Mask.from_array(align_mask(mask, pixels, radius=5)).box == (0, 20, 40, 40)


def test_align_mask_keeps_straight_outline_in_uniform_photo():
    mask = np.zeros((40, 60), bool)
    mask[:, 22:42] = True
    assert (align_mask(mask, np.full((40, 60, 3), 90, np.uint8), radius=5) == mask).all()

from dataclasses import replace

import numpy as np
import pytest

from datasets.masks.mask import Mask
from parsing.engine.sam import Prompt, load_sam
from parsing.review.segmentation import correct_mask, segment_object

# The photo is embedded at a quarter of this size, as a large one is.
SHAPE = (480, 800)
RED, BLUE = np.s_[120:400, 80:280], np.s_[120:400, 280:520]


@pytest.fixture(scope="module")
def embedding():
    pixels = np.full((*SHAPE, 3), 220, np.uint8)
    pixels[RED], pixels[BLUE] = (200, 30, 30), (30, 30, 200)
    return replace(load_sam().embed_image(pixels[::4, ::4].copy()), shape=SHAPE)


def make_mask(*regions):
    pixels = np.zeros(SHAPE, bool)
    for region in regions:
        pixels[region] = True
    return Mask.from_array(pixels)


def test_negative_click_selects_the_mask_without_that_part(embedding):
    masks = segment_object(embedding, Prompt([(180, 260)], [(400, 260)]))
    assert masks[0].compute_iou(make_mask(RED)) > 0.93


def test_positive_click_adds_a_part_and_keeps_the_rest_exactly(embedding):
    mask, point = make_mask(RED, np.s_[400:470, 100:140]), (400, 260)
    corrected = correct_mask(embedding, mask, Prompt([point]), point, is_positive=True)[0]
    assert corrected.compute_intersection_area(mask) == mask.area
    assert corrected.compute_iou(make_mask(RED, BLUE, np.s_[400:470, 100:140])) > 0.93


def test_negative_click_removes_a_part(embedding):
    mask, point = make_mask(RED, BLUE), (400, 260)
    corrected = correct_mask(embedding, mask, Prompt([], [point]), point, is_positive=False)[0]
    assert corrected.compute_iou(make_mask(RED)) > 0.9

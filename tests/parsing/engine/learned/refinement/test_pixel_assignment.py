import numpy as np
import pytest

from datasets.masks.mask import Mask
from parsing.engine.learned.refinement.pixel_assignment import (
    MaskStyle,
    assign_pixels,
    clean_mask,
    promote_regions,
)
from parsing.engine.structures.evidence import Evidence
from parsing.engine.structures.scored_mask import ScoredMask

SHAPE = (20, 50)
VISIBLE, AMODAL = MaskStyle(False, 0.02), MaskStyle(True, 0.02)


def make_thing(top, left, bottom, right, score=0.9):
    return ScoredMask(1, Mask(top, left, np.ones((bottom - top, right - left), bool)), score)


def make_label_map():
    """Return two touching things in columns 5 to 35, and a separate one in columns 40 to 48."""
    label_map = np.zeros(SHAPE, np.uint16)
    label_map[5:15, 5:35] = label_map[5:15, 40:48] = 1
    return label_map


def make_boundary_map():
    boundary_map = np.zeros(SHAPE, np.float32)
    boundary_map[:, 17:23] = [0.6, 0.7, 0.9, 0.9, 0.7, 0.6]
    return boundary_map


def test_assign_pixels_splits_visible_masks_at_predicted_boundary():
    things = [make_thing(2, 8, 12, 23), make_thing(7, 17, 13, 30)]
    masks, is_unassigned = assign_pixels(
        things, make_label_map(), make_label_map() > 0, make_boundary_map(), VISIBLE
    )
    assert [(mask.box, mask.area) for mask in masks] == [
        ((5, 5, 15, 20), 150),
        ((5, 20, 15, 35), 150),
    ]
    assert Mask.from_array(is_unassigned).box == (5, 40, 15, 48)


def test_assign_pixels_keeps_hidden_part_of_amodal_mask():
    things = [make_thing(5, 8, 15, 28), make_thing(5, 20, 15, 30)]
    masks, _ = assign_pixels(
        things, make_label_map(), make_label_map() > 0, make_boundary_map(), AMODAL
    )
    assert [mask.box for mask in masks] == [(5, 5, 15, 28), (5, 20, 15, 35)]


def test_assign_pixels_does_not_grow_into_other_class():
    label_map = make_label_map()
    label_map[5:15, 20:35] = 2
    [mask], _ = assign_pixels(
        [make_thing(7, 7, 12, 15)], label_map, label_map > 0, make_boundary_map(), VISIBLE
    )
    assert mask.box == (5, 5, 15, 20)


@pytest.mark.parametrize(
    ("logit", "min_area_fraction", "expected_count"), [(5, 0.02, 2), (1, 0.02, 0), (5, 0.1, 1)]
)
def test_promote_regions_requires_confidence_and_area(logit, min_area_fraction, expected_count):
    label_map, scores = make_label_map(), np.full((1, *SHAPE), logit, np.float32)
    evidence = Evidence(np.zeros((*SHAPE, 3), np.uint8), 1, np.array([1]), scores, scores, [], [])
    style = MaskStyle(False, min_area_fraction)
    assert len(promote_regions(label_map > 0, label_map, evidence, style)) == expected_count


def test_clean_mask_removes_small_fragments_and_holes():
    pixels = np.zeros((20, 40), bool)
    pixels[:, :20] = pixels[0, 39] = True
    pixels[3, 3] = pixels[10:15, 10:15] = False
    mask = clean_mask(Mask(2, 3, pixels), np.ones_like(pixels))
    assert (mask.box, mask.area) == ((2, 3, 22, 23), 400 - 25)

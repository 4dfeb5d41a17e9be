import cv2
import numpy as np
import pytest

from datasets.masks.mask import Mask
from parsing.engine.classic.config import ClassicConfig
from parsing.engine.classic.detectors.data_term import (
    ExemplarDetectors,
    accumulate_masks,
    select_exemplars,
    transfer_mask,
)
from parsing.engine.classic.detectors.hog_pyramid import HOG_SCALE, compute_hog_levels
from parsing.engine.classic.detectors.lda import BackgroundModel, compute_lda_weights
from parsing.engine.classic.detectors.templates import TEMPLATE_SHAPES, extract_templates
from parsing.engine.classic.int8_matmul import quantize_rows
from parsing.engine.model import Exemplars
from parsing.engine.truth import GroundTruthObject

L_POLYGON = np.array([[0, 0], [16, 0], [16, 30], [48, 30], [48, 48], [0, 48]])


def draw_letter(seed, offset, scale=1, is_flipped=False):
    """Return an image of a bright letter L on noise, and the letter's mask."""
    image = np.random.default_rng(seed).integers(0, 40, (128, 192, 3), np.uint8)
    mask = cv2.fillPoly(np.zeros((128, 192), np.uint8), [L_POLYGON * scale + offset], 1) > 0
    mask = mask[:, ::-1] if is_flipped else mask
    image[mask] += 200
    return image, mask


def train_letter_detector():
    image, mask = draw_letter(0, (40, 24))
    background = BackgroundModel.from_levels(list(compute_hog_levels(image, 1)))
    letter = GroundTruthObject(0, 1, Mask.from_array(mask))
    templates, (window,) = extract_templates(image, 0, [letter], background.mean)
    shape_index = templates.shape_index[0]
    features = window.reshape(1, -1) * np.float32(HOG_SCALE)
    weights, scales = quantize_rows(
        compute_lda_weights(features, TEMPLATE_SHAPES[shape_index], background, ridge=1)
    )
    return ExemplarDetectors(
        templates, {shape_index: weights}, scales * HOG_SCALE, np.zeros(1), background.mean
    )


@pytest.mark.parametrize("scale", [1, 2])
@pytest.mark.parametrize("is_flipped", [False, True])
def test_compute_term_detects_exemplar_and_transfers_its_mask(scale, is_flipped):
    detectors = ExemplarDetectors.from_arrays(train_letter_detector().to_arrays())
    image, expected = draw_letter(1, (80, 16), scale, is_flipped)
    config = ClassicConfig(lda_threshold=0)
    term = detectors.compute_term(image, np.array([0]), config, class_count=2)
    best = term.scores.argmax()
    assert term.is_flipped[best] == is_flipped
    mask = transfer_mask(detectors.templates.mask[0], term.boxes[best], is_flipped, expected.shape)
    assert mask.compute_iou(Mask.from_array(expected)) > 0.85
    assert expected[2::4, 2::4].flat[term.score_maps[1].argmax()]
    assert not term.score_maps[0].any()


def test_accumulate_masks_sums_transferred_masks_weighted_by_score():
    masks, labels = np.zeros((2, 32, 32), np.uint8), np.zeros(2, np.int32)
    masks[0, :16, :8], masks[1] = 255, 255
    exemplar_indices, scores = np.array([0, 0, 1]), np.array([1.0, 2, 4])
    boxes = np.array([[0, 0, 1, 0.5], [0.25, 0.5, 0.75, 1], [-0.5, 0.75, 0.25, 1.5]])
    detections = exemplar_indices, scores, boxes, np.array([False, True, False])
    score_maps, expected = np.zeros((2, 1, 8, 16), np.float32)
    accumulate_masks(score_maps, masks, labels, *detections)
    expected[0, :4, :2], expected[0, 2:4, 14:], expected[0, :2, 12:] = 1, 2, 4
    np.testing.assert_array_equal(score_maps, expected)
    for exemplar_index, score, box, is_flipped in zip(*detections, strict=True):
        mask = transfer_mask(masks[exemplar_index], box, is_flipped, (8, 16))
        np.testing.assert_array_equal(mask.to_array((8, 16)), expected[0] == score)


def test_select_exemplars_limits_each_class_in_retrieval_order():
    exemplars = Exemplars(np.array([0, 0, 1, 3, 3, 4]), None, np.array([0, 1, 0, 0, 0, 1]), None)
    assert select_exemplars(exemplars, np.array([3, 2, 0]), max_per_class=2).tolist() == [3, 4, 1]

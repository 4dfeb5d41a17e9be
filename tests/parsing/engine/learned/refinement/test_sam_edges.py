import cv2
import numpy as np

from datasets.masks.mask import Mask
from parsing.engine.learned.refinement.sam_edges import blend_edges, predict_edge_logits

SHAPE = (120, 200)


def draw_disc(centre, radius):
    return cv2.circle(np.zeros(SHAPE, np.uint8), centre, radius, 1, -1) > 0


def test_blend_edges_moves_visible_edge_to_object_and_keeps_occluded_part():
    back, front = draw_disc((80, 60), 40), draw_disc((130, 60), 30)
    pixels = np.full((*SHAPE, 3), 230, np.uint8)
    pixels[back], pixels[front] = (200, 30, 30), (30, 30, 200)
    speck = Mask(2, 2, np.ones((2, 2), bool))
    masks = [Mask(20, 40, np.ones((81, 81), bool)), Mask.from_array(front), speck]

    edges = predict_edge_logits(masks, SHAPE, pixels)
    blended_back, blended_front, blended_speck = blend_edges(masks, edges, SHAPE, sam_weight=1)

    assert masks[0].compute_iou(Mask.from_array(back)) < 0.8
    assert blended_back.compute_iou(Mask.from_array(back)) > 0.92
    assert blended_back.compute_intersection_area(blended_front) > 0.8 * (masks[0] & masks[1]).area
    assert blended_speck is speck

import numpy as np

from parsing.engine.classic.detectors.nms import apply_grouped_nms


def test_apply_grouped_nms_suppresses_and_limits_within_each_group():
    groups, scores = np.array([0, 0, 0, 0, 1]), np.array([4, 5, 3, 2, 1])
    boxes = np.array([[0, 0, 4, 4], [0, 1, 4, 5], [0, 3, 4, 7], [9, 9, 10, 10], [0, 0, 4, 4.0]])
    kept_indices = apply_grouped_nms(groups, scores, boxes, iou_threshold=0.5, max_per_group=2)
    assert kept_indices.tolist() == [1, 2, 4]

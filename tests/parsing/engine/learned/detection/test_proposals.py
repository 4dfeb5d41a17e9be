import numpy as np
import pytest

from parsing.engine.learned.detection.proposals import generate_proposals


def test_generate_proposals_averages_overlapping_boxes_and_selects_most_probable_class():
    boxes = np.float32([[0, 0, 10, 10], [0, 0, 10, 12], [0, 20, 10, 30], [0, 40, 10, 50]])
    probabilities = np.float32([[0.5, 0.1, 0.9, 0.05], [0.4, 0.8, 0, 0]])
    predicted_ious = np.float32([1, 1, 0.5, 1])
    proposals = generate_proposals(probabilities, np.array([4, 7]), boxes, predicted_ious, 128)
    assert proposals.boxes == pytest.approx(np.array([[0, 0, 10, 11], [0, 20, 10, 30]]))
    assert proposals.labels.tolist() == [7, 4]

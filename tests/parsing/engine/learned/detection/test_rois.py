import numpy as np

from parsing.engine.learned.detection.rois import ROI_SIZE, compute_rois, crop_mask
from tests.parsing.engine.rectangle_scenes import make_box_mask


def test_compute_rois_pads_boxes_and_clips_to_grid():
    assert compute_rois(np.array([[-3.0, 10, 7, 30]]), (8, 40)).tolist() == [[0, 6, 8, 34]]


def test_crop_mask_resamples_mask_to_roi():
    actual = crop_mask(make_box_mask(8, 20, 20, 32), np.array([4, 4, 16, 16]))
    expected = make_box_mask(0, 12, 12, 24).to_array((ROI_SIZE, ROI_SIZE))
    assert (actual > 127).tolist() == expected.tolist()

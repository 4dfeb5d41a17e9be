import pytest
import torch
from torch.nn import functional

from parsing.engine.learned.networks.layers import Conv3x3, compute_box_iou, sample_bilinear


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def test_sample_bilinear_matches_torch_interpolate():
    features = torch.randn(2, 3, 5, 4)
    rows, columns = (torch.arange(12)[:, None] + 0.5) / 4, (torch.arange(20) + 0.5) / 4
    expected = functional.interpolate(features.permute(0, 3, 1, 2), scale_factor=4, mode="bilinear")
    actual = sample_bilinear(features, 1, rows, columns)
    torch.testing.assert_close(actual, expected[1].permute(1, 2, 0))


def test_conv3x3_multiplies_weight_matrix_with_each_window():
    layer, features = Conv3x3(2, 3), torch.randn(1, 4, 5, 2)
    expected = layer.weight @ features[0, 1:4, 2:5].flatten() + layer.bias
    torch.testing.assert_close(layer(features)[0, 2, 3], expected)


def test_compute_box_iou_handles_overlapping_and_disjoint_boxes():
    boxes = torch.tensor([[1.0, 2, 3, 6], [5, 5, 6, 6]])
    ious = compute_box_iou(torch.tensor([0.0, 0, 2, 4]), boxes)
    assert ious.tolist() == pytest.approx([2 / 14, 0])


def test_dilated_conv3x3_skips_neighbours_and_keeps_shape():
    layer, features = Conv3x3(2, 3, dilation=2), torch.randn(1, 5, 6, 2)
    expected = layer.weight @ features[0, ::2, 1::2].flatten() + layer.bias
    assert layer(features).shape == (1, 5, 6, 3)
    torch.testing.assert_close(layer(features)[0, 2, 3], expected)

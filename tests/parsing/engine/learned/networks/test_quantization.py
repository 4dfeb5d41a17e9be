import pytest
import torch
from torch import nn

from parsing.engine.learned.networks.quantization import Int8Linear

pytestmark = pytest.mark.skipif(not torch.cpu._is_avx2_supported(), reason="requires AVX2")


@pytest.mark.parametrize("offset", [-5, 0, 5])
def test_int8_linear_approximates_float_layer(offset):
    torch.manual_seed(0)
    linear, features = nn.Linear(48, 20), torch.randn(2, 7, 48) + offset
    with torch.inference_mode():
        actual, expected = Int8Linear(linear)(features), linear(features)
    assert (actual - expected).norm() < 0.03 * expected.norm()


def test_int8_linear_does_not_saturate_on_extreme_codes():
    linear = nn.Linear(64, 3, bias=False)
    nn.init.ones_(linear.weight)
    actual = Int8Linear(linear)(torch.ones(1, 64))
    torch.testing.assert_close(actual, torch.full((1, 3), 64.0))

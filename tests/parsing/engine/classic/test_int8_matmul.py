from itertools import product

import numpy as np
import pytest

from parsing.engine.classic import int8_matmul


@pytest.mark.parametrize("has_vnni", {False, int8_matmul._HAS_VNNI})
def test_multiply_int8_is_exact_for_every_shape_and_memory_order(has_vnni, monkeypatch):
    monkeypatch.setattr(int8_matmul, "_HAS_VNNI", has_vnni)
    rng = np.random.default_rng(0)
    for m, k, n, left_order, right_order in product(*[(1, 2, 37)] * 3, "CF", "CF"):
        left = rng.integers(-127, 128, (m, k), np.int8).copy(left_order)
        right = rng.integers(-127, 128, (k, n), np.int8).copy(right_order)
        expected = left @ right.astype(int)
        np.testing.assert_array_equal(int8_matmul.multiply_int8(left, right), expected)


def test_quantize_rows_scales_each_row_separately():
    values, scales = int8_matmul.quantize_rows(np.array([[254.0, -100, 1.2], [0, 0, 0]]))
    assert values.tolist() == [[127, -50, 1], [0, 0, 0]]
    assert scales[0] == 2

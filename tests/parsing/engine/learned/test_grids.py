import pytest

from parsing.engine.learned.grids import compute_patch_grid


@pytest.mark.parametrize(
    ("shape", "expected"), [((320, 640), (28, 56)), ((1, 9000), (1, 1568)), ((9000, 1), (1568, 1))]
)
def test_compute_patch_grid_keeps_patch_count_at_any_aspect_ratio(shape, expected):
    assert compute_patch_grid(shape, 1568) == expected

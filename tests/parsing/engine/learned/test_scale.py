import math

from parsing.engine.learned.scale import MAX_PATCH_COUNT, EncoderScale

SCALE = EncoderScale(patch_count=1568, aspect_ratio=2)


def test_compute_grid_ignores_resolution_of_photo():
    assert SCALE.compute_grid((320, 640)) == SCALE.compute_grid((3000, 6000)) == (28, 56)


def test_compute_grid_keeps_short_side_of_panorama():
    assert SCALE.compute_grid((1500, 12_000)) == (28, 224)


def test_compute_grid_limits_patch_count():
    assert math.prod(SCALE.compute_grid((1000, 60_000))) < 1.01 * MAX_PATCH_COUNT


def test_compute_grid_does_not_enlarge_sliver():
    assert math.prod(SCALE.compute_grid((3, 900))) <= 1568


def test_compute_grid_keeps_patch_count_without_aspect_ratio():
    assert EncoderScale(1568, math.inf).compute_grid((1500, 12_000)) == (14, 112)

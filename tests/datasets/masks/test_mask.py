import numpy as np
import pytest
from pycocotools import mask as coco_mask
from skimage.measure import points_in_poly

from datasets.masks import raster, rle, scanlines
from datasets.masks.mask import Box, Mask
from datasets.scene import Scene, SceneObject

SHAPE = (13, 22)


def generate_pixels(seed):
    rng = np.random.default_rng(seed)
    return rng.random(SHAPE) < rng.choice([0, 0.02, 0.5, 0.97, 1])


@pytest.mark.parametrize("seed", range(30))
def test_rasterize_polygon_selects_pixels_with_centre_inside(monkeypatch, seed):
    monkeypatch.setattr(scanlines, "MAX_BAND_CROSSINGS", [5, 2**18][seed % 2])
    rng = np.random.default_rng(seed)
    polygon = rng.uniform(-8, 30, (rng.integers(3, 9), 2))
    centres = np.argwhere(np.ones(SHAPE))[:, ::-1] + 0.5
    expected = points_in_poly(centres, polygon).reshape(SHAPE)
    assert np.array_equal(raster.rasterize_polygon(polygon, SHAPE).to_array(SHAPE), expected)


@pytest.mark.parametrize("seed", range(30))
def test_rle_matches_pycocotools(seed):
    pixels = generate_pixels(seed)
    counts = coco_mask.encode(np.asfortranarray(pixels, np.uint8))["counts"].decode()
    assert rle.encode(Mask.from_array(pixels), SHAPE) == counts
    assert np.array_equal(rle.decode(counts, SHAPE).to_array(SHAPE), pixels)


@pytest.mark.parametrize("seed", range(10))
def test_mask_set_operations_match_dense_arrays(seed):
    first_pixels, second_pixels = generate_pixels(seed), generate_pixels(seed + 100)
    first_pixels[:3], second_pixels[:, :5] = False, False
    first, second = Mask.from_array(first_pixels), Mask.from_array(second_pixels)
    assert first.compute_intersection_area(second) == (first_pixels & second_pixels).sum()
    assert np.array_equal((first & second).to_array(SHAPE), first_pixels & second_pixels)
    assert np.array_equal(
        raster.compute_union([first, second]).to_array(SHAPE), first_pixels | second_pixels
    )


def test_compute_masks_resamples_polygons_and_rle_identically():
    rectangle = np.array([[4.0, 2], [12, 2], [12, 8], [4, 8]])
    counts = rle.encode(raster.rasterize_polygon(rectangle, (10, 20)), (10, 20))
    scene = Scene(20, 10, [SceneObject("car", (rectangle,)), SceneObject("car", rle=counts)])
    assert [(mask.box, mask.area) for mask in scene.compute_masks((5, 10))] == [
        (Box(1, 2, 4, 6), 12)
    ] * 2


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("target_shape", [(5, 7), (13, 9), (30, 50)])
def test_rle_decode_to_target_shape_matches_resampling(monkeypatch, seed, target_shape):
    monkeypatch.setattr(rle, "_MIN_BLOCKED_TRANSPOSE_PIXELS", [1, 2**20][seed % 2])
    mask = Mask.from_array(generate_pixels(seed))
    actual = rle.decode(rle.encode(mask, SHAPE), SHAPE, target_shape)
    expected = raster.resample_mask(mask, SHAPE, target_shape)
    assert actual.box == expected.box
    assert np.array_equal(actual.pixels, expected.pixels)

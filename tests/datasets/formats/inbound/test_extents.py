import numpy as np
import pytest

from datasets.formats.inbound.extents import compute_extents
from datasets.masks import raster, scanlines
from datasets.masks.mask import Mask


@pytest.mark.parametrize("seed", range(40))
def test_compute_extents_matches_rasterized_masks(monkeypatch, seed):
    rng, shape = np.random.default_rng(seed), (13, 21)
    object_count = seed % 6
    polygons = [
        [rng.integers(-9, 50, (rng.integers(3, 8), 2)) / 2 for _ in range(rng.integers(3))]
        for _ in range(object_count)
    ]
    masks = [
        Mask.from_array(rng.random((5, 7)) < 0.4, 8, index) if index % 3 == 2 else None
        for index in range(object_count)
    ]
    is_foreground = [index != 1 for index in range(object_count)]
    expected_masks = [
        raster.compute_union(
            [
                *(raster.rasterize_polygon(polygon, shape) for polygon in object_polygons),
                *filter(None, [mask]),
            ]
        )
        for object_polygons, mask in zip(polygons, masks, strict=True)
    ]
    monkeypatch.setattr(scanlines, "MAX_BAND_CROSSINGS", [7, 2**18][seed // 20])
    extents = compute_extents(polygons, masks, is_foreground, shape)
    assert extents.areas == [mask.area for mask in expected_masks]
    assert extents.boxes == [mask.box for mask in expected_masks]
    assert (
        extents.covered_area == raster.compute_union(expected_masks[:1] + expected_masks[2:]).area
    )

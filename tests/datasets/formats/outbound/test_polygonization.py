import numpy as np

from datasets.formats.outbound.polygonization import polygonize_mask
from datasets.masks import raster
from datasets.masks.mask import Mask

SHAPE = (200, 300)
ROWS, COLUMNS = np.indices(SHAPE)
DISTANCE = np.hypot(ROWS - 100, COLUMNS - 120)


def test_polygonize_mask_keeps_rectangle_corners():
    [polygon] = polygonize_mask(Mask(3, 2, np.ones((5, 10), bool)), SHAPE)
    assert sorted(polygon.tolist()) == [[2, 3], [2, 8], [12, 3], [12, 8]]


def test_polygonize_mask_simplifies_contours_and_drops_small_components():
    mask = Mask.from_array((DISTANCE < 80) | (COLUMNS > 280) | (ROWS + COLUMNS == 0))
    polygons = polygonize_mask(mask, SHAPE)
    assert len(polygons) == 2
    assert sum(map(len, polygons)) <= 40
    assert (
        raster.compute_union(
            [raster.rasterize_polygon(polygon, SHAPE) for polygon in polygons]
        ).compute_iou(mask)
        > 0.97
    )


def test_polygonize_mask_rejects_holes_and_many_components():
    assert polygonize_mask(Mask.from_array((DISTANCE < 80) & (DISTANCE > 12)), SHAPE) == ()
    assert polygonize_mask(Mask.from_array(COLUMNS % 20 < 5), SHAPE) == ()

import numpy as np
import pytest

from datasets.formats.outbound import outlines
from datasets.masks.mask import Mask
from datasets.masks.raster import rasterize_polygon

SHAPE = (30, 40)


@pytest.mark.parametrize("seed", range(10))
def test_joined_outlines_rasterize_to_exactly_the_mask(seed):
    pixels = np.random.default_rng(seed).random(SHAPE) < 0.3 + 0.06 * seed
    ring = outlines.join_rings(outlines.trace_outlines(Mask.from_array(pixels)))
    assert np.array_equal(rasterize_polygon(ring, SHAPE).to_array(SHAPE), pixels)


def test_trace_outlines_simplifies_beyond_vertex_limit(monkeypatch):
    monkeypatch.setattr(outlines, "MAX_TRACED_VERTICES", 10)
    mask = Mask.from_array(np.tri(*SHAPE, dtype=bool))
    [ring] = outlines.trace_outlines(mask)
    assert len(ring) <= 10
    assert rasterize_polygon(ring, SHAPE).compute_iou(mask) > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_clip_ring_keeps_pixels_inside_image(seed):
    ring = np.random.default_rng(seed).uniform(-20, 60, (8, 2))
    clipped = outlines.clip_ring(ring, SHAPE)
    assert ((clipped >= 0) & (clipped <= SHAPE[::-1])).all()
    assert rasterize_polygon(clipped, SHAPE).compute_iou(rasterize_polygon(ring, SHAPE)) == 1

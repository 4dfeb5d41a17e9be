from dataclasses import replace

import numpy as np
import pytest

from datasets.photo import Photo
from parsing.engine.learned.grids import PIXELS_PER_CELL
from parsing.engine.learned.networks.encoder import PatchFeatures
from parsing.engine.learned.training.augmentation import View
from parsing.engine.learned.training.crop_sampler import DenseTargets, sample_crop
from parsing.engine.structures.collection import Example
from tests.parsing.engine.rectangle_scenes import CAR, CLASSES, SHAPE, WALL, YARD_SCENE


@pytest.mark.parametrize("is_flipped", [False, True])
def test_sample_crop_keeps_pixels_labels_and_boxes_aligned(is_flipped):
    pixels = np.zeros((*SHAPE, 3), np.uint8)
    pixels[10:15, 6:16] = pixels[10:16, 14:24] = 255
    example = Example("yard", "yard", SHAPE, lambda: Photo(pixels, SHAPE), lambda: YARD_SCENE)
    targets = DenseTargets.from_view(View(0, example, (20, 30), is_flipped), CLASSES)
    features = PatchFeatures(np.zeros((20, 30, 1), np.int8), *np.zeros((3, 1), np.float32))
    crop = sample_crop(features, targets, np.ones(3), np.random.default_rng(1))

    values = crop.pixels[*(PIXELS_PER_CELL * crop.cells.T), 0]
    # Resizing makes the pixels on an edge grey.
    assert set(crop.labels[values == 255]) == {CAR}
    assert set(crop.labels[values == 0]) == {WALL}
    assert np.unpackbits(crop.amodal_bits, 1)[:, WALL].all()
    thing_cells = crop.cells[-len(crop.boxes) :]
    assert ((crop.boxes[:, :2] <= thing_cells) & (thing_cells < crop.boxes[:, 2:])).all()
    assert set(crop.boxes[:, 3] - crop.boxes[:, 1]) == {40}


def test_sample_crop_oversamples_class_edges():
    pixels = np.zeros((*SHAPE, 3), np.uint8)
    example = Example("yard", "yard", SHAPE, lambda: Photo(pixels, SHAPE), lambda: YARD_SCENE)
    targets = DenseTargets.from_view(View(0, example, (8, 12), is_flipped=False), CLASSES)
    labels = np.full_like(targets.labels, WALL)
    labels[:, 48:] = CAR
    targets = replace(targets, labels=labels, thing_ids=np.zeros_like(targets.thing_ids))
    features = PatchFeatures(np.zeros((8, 12, 1), np.int8), *np.zeros((3, 1), np.float32))
    crop = sample_crop(features, targets, np.ones(3), np.random.default_rng(1))

    # Two of the 48 columns of cells touch the edge.
    assert np.isin(crop.cells[:, 1], [23, 24]).mean() > 4 * 2 / 48
    np.testing.assert_array_equal(crop.labels, np.where(crop.cells[:, 1] < 24, WALL, CAR))

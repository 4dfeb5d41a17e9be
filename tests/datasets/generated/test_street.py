from collections import Counter

import numpy as np
import pytest

from datasets.generated.classes import CLASSES, long_tailed
from datasets.generated.street import generate

IMAGE_SHAPE = (64, 96)


def test_generate_is_deterministic_for_a_seed():
    pixels, scene = generate(5, IMAGE_SHAPE)
    repeated_pixels, repeated_scene = generate(5, IMAGE_SHAPE)
    other_pixels, _ = generate(6, IMAGE_SHAPE)
    assert np.array_equal(pixels, repeated_pixels)
    assert not np.array_equal(pixels, other_pixels)
    for expected, actual in zip(scene.objects, repeated_scene.objects, strict=True):
        assert actual.label == expected.label
        assert np.array_equal(actual.polygons[0], expected.polygons[0])


@pytest.mark.parametrize("shape", [IMAGE_SHAPE, (120, 80), (100, 300)])
def test_generate_returns_amodal_masks_that_cover_every_pixel(shape):
    for seed in range(20):
        pixels, scene = generate(seed, shape)
        masks = scene.compute_masks()
        mask_counts = sum(mask.to_array(shape).astype(int) for mask in masks)
        assert pixels.shape == (*shape, 3)
        assert all(mask.area for mask in masks)
        assert mask_counts.min() == 1
        assert mask_counts.max() >= 3


def test_generate_produces_every_class():
    scenes = [generate(seed, IMAGE_SHAPE)[1] for seed in range(20)]
    labels = {scene_object.label for scene in scenes for scene_object in scene.objects}
    assert labels == {scene_class.name for scene_class in CLASSES}


def test_generate_with_long_tailed_classes_has_rare_classes_and_about_eight_objects():
    classes = long_tailed(232)
    class_names = {scene_class.name for scene_class in classes}
    scenes = [generate(seed, IMAGE_SHAPE, classes)[1] for seed in range(100)]
    counts = Counter(scene_object.label for scene in scenes for scene_object in scene.objects)
    assert len(class_names) == 232
    assert set(counts) <= class_names
    assert 7 < counts.total() / len(scenes) < 9
    assert counts["red car"] > 10
    assert sum(count == 1 for count in counts.values()) > 30

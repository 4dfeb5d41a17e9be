import numpy as np
import pytest

from datasets.scene import Kind, Scene, SceneClass, SceneObject
from parsing.engine.learned.config import LearnedConfig
from parsing.engine.learned.training.dataset_profile import DatasetProfile
from parsing.engine.structures.collection import Collection, Example

CLASSES = (SceneClass(1, "box", Kind.THING),)


def create_profile(shape, side, stride):
    """Return the profile of one photo with three squares, `stride` pixels apart."""
    square = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]]) * side
    objects = [SceneObject("box", (np.add(square, [index * stride, 0]),)) for index in range(3)]
    scene = Scene(shape[1], shape[0], objects)
    return DatasetProfile(Collection(CLASSES, [Example("", "", shape, None, lambda: scene)]))


@pytest.mark.parametrize(
    ("shape", "side", "expected"),
    [
        ((2048, 4096), 800, 1568),
        ((2048, 4096), 160, 22 * 2048 * 4096 / 160**2),
        ((2048, 4096), 20, 16_384),
        ((320, 640), 8, 1567),
        ((256, 256), 8, 585),
    ],
    ids=["large things", "medium things", "budget", "upsampling limit", "small photo"],
)
def test_choose_scale_follows_thing_size_within_limits(shape, side, expected):
    scale = create_profile(shape, side, stride=side).choose_scale(LearnedConfig())
    assert scale.patch_count == pytest.approx(expected, abs=1)


@pytest.mark.parametrize(("stride", "expected"), [(40, False), (39, False), (20, True)])
def test_choose_mask_style_is_amodal_only_if_things_overlap(stride, expected):
    assert create_profile((100, 200), 40, stride).choose_mask_style().is_amodal is expected

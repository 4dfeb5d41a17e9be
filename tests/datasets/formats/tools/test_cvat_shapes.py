import numpy as np
import pytest

from datasets.formats.tools.cvat_shapes import convert_scene_to_shapes, convert_shapes_to_scene
from ftsite.errors import UserError
from tests.datasets.formats.test_writing import generate_scene, get_labelled_masks


@pytest.mark.parametrize("allow_masks", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_shapes_round_trip_in_any_list_order(seed, allow_masks):
    scene = generate_scene(np.random.default_rng(seed))
    shapes = convert_scene_to_shapes(scene, allow_masks=allow_masks)
    converted = convert_shapes_to_scene(shapes[::-1], scene.shape)
    assert get_labelled_masks(converted) == get_labelled_masks(scene)


def test_mask_points_end_with_inclusive_box():
    shape = {"type": "mask", "label": "a", "points": [1, 3, 2, 4, 5, 6, 6]}
    [mask] = convert_shapes_to_scene([shape], (30, 40)).compute_masks()
    assert (mask.box, mask.pixels.tolist()) == ((5, 4, 7, 7), [[0, 1, 1], [1, 0, 0]])
    with pytest.raises(UserError, match=r"mask 1 \(a\): The mask's runs"):
        convert_shapes_to_scene([shape | {"points": [9, 4, 5, 6, 6]}], (30, 40))

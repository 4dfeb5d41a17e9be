import numpy as np
import pytest

from datasets.formats.tools.label_studio_brush import decode_brush, encode_brush
from datasets.formats.tools.label_studio_config import create_label_config, parse_label_config
from datasets.formats.tools.label_studio_results import (
    convert_results_to_scene,
    convert_scene_to_results,
)
from datasets.masks.mask import Mask
from ftsite.errors import UserError
from tests.datasets.formats.test_writing import generate_scene, get_labelled_masks, make_prediction


def test_decode_brush_reads_alpha_of_literal_and_repeated_runs():
    header = f"{12:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    literal_run = f"000{4:03b}" + "".join(f"{value:08b}" for value in (9, 8, 7, 200, 255))
    bits = header + literal_run + f"100{2:03b}{0:08b}" + f"100{3:03b}{255:08b}"
    data = [int(bits[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(bits), 8)]
    assert decode_brush(data, (1, 3)).to_array((1, 3)).tolist() == [[True, False, True]]
    with pytest.raises(UserError, match="truncated"):
        decode_brush(data[:-2], (1, 3))


def test_encode_brush_splits_long_runs():
    mask = Mask.from_array(np.ones((100, 200), bool), 150, 0)
    assert decode_brush(encode_brush(mask, (300, 200)), (300, 200)).compute_iou(mask) == 1


@pytest.mark.parametrize("seed", range(4))
def test_results_round_trip(seed):
    scene = generate_scene(np.random.default_rng(seed))
    converted = convert_results_to_scene(convert_scene_to_results(scene), scene.shape)
    assert get_labelled_masks(converted) == get_labelled_masks(scene)


def test_results_use_only_controls_and_labels_of_config():
    config = parse_label_config(
        '<View><Image name="i" value="$url"/>'
        '<PolygonLabels name="p" toName="i"><Label value="CAR"/></PolygonLabels></View>'
    )
    [result] = convert_scene_to_results(make_prediction().scene, config)
    assert (config.data_key, result["from_name"], result["to_name"]) == ("url", "p", "i")
    assert (result["value"]["polygonlabels"], result["score"]) == (["CAR"], 0.75)


def test_created_config_has_every_label_in_every_control():
    controls = parse_label_config(create_label_config(['<a & "b">'])).controls
    assert [control.find_label('<A & "b">') for control in controls.values()] == ['<a & "b">'] * 3

import io

import numpy as np
import pytest
from PIL import Image

from datasets.masks import rle
from datasets.masks.mask import Mask
from datasets.palette import get_class_colour
from datasets.scene import Kind, SceneClass
from parsing.engine.structures.result import Explanation, Instance, ParseResult
from parsing.parse_options import ParseOptions
from parsing.parse_serialization import (
    deserialize_explanation,
    deserialize_parse,
    filter_parse,
    remap_classes,
    serialize_explanation,
    serialize_parse,
)
from parsing.rendering import (
    OVERLAY_OPACITY,
    decode_label_map,
    encode_label_map,
    remap_label_map,
    render_overlay,
)

ROAD, CAR, VAN = CLASSES = (
    SceneClass(1, "road", Kind.STUFF),
    SceneClass(2, "car", Kind.THING),
    SceneClass(5, "van", Kind.THING),
)
IMAGE_SHAPE = (24, 48)


def make_instance(category, score, left, right, occludes=()):
    mask = Mask(0, left, np.ones((IMAGE_SHAPE[0], right - left), bool))
    return Instance(category, score, 0, mask.box.xywh, rle.encode(mask, IMAGE_SHAPE), occludes, 7)


@pytest.fixture
def parse():
    labels = np.tile(np.repeat([1, 2, 5], 16).astype(np.uint16), (IMAGE_SHAPE[0], 1))
    instances = [
        make_instance(ROAD, 0.9, 0, 48),
        make_instance(CAR, 0.3, 16, 40, (1,)),
        make_instance(VAN, 0.6, 32, 48, (1, 2)),
    ]
    return ParseResult(CLASSES, labels, instances, ["abc"], 0.25)


@pytest.mark.parametrize("max_class_id", [0, 1, 3, 255, 256, 40_000])
def test_encode_label_map_round_trips_class_ids(max_class_id):
    labels = np.array([[0, max_class_id, 0], [max_class_id, max_class_id // 2, 0]], np.uint16)
    png = encode_label_map(labels)
    assert np.array_equal(Image.open(io.BytesIO(png)), labels)
    assert np.array_equal(decode_label_map(png), labels)


def test_render_overlay_tints_classes_at_input_size(parse):
    overlay = Image.open(io.BytesIO(render_overlay(np.zeros((48, 96, 3), np.uint8), parse)))
    assert overlay.size == (96, 48)
    for x, scene_class in zip((8, 48, 88), CLASSES, strict=True):
        expected = np.array(get_class_colour(scene_class.id)) * OVERLAY_OPACITY
        assert np.allclose(overlay.getpixel((x, 24)), expected, atol=6)
    assert min(overlay.getpixel((32, 24))) > 200


def test_serialize_parse_round_trips(parse):
    restored = deserialize_parse(serialize_parse(parse))
    assert restored.instances == parse.instances
    assert np.array_equal(restored.labels, parse.labels)
    assert (restored.retrieved_hashes, restored.uncertainty) == (["abc"], 0.25)


def test_serialize_explanation_round_trips(parse):
    scores = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    data = serialize_explanation(Explanation([parse, parse], (1, 5), scores))
    restored = deserialize_explanation(data)
    assert [round_parse.as_json() for round_parse in restored.rounds] == [parse.as_json()] * 2
    assert restored.class_ids == (1, 5)
    assert np.array_equal(restored.scores, scores)


def test_filter_parse_by_score_renumbers_occluded_ids(parse):
    filtered = filter_parse(parse, 0.6, [])
    assert [(instance.category, instance.occludes) for instance in filtered.instances] == [
        (ROAD, ()),
        (VAN, (1,)),
    ]
    assert np.array_equal(filtered.labels, parse.labels)


def test_filter_parse_maps_other_classes_to_background(parse):
    filtered = filter_parse(parse, 0, [2, 5])
    assert [scene_class.name for scene_class in filtered.classes] == ["background", "car", "van"]
    assert [(instance.category, instance.occludes) for instance in filtered.instances] == [
        (CAR, ()),
        (VAN, (1,)),
    ]
    assert filtered.labels[0, ::16].tolist() == [0, 2, 5]


@pytest.mark.parametrize(
    ("options", "amodal_by_default", "expected_widths"),
    [
        (ParseOptions(), True, [48, 24, 16]),
        (ParseOptions(), False, [16, 16, 16]),
        (ParseOptions(masks="amodal"), False, [48, 24, 16]),
        # The dropped car occludes nothing; a car that is merely not exported still does.
        (ParseOptions(masks="visible", min_score=0.5), True, [32, 16]),
        (ParseOptions(masks="visible", class_ids=[1]), True, [16]),
    ],
)
def test_parse_options_select_visible_or_amodal_masks(
    parse, options, amodal_by_default, expected_widths
):
    instances = options.filter_parse(parse, amodal_by_default).instances
    assert [instance.bbox[2] for instance in instances] == expected_widths
    areas = [rle.decode(instance.rle, IMAGE_SHAPE).area for instance in instances]
    assert areas == [width * IMAGE_SHAPE[0] for width in expected_widths]


def test_remap_classes_merges_labels_instances_and_scores(parse):
    scores = np.array([10, 100, 200], np.uint8).reshape(3, 1, 1)
    parse = ParseResult(
        CLASSES, parse.labels, parse.instances, explanation=Explanation([], (1, 2, 5), scores)
    )
    merged = remap_classes(parse, {1: 1, 2: 2, 5: 2}, [ROAD, CAR])
    assert merged.labels[0, ::16].tolist() == [1, 2, 2]
    assert [instance.category for instance in merged.instances] == [ROAD, CAR, CAR]
    assert merged.explanation.class_ids == (1, 2)
    assert merged.explanation.scores.ravel().tolist() == [10, 255]


@pytest.mark.parametrize(("class_id", "merged_id"), [(7, 2), (7, 300), (300, 2)])
def test_downscaled_parse_keeps_photo_shape_and_png_is_remapped(class_id, merged_id):
    labels = np.ones((40, 60), np.uint16)
    labels[:, 30:] = class_id
    columns = serialize_parse(ParseResult((), labels, []))

    parse = filter_parse(deserialize_parse(columns, max_side=6), 0, ())
    assert parse.shape == (40, 60)
    np.testing.assert_array_equal(parse.labels, labels[::10, ::10])
    remapped_png = remap_label_map(columns["labels"], {1: 1, class_id: merged_id})
    expected_labels = np.where(labels == 1, 1, merged_id)
    np.testing.assert_array_equal(decode_label_map(remapped_png), expected_labels)

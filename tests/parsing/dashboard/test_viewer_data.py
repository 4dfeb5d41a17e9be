import re
from operator import itemgetter

import numpy as np

from datasets.masks import raster, rle
from datasets.masks.mask import Mask
from datasets.scene import Kind, Scene, SceneClass, SceneObject
from parsing.dashboard import viewer_data
from parsing.engine.structures.result import Instance, ParseResult

ROAD, CAR = SceneClass(4, "road", Kind.STUFF), SceneClass(9, "car", Kind.THING)


def make_rectangle(label, left, top, right, bottom, **kwargs):
    corners = [[left, top], [right, top], [right, bottom], [left, bottom]]
    return SceneObject(label, (np.array(corners, float),), **kwargs)


def rasterize_svg_path(path, shape):
    """Return the boolean mask of `path` under the even-odd rule, which the viewer uses."""
    rings = (np.array(ring.split(), float).reshape(-1, 2) for ring in re.findall("M(.*?)Z", path))
    masks = (raster.rasterize_polygon(ring, shape).to_array(shape) for ring in rings)
    return sum(mask.astype(int) for mask in masks) % 2 == 1


def decode_labels(layered_scene, shape):
    runs = layered_scene["runs"]
    return np.repeat(runs["values"], runs["lengths"]).reshape(shape)


def test_trace_mask_preserves_holes_thin_lines_and_single_pixels():
    pixels = np.zeros((12, 20), bool)
    pixels[1:9, 2:10] = True
    pixels[3:6, 4:7] = False
    pixels[0:12, 14] = pixels[10, 18] = True
    svg_path = viewer_data.trace_mask(Mask.from_array(pixels))
    assert np.array_equal(rasterize_svg_path(svg_path, pixels.shape), pixels)


def test_trace_mask_approximates_circle_within_one_pixel():
    distance = np.hypot(*np.ogrid[-30:30, -40:40])
    actual = rasterize_svg_path(viewer_data.trace_mask(Mask.from_array(distance < 25)), (60, 80))
    assert actual[distance < 24].all()
    assert not actual[distance > 26].any()


def test_serialize_ground_truth_gives_depths_occluded_fractions_and_class_ids():
    objects = [
        make_rectangle("car", 0, 0, 4, 2, ignore=True),
        make_rectangle("road", 0, 10, 40, 20),
        make_rectangle("car", 0, 5, 10, 15),
        make_rectangle("car", 5, 5, 15, 15),
        make_rectangle("car", 30, 0, 40, 5),
    ]
    ground_truth = viewer_data.serialize_ground_truth(Scene(40, 20, objects), [ROAD, CAR])
    get_fields = itemgetter("id", "depth", "occludes", "occluded_fraction")
    actual = list(map(get_fields, ground_truth["objects"]))
    assert actual == [(1, 0, [], 0.19), (2, 1, [1], 0.5), (3, 2, [1, 2], 0), (4, 0, [], 0)]
    labels = decode_labels(ground_truth, (20, 40))
    assert (labels[0, 0], labels[19, 0], labels[10, 0]) == (-1, ROAD.id, CAR.id)
    for anchor in ground_truth["label_anchors"]:
        assert labels[int(anchor["y"]), int(anchor["x"])] == anchor["class_id"]
    assert {anchor["class_id"] for anchor in ground_truth["label_anchors"]} == {ROAD.id, CAR.id}


def test_serialize_parse_limits_grid_size():
    labels = np.full((1024, 4096), ROAD.id, np.uint16)
    labels[:400, 2000:] = CAR.id
    mask = Mask.from_array(labels == CAR.id)
    car = Instance(CAR, 0.9, 0, mask.box.xywh, rle.encode(mask, labels.shape))
    parse = viewer_data.serialize_parse(ParseResult((ROAD, CAR), labels, [car]))
    assert np.array_equal(decode_labels(parse, (256, 1024)), labels[::4, ::4])
    assert np.array_equal(
        rasterize_svg_path(parse["objects"][0]["svg_path"], (256, 1024)), labels[::4, ::4] == CAR.id
    )

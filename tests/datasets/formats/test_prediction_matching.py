import hashlib
from dataclasses import replace

import cv2
import numpy as np
import pytest

from datasets.formats.outbound.polygonization import polygonize_scene
from datasets.formats.prediction_matching import (
    create_fingerprint,
    is_unedited_prediction,
    restrict_fingerprint,
)
from datasets.formats.writing import EXPORT_FORMATS
from datasets.masks import rle
from datasets.masks.mask import Mask
from datasets.scene import Scene
from tests.datasets.formats.files import read_collection
from tests.datasets.formats.test_writing import export_images, make_prediction

SCENE = polygonize_scene(make_prediction().scene)
FINGERPRINTS = [create_fingerprint(Scene(80, 60)), create_fingerprint(SCENE)]
SKY, CAR, RING = SCENE.objects


def remove_scores(objects):
    return replace(SCENE, objects=[replace(item, score=None) for item in objects])


def shift_vertices(scene_object, offset):
    return replace(scene_object, polygons=tuple(ring + offset for ring in scene_object.polygons))


def rasterize_with_opencv(scene_object):
    rings = [ring.astype(np.int32) for ring in scene_object.polygons]
    pixels = cv2.fillPoly(np.zeros(SCENE.shape, np.uint8), rings, 1) > 0
    return replace(scene_object, polygons=(), rle=rle.encode(Mask.from_array(pixels), SCENE.shape))


@pytest.mark.parametrize(
    "scene",
    [
        remove_scores([SKY, shift_vertices(CAR, 0.004), RING]),
        remove_scores([shift_vertices(SKY, 0.5), shift_vertices(CAR, 0.5), RING]),
        remove_scores([rasterize_with_opencv(SKY), rasterize_with_opencv(CAR), RING]),
        remove_scores([SKY, RING, CAR]),  # These two do not overlap.
        replace(remove_scores([RING, CAR, SKY]), ordered=False),
        Scene(80, 60),
    ],
)
def test_converted_export_is_prediction(scene):
    assert is_unedited_prediction(scene, FINGERPRINTS)
    assert not is_unedited_prediction(scene, [])


@pytest.mark.parametrize(
    "objects",
    [
        [SKY, replace(CAR, label="sky"), RING],
        [SKY, shift_vertices(CAR, 1), RING],
        [SKY, rasterize_with_opencv(shift_vertices(CAR, 3)), RING],
        [CAR, SKY, RING],
        [SKY, CAR],
        [SKY, CAR, CAR, RING],
    ],
)
def test_correction_is_ground_truth_even_with_scores(objects):
    assert not is_unedited_prediction(replace(SCENE, objects=objects), FINGERPRINTS)


def test_restricted_fingerprint_matches_only_the_listed_classes():
    scene, fingerprint = remove_scores([SKY]), create_fingerprint(SCENE)
    assert is_unedited_prediction(scene, [restrict_fingerprint(fingerprint, ["Sky"])])
    assert not is_unedited_prediction(scene, [restrict_fingerprint(fingerprint, ["sky", "car"])])
    assert restrict_fingerprint(fingerprint, ["boat"]) is None


def test_scores_identify_prediction_unless_digest_shows_edit():
    scene = replace(SCENE, objects=[shift_vertices(CAR, 9)])
    assert is_unedited_prediction(scene, FINGERPRINTS)
    assert not is_unedited_prediction(scene, [], mark_matches=False)


@pytest.mark.parametrize("format", EXPORT_FORMATS)
def test_recorded_fingerprint_matches_import_of_export(tmp_path, format):
    image, records = make_prediction(), {}
    export_images(tmp_path, format, [image], record_prediction=records.__setitem__)
    item = read_collection(tmp_path).item
    fingerprint = records[hashlib.sha256(image.photo).hexdigest()]
    scene = replace(remove_scores(item.scene.objects), ordered=item.scene.ordered)
    assert is_unedited_prediction(scene, [fingerprint], is_label_map=item.is_label_map)

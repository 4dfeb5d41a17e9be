"""Inference on synthetic evidence."""

from types import SimpleNamespace

import numpy as np
import pytest

from datasets.masks import rle
from datasets.photo import Photo
from parsing.engine.config import PRESETS
from parsing.engine.inference.alternation import InferenceContext, compute_object_potentials
from parsing.engine.inference.candidates import propose_from_ground_truth
from parsing.engine.inference.instance_solver import InstanceLayout
from parsing.engine.inference.occlusion import DepthOrder
from parsing.engine.inference.postprocessing import trim_masks
from parsing.engine.pipeline import ImageInference
from parsing.engine.structures.evidence import Detection
from parsing.engine.truth import draw_truth
from tests.parsing.engine.rectangle_scenes import (
    CAR,
    CLASSES,
    HEDGE,
    SHAPE,
    WALL,
    YARD_SCENE,
    compute_statistics,
    make_box_mask,
    make_evidence,
)

GROUND_TRUTH = draw_truth(YARD_SCENE, CLASSES)
CAR_DETECTIONS = [
    Detection(CAR, 1.0, car.mask, index) for index, car in enumerate(GROUND_TRUTH.objects[2:])
]


class FakeScorer:
    def refine_instances(self, instances, label_map, config):
        return instances

    def predict_quality(self, candidates):
        return np.array(
            [0.9 if candidate.detection or candidate.is_amodal else 0.3 for candidate in candidates]
        )

    def predict_order_weights(self, candidates, prior):
        return prior


def make_inference(evidence, preset="paper", shape=SHAPE, scorer=None, **settings):
    config = PRESETS[preset].changed({"crf.kind": "none", "crf.spatial_prior": 0} | settings)
    parser = SimpleNamespace(
        config=config,
        model=SimpleNamespace(classes=CLASSES, photo_hashes=("yard",)),
        context=InferenceContext(CLASSES, compute_statistics(YARD_SCENE), config),
    )
    return ImageInference(parser, Photo(evidence.image, shape), evidence, scorer)


@pytest.mark.parametrize("preset", PRESETS)
def test_parse_recovers_labels_and_depth_order_from_exact_evidence(preset):
    evidence = make_evidence(YARD_SCENE, CAR_DETECTIONS)
    evidence.non_exclusive_scores[WALL] += 1
    evidence.exclusive_scores[HEDGE] += evidence.non_exclusive_scores[HEDGE] / 4
    scorer = None if preset == "paper" else FakeScorer()
    parse = make_inference(evidence, preset, scorer=scorer, **{"instances.cover_bonus": 1}).parse()
    assert (parse.labels == np.array([3, 5, 9])[GROUND_TRUTH.labels]).all()
    assert [
        (instance.category.name, instance.depth, instance.occludes, instance.exemplar_index)
        for instance in parse.instances
    ] == [
        ("wall", 0, (), None),
        ("hedge", 1, (1,), None),
        ("car", 2, (1, 2), 0),
        ("car", 3, (1, 3), 1),
    ]
    assert parse.instances[0].rle == rle.encode(make_box_mask(0, 0, *SHAPE), SHAPE)
    assert parse.as_json()["instances"][3]["bbox"] == [14, 10, 10, 6]


def test_parse_upsamples_to_original_photo_size():
    parse = make_inference(make_evidence(YARD_SCENE, CAR_DETECTIONS), shape=(200, 300)).parse()
    assert parse.shape == (200, 300)
    assert parse.instances[3].bbox == (140, 100, 100, 60)
    assert parse.labels[130, [30, 200, 280]].tolist() == [5, 9, 3]


def test_compute_object_potentials_favours_frontmost_instance():
    objects = propose_from_ground_truth(GROUND_TRUTH, make_evidence(YARD_SCENE)).select_subset(
        [2, 1]
    )
    layout = InstanceLayout(objects, np.ones(2), DepthOrder([1, 0], [1, 0], [[1], []]))
    potentials = compute_object_potentials(layout, beta=0.1)
    expected_potential = np.log(0.4) - np.log(0.6)
    assert potentials[:, 12, 7] == pytest.approx([0, 0, expected_potential])
    assert potentials[:, 18, 2] == pytest.approx([0, expected_potential, 0])
    assert not potentials[:, 2, 20].any()


def test_parse_relabels_uncertain_pixels_inside_instance():
    evidence = make_evidence(YARD_SCENE, CAR_DETECTIONS)
    evidence.exclusive_scores[[WALL, CAR], 12, 20] = 0.1, -0.1
    rounds = make_inference(evidence).parse(explain=True).explanation.rounds
    assert [parse.labels[12, 20] for parse in rounds] == [3, 9, 9]
    assert [len(parse.instances) for parse in rounds] == [0, 4, 4]


def test_trim_masks_removes_only_pixels_that_occlude_visible_instance():
    labels = np.array([[WALL, WALL, HEDGE, CAR, CAR]])
    wall, car = trim_masks(
        [make_box_mask(0, 0, 1, 5), make_box_mask(0, 1, 1, 5)], [WALL, CAR], labels
    )
    assert (wall.area, car.to_array((1, 5)).tolist()) == (5, [[False, False, True, True, True]])


def test_order_of_ignores_annotated_order():
    reversed_truth = draw_truth(type(YARD_SCENE)(30, 20, YARD_SCENE.objects[::-1]), CLASSES)
    assert make_inference(make_evidence(YARD_SCENE)).order_of(reversed_truth) == [3, 2, 1, 0]

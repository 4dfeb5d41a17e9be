"""The checks on scenes of rectangles, with features that encode the true visible class."""

from dataclasses import replace

import numpy as np
import pytest

from datasets.scene import Kind, Scene, SceneClass
from ftsite.jobs.stage import run_sequentially
from parsing.engine.checks.checker import LabelChecker
from parsing.engine.checks.findings import FindingKind
from parsing.engine.checks.shapes import find_doubled_shapes
from parsing.engine.store import FolderStore
from parsing.engine.structures.collection import Collection, Example
from parsing.engine.truth import draw_truth
from tests.parsing.engine.rectangle_scenes import make_box_object

ROAD, CAR, BUS = CLASSES = (
    SceneClass(2, "road", Kind.STUFF),
    SceneClass(5, "car", Kind.THING),
    SceneClass(7, "bus", Kind.THING),
)
TRUE_SCENE = Scene(
    200,
    100,
    [
        make_box_object("road", 0, 0, 100, 200),
        make_box_object("bus", 10, 10, 60, 80),
        make_box_object("car", 40, 60, 80, 100),
        make_box_object("car", 50, 140, 90, 190),
    ],
)


@pytest.fixture
def check_scenes(tmp_path, monkeypatch):
    """`check_scenes(scenes)` returns the suspects of each annotation of `TRUE_SCENE`."""
    class_features = np.random.default_rng(0).normal(size=(len(CLASSES), 64))
    features = class_features[draw_truth(TRUE_SCENE, CLASSES, (10, 20)).labels]

    def load_features(_checker, example):
        noise = np.random.default_rng(int(example.photo_hash)).normal(0, 0.3, features.shape)
        return (features + noise).astype(np.float32)

    def run_checker(scenes):
        examples = [
            Example(str(index), str(index), scene.shape, None, lambda scene=scene: scene)
            for index, scene in enumerate(scenes)
        ]
        checker = LabelChecker(Collection(CLASSES, examples), FolderStore(tmp_path))
        run_sequentially(checker.stages)
        return checker.collect_suspects()

    monkeypatch.setattr(LabelChecker, "_load_features", load_features)
    return run_checker


def test_checker_reports_exactly_the_injected_mistakes(check_scenes):
    road, bus, car, other_car = TRUE_SCENE.objects
    corrupted_objects = (
        [road, bus, car, replace(other_car, label="bus")],
        [road, bus, car],
        [road, car, bus, other_car],
    )
    scenes = [replace(TRUE_SCENE, objects=objects) for objects in corrupted_objects]
    inferred_order = replace(scenes[2], ordered=False)
    [wrong_class], [missed], [wrong_order], *others = check_scenes(
        [*scenes, inferred_order, *[TRUE_SCENE] * 30]
    )
    assert (wrong_class.kind, wrong_class.object_indices) == (FindingKind.WRONG_CLASS, (3,))
    assert (wrong_class.class_ids, wrong_class.predicted_class_id) == ((BUS.id,), CAR.id)
    assert (missed.kind, missed.predicted_class_id) == (FindingKind.MISSED_OBJECT, CAR.id)
    assert missed.bbox == (140, 50, 50, 40)
    assert (wrong_order.kind, wrong_order.object_indices) == (FindingKind.WRONG_ORDER, (1, 2))
    assert wrong_order.class_ids == (CAR.id, BUS.id)
    assert not any(others)


@pytest.mark.parametrize(
    "scenes", [[], [TRUE_SCENE], [Scene(200, 100)] * 2, [TRUE_SCENE, Scene(200, 100)]]
)
def test_checker_accepts_too_few_samples(check_scenes, scenes):
    suspects = check_scenes(scenes)
    assert len(suspects) == len(scenes)
    assert not any(suspects[:1])


def test_find_doubled_shapes_separates_equal_and_conflicting_classes():
    road, bus, car, _ = TRUE_SCENE.objects
    shifted_car = make_box_object("car", 41, 60, 80, 100)
    objects = [replace(road, ignore=True), road, bus, car, shifted_car, replace(bus, label="car")]
    suspects = find_doubled_shapes(replace(TRUE_SCENE, objects=objects), CLASSES)
    assert [(row.kind, row.score, row.object_indices, row.class_ids) for row in suspects] == [
        (FindingKind.DOUBLED_SHAPE, 39 / 40, (3, 4), (CAR.id, CAR.id)),
        (FindingKind.CONFLICTING_CLASSES, 1, (2, 5), (BUS.id, CAR.id)),
    ]

"""Scenes and evidence made of rectangles, so that expected values can be computed by hand."""

import numpy as np

from datasets.masks.mask import Mask
from datasets.scene import Kind, Scene, SceneClass, SceneObject
from parsing.engine.statistics import Statistics
from parsing.engine.structures.evidence import Evidence
from parsing.engine.truth import draw_truth

SHAPE = (20, 30)
CLASSES = (
    SceneClass(3, "wall", Kind.STUFF),
    SceneClass(5, "hedge", Kind.STUFF),
    SceneClass(9, "car", Kind.THING),
)
WALL, HEDGE, CAR = range(3)


def make_box_mask(top, left, bottom, right):
    return Mask(top, left, np.ones((bottom - top, right - left), bool))


def make_box_object(label, top, left, bottom, right, **options):
    corners = [[left, top], [right, top], [right, bottom], [left, bottom]]
    return SceneObject(label, (np.array(corners, float),), **options)


def make_scene(*objects):
    return Scene(SHAPE[1], SHAPE[0], objects)


# Back to front: a wall that fills the image, a hedge, and two cars with an overlap score of 0.2.
YARD_SCENE = make_scene(
    make_box_object("wall", 0, 0, 20, 30),
    make_box_object("hedge", 8, 0, 20, 8),
    make_box_object("car", 10, 6, 15, 16),
    make_box_object("car", 10, 14, 16, 24),
)


def compute_statistics(*scenes):
    statistics = Statistics.create_empty(len(CLASSES))
    for scene in scenes:
        statistics.add_image(draw_truth(scene, CLASSES))
    return statistics


def make_evidence(scene, detections=(), margin=2.0):
    """Return evidence with logits of `margin` on each true mask and `-margin` elsewhere."""
    ground_truth, labels = draw_truth(scene, CLASSES), np.arange(len(CLASSES))
    is_present = np.zeros((len(labels), *SHAPE), bool)
    for true_object in ground_truth.objects:
        true_object.mask.paint(is_present[true_object.label], True)
    exclusive_scores, non_exclusive_scores = (
        np.where(is_class, margin, -margin).astype(np.float32)
        for is_class in (labels[:, None, None] == ground_truth.labels, is_present)
    )
    image = np.zeros((*SHAPE, 3), np.uint8)
    return Evidence(image, 1.0, labels, exclusive_scores, non_exclusive_scores, detections, [0])

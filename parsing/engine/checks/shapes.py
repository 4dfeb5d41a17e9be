"""Shapes that an annotation contains twice."""

from collections.abc import Sequence

import numpy as np

from datasets.masks import rle
from datasets.scene import Scene, SceneClass
from parsing.engine.checks.findings import FindingKind, Suspect
from parsing.engine.metrics.runs import compute_iou_matrix

MIN_DUPLICATE_IOU = 0.9


def find_doubled_shapes(scene: Scene, classes: Sequence[SceneClass]) -> list[Suspect]:
    """Return each object that repeats an earlier one, paired with it and scored by their IoU."""
    ids_by_name = {scene_class.name: scene_class.id for scene_class in classes}
    indices = [
        index
        for index, scene_object in enumerate(scene.objects)
        if not scene_object.ignore and scene_object.label in ids_by_name
    ]
    counts = [
        rle.encode(scene.compute_mask(scene.objects[index]), scene.shape) for index in indices
    ]
    ious = np.tril(compute_iou_matrix(counts, counts, scene.shape), -1)
    suspects = []
    for row in np.flatnonzero((ious >= MIN_DUPLICATE_IOU).any(axis=1)):
        back, front = indices[ious[row].argmax()], indices[row]
        class_ids = tuple(ids_by_name[scene.objects[index].label] for index in (back, front))
        is_same_class = class_ids[0] == class_ids[1]
        kind = FindingKind.DOUBLED_SHAPE if is_same_class else FindingKind.CONFLICTING_CLASSES
        suspects.append(Suspect(kind, float(ious[row].max()), (back, front), class_ids))
    return suspects

"""Regions that a patch classifier assigns to a thing class, and that no annotated thing covers."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from datasets.scene import Kind, SceneClass
from parsing.engine.checks.classifier import LinearClassifier
from parsing.engine.checks.feature_map import PATCH_AREA, FeatureMap, split_patches
from parsing.engine.checks.findings import FindingKind, Suspect
from parsing.engine.store import Arrays
from parsing.engine.truth import IGNORED, UNLABELLED

# A patch is a sample of the class at its centre if that class covers this fraction of it.
MIN_PURITY = 0.6
MAX_COVERED_FRACTION = 0.25
# Predictions spill over the contour of an annotated thing, so adjacent patches count less.
ADJACENT_WEIGHT = 0.25
# The evidence, in confidently predicted patches, that gives a score of 0.5.
HALF_SCORE_EVIDENCE = 0.8
MIN_SCORE = 0.5


def sample_patches(feature_map: FeatureMap, max_count: int, rng: np.random.Generator) -> Arrays:
    """Return the "features" and "labels" of up to `max_count` patches, favouring small classes."""
    cell_labels = split_patches(feature_map.ground_truth.labels)
    labels = cell_labels[..., PATCH_AREA // 2]
    is_pure = (cell_labels == labels[..., None]).mean(axis=2) >= MIN_PURITY
    is_eligible = is_pure & (labels != UNLABELLED)
    features, labels = feature_map.features[is_eligible], labels[is_eligible].astype(np.int64)
    # Sorting exponential variates divided by weights samples without replacement.
    keys = rng.exponential(size=len(labels)) * np.sqrt(np.bincount(labels)[labels])
    indices = np.argsort(keys)[:max_count]
    return {"features": features[indices], "labels": labels[indices]}


def find_missed_objects(
    feature_map: FeatureMap, classifier: LinearClassifier, classes: Sequence[SceneClass]
) -> list[Suspect]:
    """Return the uncovered regions of each thing class, ranked by their summed probability."""
    is_thing = np.array([classes[label].kind == Kind.THING for label in classifier.labels], bool)
    if is_thing.all():
        return []
    probabilities = np.exp(classifier.predict_log_probabilities(feature_map.features))
    columns = probabilities.argmax(axis=2)
    is_covered = _find_covered_patches(feature_map, classes)
    is_candidate = is_thing[columns] & ~is_covered
    evidence = probabilities.max(axis=2) ** 2
    evidence[ndimage.binary_dilation(is_covered)] *= ADJACENT_WEIGHT
    suspects = []
    for column in np.unique(columns[is_candidate]):
        region_map, _ = ndimage.label(is_candidate & (columns == column))
        totals = np.bincount(region_map.ravel(), evidence.ravel())[1:]
        scores = totals / (totals + HALF_SCORE_EVIDENCE)
        suspects += [
            Suspect(
                FindingKind.MISSED_OBJECT,
                float(score),
                predicted_class_id=classes[int(classifier.labels[column])].id,
                bbox=_convert_to_bbox(slices, feature_map),
            )
            for slices, score in zip(ndimage.find_objects(region_map), scores, strict=True)
            if score >= MIN_SCORE
        ]
    return suspects


def _find_covered_patches(
    feature_map: FeatureMap, classes: Sequence[SceneClass]
) -> NDArray[np.bool_]:
    """Return (rows, columns): the patches under an ignore region or a thing's amodal mask."""
    is_covered = feature_map.ground_truth.object_indices == IGNORED
    for true_object in feature_map.ground_truth.objects:
        if classes[true_object.label].kind == Kind.THING:
            true_object.mask.paint(is_covered, True)
    return split_patches(is_covered).mean(axis=2) > MAX_COVERED_FRACTION


def _convert_to_bbox(
    slices: tuple[slice, ...], feature_map: FeatureMap
) -> tuple[int, int, int, int]:
    """Return x, y, width and height, in pixels, of the patch rows and columns in `slices`."""
    (top, bottom), (left, right) = (
        (patches.start * size // patch_count, math.ceil(patches.stop * size / patch_count))
        for patches, size, patch_count in zip(
            slices, feature_map.photo_shape, feature_map.features.shape[:2], strict=True
        )
    )
    return left, top, right - left, bottom - top

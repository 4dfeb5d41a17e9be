"""Overlapping objects whose annotated depth order a pairwise classifier rejects.

Every feature of a pair changes sign if the two objects are swapped, and the classifier has no
intercept, so the probabilities of the two orders sum to 1.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from datasets.masks.mask import Mask
from parsing.engine.checks.classifier import LinearClassifier
from parsing.engine.checks.feature_map import PATCH_AREA, FeatureMap, pool_features
from parsing.engine.metrics.scoring import MIN_ORDER_OVERLAP
from parsing.engine.statistics import find_intersecting_box_pairs
from parsing.engine.store import Arrays

CUE_COUNT = 5
MIN_INTERSECTION_AREA = PATCH_AREA / 2
# Past this count, only the pairs with the largest intersections are checked.
MAX_PAIRS_PER_IMAGE = 2000
MIN_PROBABILITY = 0.8


def describe_pairs(feature_map: FeatureMap, patch_classifier: LinearClassifier) -> Arrays:
    """Return the "cues" (n, `CUE_COUNT`), "object_indices" and "labels" (n, 2) of n overlaps.

    Each pair is (back, front) as annotated. An image whose order was inferred has no pairs.
    """
    ground_truth, features = feature_map.ground_truth, feature_map.features
    objects = ground_truth.objects if ground_truth.is_ordered else []
    masks, columns = [row.mask for row in objects], patch_classifier.columns_by_label
    areas = {
        (m, n): masks[m].compute_intersection_area(masks[n])
        for m, n in find_intersecting_box_pairs(masks)
    }
    pairs = [
        (m, n)
        for (m, n), area in sorted(areas.items(), key=lambda item: -item[1])
        if area >= max(MIN_INTERSECTION_AREA, MIN_ORDER_OVERLAP * min(masks[m].area, masks[n].area))
    ][:MAX_PAIRS_PER_IMAGE]
    cues = np.zeros((len(pairs), CUE_COUNT), np.float32)
    for row, (m, n) in zip(cues, pairs, strict=True):
        intersection = masks[m] & masks[n]
        row[1:] = _compute_cues(masks[n], intersection) - _compute_cues(masks[m], intersection)
        if {objects[m].label, objects[n].label} <= columns.keys():
            logits = patch_classifier.predict_log_probabilities(
                pool_features(features, intersection)
            )
            row[0] = logits[columns[objects[n].label]] - logits[columns[objects[m].label]]
    pair_indices = np.array(pairs, np.int64).reshape(-1, 2)
    return {
        "cues": cues,
        "object_indices": np.array([row.scene_index for row in objects], np.int64)[pair_indices],
        "labels": np.array([row.label for row in objects], np.int64)[pair_indices],
    }


def predict_reversal_probabilities(
    cues: NDArray[np.float32], labels: NDArray[np.int64], folds: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Return (n,): the probability that each pair's order is wrong, fitted on the other `folds`."""
    probabilities = np.zeros(len(cues))
    if len(np.unique(folds)) < 2:
        return probabilities
    features = _build_design_matrix(cues, labels)
    for fold in np.unique(folds):
        samples = features[folds != fold]
        model = LogisticRegression(alpha=2, fit_intercept=False, solver="newton-cg")
        model.fit(sparse.vstack([samples, -samples]), np.repeat([0, 1], samples.shape[0]))
        probabilities[folds == fold] = model.predict_proba(features[folds == fold])[:, 1]
    return probabilities


def _compute_cues(mask: Mask, intersection: Mask) -> NDArray[np.float64]:
    """Return the geometric cues of one object of a pair, which do not depend on the order."""
    scale = math.sqrt(intersection.area)
    return np.array(
        [
            math.log(mask.area),
            intersection.area / mask.area,
            math.tanh((mask.box.bottom - intersection.box.bottom) / scale),
            math.tanh((intersection.box.top - mask.box.top) / scale),
        ]
    )


def _build_design_matrix(cues: NDArray[np.float32], labels: NDArray[np.int64]) -> sparse.csr_array:
    """Return the cues, apart for pairs within a class, and signed indicators of the classes."""
    back, front = labels.T
    is_same_class = (back == front)[:, None]
    _, pair_columns = np.unique(np.sort(labels, axis=1), axis=0, return_inverse=True)
    rows = np.arange(len(labels), dtype=np.int32)
    pair_indicators = sparse.coo_array(
        (np.sign(front - back), (rows, pair_columns.astype(np.int32)))
    )
    class_indicators = sparse.coo_array(
        (np.tile([-1, 1], len(labels)), (rows.repeat(2), labels.ravel().astype(np.int32)))
    )
    blocks = [cues * is_same_class, cues * ~is_same_class, pair_indicators, class_indicators]
    return sparse.hstack([sparse.coo_array(block) for block in blocks], format="csr", dtype=float)

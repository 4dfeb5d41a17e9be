"""Objects whose annotated class a classifier of mask-pooled features rejects."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from datasets.masks.mask import Mask, Shape
from datasets.scene import SceneClass
from parsing.engine.checks.classifier import LinearClassifier
from parsing.engine.checks.feature_map import PATCH_AREA, FeatureMap, pool_features
from parsing.engine.checks.findings import FindingKind, Suspect
from parsing.engine.store import Arrays

GEOMETRY_SIZE = 7
# The weight of a standardized geometry feature, relative to an encoder channel.
GEOMETRY_GAIN = 3
MIN_SAMPLE_AREA = PATCH_AREA / 2
MIN_LOG_ODDS = 1.0


def sample_objects(feature_map: FeatureMap, max_count: int, rng: np.random.Generator) -> Arrays:
    """Return the "features" and "labels" of at most `max_count` objects that are large enough."""
    areas = np.array([mask.area for mask in feature_map.visible_masks])
    indices = rng.permutation(np.flatnonzero(areas >= MIN_SAMPLE_AREA))[:max_count]
    labels = np.array([row.label for row in feature_map.ground_truth.objects], np.int64)
    return {"features": _describe_objects(feature_map)[indices], "labels": labels[indices]}


def fit_object_classifier(samples: Arrays) -> LinearClassifier:
    gains = np.ones(samples["features"].shape[1])
    gains[-GEOMETRY_SIZE:] = GEOMETRY_GAIN
    return LinearClassifier.fit(samples["features"], samples["labels"], gains)


def find_wrong_classes(
    feature_map: FeatureMap, classifier: LinearClassifier, classes: Sequence[SceneClass]
) -> list[Suspect]:
    """Return the objects ranked by the log odds of the predicted against the annotated class.

    The log odds shrink towards 0 for a visible area near or below one patch, whose features mostly
    describe its surroundings. A class that `classifier` has not seen is not judged.
    """
    log_probabilities = classifier.predict_log_probabilities(_describe_objects(feature_map))
    columns, suspects = classifier.columns_by_label, []
    for true_object, visible_mask, row in zip(
        feature_map.ground_truth.objects, feature_map.visible_masks, log_probabilities, strict=True
    ):
        if true_object.label not in columns:
            continue
        reliability = visible_mask.area / (visible_mask.area + PATCH_AREA)
        log_odds = reliability * float(row.max() - row[columns[true_object.label]])
        if log_odds >= MIN_LOG_ODDS:
            suspects.append(
                Suspect(
                    FindingKind.WRONG_CLASS,
                    float(expit(log_odds)),
                    object_indices=(true_object.scene_index,),
                    class_ids=(classes[true_object.label].id,),
                    predicted_class_id=classes[classifier.labels[row.argmax()]].id,
                )
            )
    return suspects


def _describe_objects(feature_map: FeatureMap) -> NDArray[np.float32]:
    """Return (objects, channels + `GEOMETRY_SIZE`)."""
    features, ground_truth = feature_map.features, feature_map.ground_truth
    rows = [
        np.append(
            pool_features(features, visible_mask),
            _compute_geometry(true_object.mask, visible_mask, ground_truth.labels.shape),
        )
        for true_object, visible_mask in zip(
            ground_truth.objects, feature_map.visible_masks, strict=True
        )
    ]
    return np.array(rows, np.float32).reshape(-1, features.shape[2] + GEOMETRY_SIZE)


def _compute_geometry(mask: Mask, visible_mask: Mask, shape: Shape) -> list[float]:
    (height, width), box = shape, mask.box
    return [
        *np.log([mask.area / (height * width), box.shape[0] / height, box.shape[1] / width]),
        box.top / height,
        box.bottom / height,
        mask.area / mask.pixels.size,
        visible_mask.area / mask.area,
    ]

"""Fits the refinement steps to the validation images: the rescorer and the weight of SAM."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from datasets.scene import SceneClass
from ftsite.errors import UserError
from ftsite.jobs.stage import BatchContext
from parsing.engine.crf import upsample_argmax
from parsing.engine.inference.alternation import AlternatingInference, InferenceContext
from parsing.engine.inference.postprocessing import upsample_layout
from parsing.engine.learned import serialization
from parsing.engine.learned.refinement.pixel_assignment import replace_masks
from parsing.engine.learned.refinement.rescoring import MaskRescorer
from parsing.engine.learned.refinement.sam_edges import (
    SamSettings,
    blend_edges,
    predict_edge_logits,
)
from parsing.engine.learned.segmentation.dense_predictor import DensePrediction
from parsing.engine.learned.source import LearnedSource
from parsing.engine.learned.training.augmentation import View
from parsing.engine.learned.training.targets import MASK_IOU_THRESHOLD, match_instances
from parsing.engine.metrics.average_precision import IOU_THRESHOLDS
from parsing.engine.store import Arrays
from parsing.engine.structures.scored_mask import ScoredMask
from parsing.engine.truth import GroundTruth

logger = logging.getLogger(__name__)

MIN_SAMPLES_PER_OUTCOME = 5
# Strength of the L2 penalty on standardized features.
L2_PENALTY = 10
MAX_SAM_TRIAL_IMAGES = 12
SAM_WEIGHTS = (0.2, 1 / 3, 0.5, 1)
# SAM doubles the time of a parse, so it must raise mask AP by this many points.
MIN_SAM_GAIN = 2


@dataclass(frozen=True, eq=False)
class ValidationParse:
    """The `things` of a view before rescoring, on its pixel grid, and their rescorer `features`."""

    view: View
    things: list[ScoredMask]
    features: NDArray[np.float64]
    ground_truth: GroundTruth


def parse_view(
    view: View,
    prediction: DensePrediction,
    source: LearnedSource,
    context: InferenceContext,
    classes: Sequence[SceneClass],
) -> ValidationParse | None:
    """Return None if the model has no quality head or the config disables instances."""
    evidence = source.build_evidence(prediction, view.image_index)
    scorer = source.create_scorer(prediction, evidence, prediction.pixels)
    *_, result = AlternatingInference(evidence, scorer, context).iterate_rounds()
    if scorer is None or result.layout is None:
        return None
    ground_truth = view.load_ground_truth(classes)
    config = context.config.instances.model_copy(update={"sam": "off"})
    label_map = upsample_argmax(result.marginals, ground_truth.labels.shape, evidence.labels)
    instances = upsample_layout(result.layout, label_map, config.follow_labels)
    things = scorer.refiner.select_things(scorer.refine_instances(instances, label_map, config))
    features = scorer.refiner.compute_features(things, label_map)
    return ValidationParse(view, things, features, ground_truth)


def fit_refinement(
    parses: Sequence[ValidationParse],
    is_thing: NDArray[np.bool_],
    sam_mode: str,
    batch_context: BatchContext,
) -> Arrays:
    """Return the rescorer and, unless `sam_mode` is "off", SAM's settings, by stored key."""
    rescorer = fit_rescorer(*collect_rescorer_samples(parses))
    weights = serialization.RESCORER.export_record(rescorer) if rescorer else {}
    if sam_mode == "off":
        return weights
    trial_parses = batch_context.iterate_with_progress(parses[:MAX_SAM_TRIAL_IMAGES])
    try:
        return weights | serialization.export_sam_settings(
            fit_sam_settings(trial_parses, rescorer, is_thing)
        )
    except UserError as error:
        # A machine without access to the hub can still train with a local encoder.
        if sam_mode == "on":
            raise
        logger.warning("Training without SAM. %s", error)
        return weights


def collect_rescorer_samples(parses: Iterable[ValidationParse]) -> tuple[NDArray, NDArray]:
    """Return the features (n, d) and the matched IoUs (n,) of the things outside ignore regions."""
    features, ious = [], []
    for parse in parses:
        matched_ious, is_scored = match_instances(parse.things, parse.ground_truth)
        features.append(parse.features[is_scored])
        ious.append(matched_ious[is_scored])
    return np.concatenate(features), np.concatenate(ious)


def fit_sam_settings(
    parses: Iterable[ValidationParse], rescorer: MaskRescorer | None, is_thing: NDArray[np.bool_]
) -> SamSettings:
    """Return the weight of SAM with the highest mask AP, and whether it gains MIN_SAM_GAIN."""
    scores, object_count = [], 0
    ious_by_weight: dict[float, list[NDArray]] = {weight: [] for weight in (0, *SAM_WEIGHTS)}
    for parse in parses:
        things, ground_truth = parse.things, parse.ground_truth
        masks, shape = [thing.mask for thing in things], ground_truth.labels.shape
        _, is_scored = match_instances(things, ground_truth)
        thing_scores = np.array([thing.score for thing in things])
        scores.append(
            (rescorer.predict_scores(parse.features) if rescorer else thing_scores)[is_scored]
        )
        object_count += sum(is_thing[target.label] for target in ground_truth.objects)
        edges = predict_edge_logits(masks, shape, parse.view.load_pixels())
        for weight, ious in ious_by_weight.items():
            blended = blend_edges(masks, edges, shape, weight) if weight else masks
            ious.append(match_instances(replace_masks(things, blended), ground_truth)[0][is_scored])
    ranking = np.argsort(-np.concatenate(scores), kind="stable")
    ap_by_weight = {
        weight: _compute_pooled_ap(np.concatenate(ious)[ranking], object_count)
        for weight, ious in ious_by_weight.items()
    }
    best_weight = max(SAM_WEIGHTS, key=ap_by_weight.__getitem__)
    return SamSettings(best_weight, ap_by_weight[best_weight] >= ap_by_weight[0] + MIN_SAM_GAIN)


def _compute_pooled_ap(ranked_ious: NDArray, object_count: int) -> float:
    """Return the uninterpolated mask AP in percent, over all classes as one.

    A few validation images have too few objects per class for a mean over classes.
    """
    is_match = ranked_ious > IOU_THRESHOLDS[:, None]
    precisions = is_match.cumsum(axis=1) / np.arange(1, len(ranked_ious) + 1)
    return float(100 * (precisions * is_match).sum(axis=1).mean() / max(object_count, 1))


def fit_rescorer(features: NDArray, ious: NDArray) -> MaskRescorer | None:
    """Return a rescorer for things with `features` (n, d) and matched `ious` (n,).

    The ranking is fitted to the fraction of AP thresholds that a mask passes, and Platt scaling
    maps it to the probability of a match. Returns None if either outcome is too rare to fit.
    """
    is_match = ious > MASK_IOU_THRESHOLD
    if min(is_match.sum(), (~is_match).sum()) < MIN_SAMPLES_PER_OUTCOME:
        return None
    # scikit-learn takes a second to import, and only this stage needs it.
    from sklearn.linear_model import LogisticRegression

    mean, std = features.mean(axis=0), features.std(axis=0) + 1e-3
    standardized = (features - mean) / std
    targets = (ious[:, None] > IOU_THRESHOLDS).mean(axis=1)
    # A soft target is a positive and a negative sample with complementary weights.
    ranker = LogisticRegression(alpha=L2_PENALTY).fit(
        np.tile(standardized, (2, 1)),
        np.repeat([1, 0], len(targets)),
        sample_weight=np.concatenate([targets, 1 - targets]),
    )
    platt = LogisticRegression().fit(standardized @ ranker.coef_.T, is_match)
    weights = platt.coef_[0, 0] * ranker.coef_[0] / std
    return MaskRescorer(weights, platt.intercept_ - mean @ weights)

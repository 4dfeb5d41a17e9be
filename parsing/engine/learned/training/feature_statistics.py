"""Statistics of the encoder's features, for standardization, PCA and the prototypes."""

from collections.abc import Sequence

import numpy as np

from ftsite.jobs.stage import BatchContext
from parsing.engine.learned import serialization
from parsing.engine.learned.retrieval.pca import PCAProjection
from parsing.engine.learned.training.augmentation import View
from parsing.engine.learned.training.feature_cache import FeatureCache
from parsing.engine.store import Arrays

MAX_VIEWS = 3000
MAX_PATCHES = 60_000


def compute_feature_statistics(
    views: Sequence[View], feature_cache: FeatureCache, seed: int, batch_context: BatchContext
) -> Arrays:
    """Return the per-channel mean and standard deviation, and the PCA projection, by stored key.

    Samples a few patches from many views, so that the covariance includes the variation between
    photos.
    """
    views, rng, view_samples = views[:MAX_VIEWS], np.random.default_rng(seed), []
    for view in batch_context.iterate_with_progress(views):
        features = feature_cache[view]
        codes = features.codes.reshape(-1, len(features.scale))
        selected = rng.permutation(len(codes))[: MAX_PATCHES // len(views)]
        view_samples.append(codes[selected] * features.scale + features.offset)
    samples = np.concatenate(view_samples)
    return {
        serialization.FEATURE_MEAN_KEY: samples.mean(axis=0),
        serialization.FEATURE_STD_KEY: samples.std(axis=0) + np.float32(0.01),
        **serialization.PROJECTION.export_record(PCAProjection.from_samples(samples)),
    }

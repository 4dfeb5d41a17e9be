"""The standard baseline for frozen features: a linear classifier on patch embeddings."""

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from datasets.photo import Photo
from parsing.engine.crf import upsample_argmax
from parsing.engine.learned.networks.encoder import EncoderSpec, PatchFeatures, load_encoder
from parsing.engine.learned.serialization import load_scale
from parsing.engine.learned.training.augmentation import create_views
from parsing.engine.learned.training.feature_cache import FeatureCache
from parsing.engine.model import Model
from parsing.engine.store import Store
from parsing.engine.structures.collection import Collection
from parsing.engine.structures.result import ParseResult
from parsing.engine.truth import UNLABELLED, draw_truth

MAX_TRAINING_PATCHES = 100_000
L2_PENALTY = 100


class LinearProbe:
    """Logistic regression from `model`'s encoder features to the class at each patch centre."""

    def __init__(self, collection: Collection, model: Model, store: Store) -> None:
        self.classes, self.scale = collection.classes, load_scale(model.weights)
        self.encoder_spec = EncoderSpec.from_config(model.config.learned)
        cache, rng = FeatureCache(self.encoder_spec, store), np.random.default_rng(0)
        patches_per_image = max(1, MAX_TRAINING_PATCHES // len(collection.examples))
        features, targets = [], []
        for image_index, example in enumerate(collection.examples):
            (view,) = create_views(image_index, example, self.scale, 1)
            cache.encode_view(view)
            labels = draw_truth(example.scene(), self.classes, view.grid).labels.ravel()
            indices = rng.permutation(np.flatnonzero(labels != UNLABELLED))[:patches_per_image]
            features.append(_dequantize_features(cache[view])[indices])
            targets.append(labels[indices])
        self.scaler = StandardScaler(copy=False)
        self.classifier = LogisticRegression(alpha=L2_PENALTY, max_iter=500, tol=1e-3).fit(
            self.scaler.fit_transform(np.concatenate(features)), np.concatenate(targets)
        )

    def parse_photo(self, photo: Photo) -> ParseResult:
        """Return a parse with a label map and no instances."""
        grid = self.scale.compute_grid(photo.shape)
        features = _dequantize_features(load_encoder(self.encoder_spec)(photo.pixels, grid))
        probabilities = self.classifier.predict_proba(self.scaler.transform(features))
        class_ids = [self.classes[label].id for label in self.classifier.classes_]
        labels = upsample_argmax(probabilities.T.reshape(-1, *grid), photo.shape, class_ids)
        return ParseResult(self.classes, labels, [])


def _dequantize_features(features: PatchFeatures) -> NDArray[np.float32]:
    """Return a (patch count, channel count) matrix."""
    return (features.codes * features.scale + features.offset).reshape(-1, len(features.scale))

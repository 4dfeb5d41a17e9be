"""Two MLPs over candidate features: the quality of a mask, and the occlusion order of a pair."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from parsing.engine import device
from parsing.engine.config import InstanceConfig
from parsing.engine.inference.candidates import Candidates
from parsing.engine.learned.detection.candidate_features import (
    ORDER_FEATURE_COUNT,
    QUALITY_FEATURE_COUNT,
    BoxVotes,
    compute_order_features,
    compute_quality_features,
    find_neighbour_pairs,
)
from parsing.engine.learned.networks.layers import TrainableNetwork
from parsing.engine.learned.refinement.refiner import ThingRefiner
from parsing.engine.structures.scored_mask import ScoredMask

CLASS_EMBEDDING_DIM, HIDDEN_DIM = 8, 64
DROPOUT_RATE = 0.1
# Adjacent but disjoint masks may overlap in the scene. Their edge is the first to cut in a cycle.
DISJOINT_PAIR_WEIGHT = 0.2


class CandidateMLP(TrainableNetwork):
    """A binary classifier of a feature vector and the embeddings of `labels_per_sample` classes."""

    def __init__(self, class_count: int, feature_count: int, labels_per_sample: int) -> None:
        super().__init__()
        self.class_embedding = nn.Parameter(torch.zeros(class_count, CLASS_EMBEDDING_DIM))
        input_dim = feature_count + labels_per_sample * CLASS_EMBEDDING_DIM
        self.input_layer = nn.Linear(input_dim, HIDDEN_DIM)
        self.hidden_layer = nn.Linear(HIDDEN_DIM, HIDDEN_DIM)
        self.output_layer = nn.Linear(HIDDEN_DIM, 1)

    def get_adamw_matrices(self) -> list[Tensor]:
        return [self.class_embedding, self.output_layer.weight]

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return logits (...) for `features` (..., features) and `labels` (..., labels)."""
        embeddings = functional.embedding(labels, self.class_embedding).flatten(-2)
        hidden = functional.gelu(self.input_layer(torch.cat([features, embeddings], -1)))
        hidden = functional.dropout(hidden, DROPOUT_RATE, self.training)
        return self.output_layer(hidden + functional.gelu(self.hidden_layer(hidden)))[..., 0]


class QualityHead(CandidateMLP):
    """Predicts whether a candidate matches a ground-truth object."""

    def __init__(self, class_count: int) -> None:
        super().__init__(class_count, QUALITY_FEATURE_COUNT, labels_per_sample=1)
        self.training_set_bias = nn.Parameter(torch.zeros(()))
        """Logit offset for the dense head's training images. Inference omits it for calibration."""


class OrderHead(CandidateMLP):
    """Predicts which candidate of a pair is occluded. Antisymmetric by construction."""

    def __init__(self, class_count: int) -> None:
        super().__init__(class_count, ORDER_FEATURE_COUNT, labels_per_sample=2)

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return logits (pairs,) that the first candidate lies behind the second.

        `features` is (pairs, 2, ORDER_FEATURE_COUNT), for both directions; `labels` is (pairs, 2).
        """
        directed_logits = super().forward(features, torch.stack([labels, labels.flip(1)], 1))
        return directed_logits[:, 0] - directed_logits[:, 1]


@dataclass(frozen=True, eq=False)
class LearnedScorer:
    """The `CandidateScorer` of one photo. `order_head` is None if too few objects overlapped."""

    box_votes: BoxVotes
    quality_head: QualityHead
    order_head: OrderHead | None
    refiner: ThingRefiner

    def refine_instances(
        self, instances: list[ScoredMask], label_map: NDArray, config: InstanceConfig
    ) -> list[ScoredMask]:
        return self.refiner.refine_instances(instances, label_map, config)

    @torch.inference_mode()
    def predict_quality(self, candidates: Candidates) -> NDArray[np.float64]:
        """Return (n,): the probability that each candidate matches a ground-truth object."""
        features = device.to_tensor(compute_quality_features(candidates, self.box_votes))
        logits = self.quality_head(features, device.to_tensor(candidates.labels)[:, None])
        return logits.double().sigmoid().cpu().numpy()

    @torch.inference_mode()
    def predict_order_weights(
        self, candidates: Candidates, prior: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Return (n, n): at [m, n], the weight of m lying behind n; `prior` without a head."""
        if self.order_head is None:
            return prior
        pairs = find_neighbour_pairs(candidates)
        features = compute_order_features(candidates, self.box_votes, prior, pairs)
        labels = candidates.labels[pairs]
        logits = self.order_head(device.to_tensor(features), device.to_tensor(labels))
        probabilities, (first, second) = logits.double().sigmoid().cpu().numpy(), pairs.T
        weights = np.zeros_like(prior)
        weights[first, second], weights[second, first] = probabilities, 1 - probabilities
        return weights * np.where(candidates.overlaps.intersections > 0, 1, DISJOINT_PAIR_WEIGHT)

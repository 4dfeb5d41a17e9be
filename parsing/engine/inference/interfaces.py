"""The protocols that an evidence source implements."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from datasets.photo import Photo
from parsing.engine.config import InstanceConfig
from parsing.engine.inference.candidates import Candidates
from parsing.engine.structures.evidence import Evidence
from parsing.engine.structures.scored_mask import ScoredMask


class CandidateScorer(Protocol):
    """Learned scores for n candidates of one photo, which replace the paper's fixed rules."""

    def predict_quality(self, candidates: Candidates) -> NDArray[np.float64]:
        """Return (n,): the probability that each candidate matches a ground-truth object."""

    def predict_order_weights(
        self, candidates: Candidates, prior: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Return [m, n]: the weight of m lying behind n. `prior` is the histograms' weight."""

    def refine_instances(
        self, instances: list[ScoredMask], label_map: NDArray, config: InstanceConfig
    ) -> list[ScoredMask]:
        """Return the final masks and scores of the selected `instances`, back to front."""


class EvidenceSource(Protocol):
    def compute_evidence(self, photo: Photo) -> tuple[Evidence, CandidateScorer | None]:
        """Return the evidence for `photo` and, if the model has one, a scorer for that photo."""

"""A selected instance between inference on the evidence grid and the final result."""

from dataclasses import dataclass

from datasets.masks.mask import Mask
from parsing.engine.structures.evidence import Detection


@dataclass(frozen=True, eq=False)
class ScoredMask:
    """A non-empty amodal `mask` on the label map's grid. `detection` is None for a region."""

    label: int
    mask: Mask
    score: float
    detection: Detection | None = None

"""Search and selection by the cosine similarity of (n, d) L2-normalized photo embeddings."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

# Near-duplicates have nearly equal embeddings, or related embeddings and nearly equal signatures.
# The embedding of a small photo changes under resizing and compression; its signature does not.
MIN_DUPLICATE_SIMILARITY = 0.97
MIN_RELATED_SIMILARITY = 0.6
MIN_SIGNATURE_CORRELATION = 0.9
SIGNATURE_SIDE = 16
ROWS_PER_BLOCK = 256


class DuplicatePair(NamedTuple):
    first_index: int
    second_index: int
    similarity: float


def compute_signature(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return the flat, high-pass filtered, L2-normalized grey thumbnail of `pixels` (h, w, 3)."""
    grey = pixels.mean(axis=2, dtype=np.float32)
    thumbnail = cv2.resize(grey, (SIGNATURE_SIDE, SIGNATURE_SIDE), interpolation=cv2.INTER_AREA)
    details = np.ravel(thumbnail - cv2.blur(thumbnail, (3, 3))).astype(np.float32)
    return details / np.float32(max(float(np.linalg.norm(details)), 1))


def find_near_duplicates(
    embeddings: NDArray[np.float32], signatures: NDArray[np.float32], group_ids: NDArray[np.integer]
) -> list[DuplicatePair]:
    """Return the pairs of each photo and its nearest neighbour in each group, if near-identical.

    Taking only nearest neighbours keeps the result linear in the length of a static video.
    `group_ids` (n,) holds the splits, so that a pair within one never hides a pair across two.
    """
    similarities_by_pair: dict[tuple[int, int], float] = {}
    for group_id in np.unique(group_ids):
        members = np.flatnonzero(group_ids == group_id)
        member_embeddings, member_signatures = embeddings[members], signatures[members]
        for start in range(0, len(embeddings), ROWS_PER_BLOCK):
            cosines = embeddings[start : start + ROWS_PER_BLOCK] @ member_embeddings.T
            correlations = signatures[start : start + ROWS_PER_BLOCK] @ member_signatures.T
            correlations *= (cosines >= MIN_RELATED_SIMILARITY) & (
                correlations >= MIN_SIGNATURE_CORRELATION
            )
            similarities = np.maximum(cosines * (cosines >= MIN_DUPLICATE_SIMILARITY), correlations)
            indices = np.arange(start, start + len(similarities))
            similarities[indices[:, None] == members] = -1
            nearest, maxima = members[similarities.argmax(axis=1)], similarities.max(axis=1)
            for row in np.flatnonzero(maxima > 0):
                first, second = sorted([int(indices[row]), int(nearest[row])])
                similarities_by_pair[first, second] = min(float(maxima[row]), 1)
    return [DuplicatePair(*pair, value) for pair, value in sorted(similarities_by_pair.items())]


def select_varied(
    embeddings: NDArray[np.float32],
    uncertainties: NDArray[np.float64],
    labelled_embeddings: NDArray[np.float32],
    count: int,
) -> list[int]:
    """Return the indices of `count` photos to annotate. A smaller `count` gives a prefix.

    Each step takes the largest product of a photo's weight and its cosine distance to the nearest
    labelled or selected photo. The weight is its uncertainty or, if all are equal, its mean
    similarity to the others, so that a first batch covers the dataset and not its outliers.
    A row of zeros is a missing embedding, which gets the median weight and distance.
    """
    is_embedded = embeddings.any(axis=1)
    if not is_embedded.any():
        return np.argsort(-uncertainties, kind="stable")[:count].tolist()

    def impute_missing(values: NDArray) -> NDArray:
        if is_embedded.all():
            return values
        return np.where(is_embedded, values, np.median(values[is_embedded]))

    weights = uncertainties
    if not np.ptp(uncertainties):
        weights = impute_missing(embeddings @ embeddings.mean(axis=0)).clip(min=1e-6)
    similarities = (embeddings @ labelled_embeddings.T).max(axis=1, initial=0)
    selected: list[int] = []
    for _ in range(min(count, len(embeddings))):
        priorities = weights * impute_missing(1 - similarities).clip(min=1e-6)
        priorities[selected] = -1
        selected.append(int(priorities.argmax()))
        similarities = np.maximum(similarities, embeddings @ embeddings[selected[-1]])
    return selected

"""Hard negative mining for a batch of exemplar-SVMs with the same template shape."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numba import njit
from numpy.typing import NDArray

from datasets.masks.mask import Shape
from parsing.engine.classic.config import ClassicConfig
from parsing.engine.classic.detectors.exemplar_svm import fit_exemplar_svm
from parsing.engine.classic.detectors.hog_pyramid import HOG_SCALE, HogPyramid
from parsing.engine.classic.int8_matmul import quantize_rows

# Cumulative fractions of the mining images. The SVMs are retrained after each interval.
_ROUND_BOUNDARIES = (0, 1 / 32, 1 / 8, 5 / 16, 5 / 8, 1)
_NEGATIVES_PER_ROUND = 100
_SOLVER_TOLERANCE = 0.1


@dataclass(frozen=True, eq=False)
class NegativePool:
    """The HOG pyramids of the mining images, concatenated.

    Image i has the cells `image_offsets[i]:image_offsets[i + 1]`, and `cell_labels` holds each
    cell's visible label. `images_by_class[c]` lists the pool images that are mined for class c.
    """

    pyramid: HogPyramid
    image_offsets: NDArray[np.int64]
    cell_labels: NDArray[np.int16]
    images_by_class: NDArray[np.int64]


def select_mining_images(
    has_class: NDArray[np.bool_], image_count: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return up to `image_count` image indices per class, given `has_class` (images, classes).

    Images without the class come first. All classes use one permutation, so they share most of
    their images. If too few images lack a class, others are added; `train_exemplar_svms` then
    skips the windows centred on that class.
    """
    order = rng.permutation(len(has_class))
    return order[np.argsort(has_class[order].T, kind="stable")[:, :image_count]]


def train_exemplar_svms(
    positives: NDArray[np.int8],
    labels: NDArray[np.int32],
    shape: Shape,
    initial_weights: NDArray[np.float32],
    pool: NegativePool,
    config: ClassicConfig,
    report_progress: Callable[[float], None],
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return weights (n, d) and biases (n,) for the quantized HOG `positives` (n, d).

    The first round's negatives are the highest-scoring windows under `initial_weights`.
    """
    weights, biases = initial_weights.copy(), np.full(len(positives), np.inf, np.float32)
    negatives = [np.zeros(0, np.int64)] * len(positives)
    alphas = [np.zeros(0)] * len(positives)
    windows = pool.pyramid.list_windows(shape)
    costs = config.svm_cost, config.svm_cost * config.svm_positive_weight
    image_count = pool.images_by_class.shape[1]
    for start, stop in pairwise(np.unique(np.ceil(np.multiply(_ROUND_BOUNDARIES, image_count)))):
        report_progress(start / image_count)
        images = pool.images_by_class[labels, int(start) : int(stop)]
        mined_windows = _mine_hard_negatives(weights, biases, labels, images, windows, shape, pool)
        for i, padded_windows in enumerate(mined_windows):
            is_support, new_negatives = alphas[i] > 0, padded_windows[padded_windows >= 0]
            negatives[i] = np.concatenate([negatives[i][is_support], new_negatives])
            alphas[i] = np.concatenate([alphas[i][is_support], np.zeros(len(new_negatives))])
            features = pool.pyramid.extract_features(negatives[i], shape)
            weights[i], biases[i] = fit_exemplar_svm(
                positives[i], features, alphas[i], *costs, _SOLVER_TOLERANCE
            )
    # A detector without negatives has zero weights and would accept every window, so disable it.
    return weights, np.where(weights.any(axis=1), biases, config.svm_threshold - 1)


def _mine_hard_negatives(
    weights: NDArray[np.float32],
    biases: NDArray[np.float32],
    labels: NDArray[np.int32],
    images: NDArray[np.int64],
    windows: NDArray[np.int64],
    shape: Shape,
    pool: NegativePool,
) -> NDArray[np.int64]:
    """Return the (n, _NEGATIVES_PER_ROUND) windows that most violate each margin, padded with -1.

    Detector i searches the pool images `images[i]`.
    """
    quantized_weights, scales = quantize_rows(weights)
    margins = (-1 - biases.astype(float)) / (scales * HOG_SCALE)
    int_margins = margins.clip(-(2**30), 2**30).astype(np.int32)
    top_scores = np.repeat(int_margins[:, None], _NEGATIVES_PER_ROUND, axis=1)
    top_windows = np.full(top_scores.shape, -1)
    pyramid = pool.pyramid
    for image in np.unique(images):
        detectors = np.flatnonzero((images == image).any(axis=1))
        start, stop = np.searchsorted(windows, pool.image_offsets[image : image + 2])
        chunks = pyramid.compute_responses(windows[start:stop], shape, quantized_weights[detectors])
        for chunk, responses in chunks:
            centres = chunk + shape[0] // 2 * pyramid.cell_level_shapes[chunk, 1] + shape[1] // 2
            centre_labels = pool.cell_labels[centres]
            _update_top_k(
                top_scores, top_windows, detectors, labels, responses, chunk, centre_labels
            )
    return top_windows


@njit(cache=True)
def _update_top_k(
    top_scores: NDArray,
    top_windows: NDArray,
    detectors: NDArray,
    labels: NDArray,
    responses: NDArray,
    windows: NDArray,
    centre_labels: NDArray,
) -> None:
    """Insert `responses` (windows, detectors) into `top_scores` and `top_windows` in place.

    Their rows are in ascending score order. Windows centred on the detector's class are skipped.
    """
    min_scores = top_scores[:, 0][detectors]
    for row in range(len(windows)):
        for column in range(len(detectors)):
            score = responses[row, column]
            if score > min_scores[column] and centre_labels[row] != labels[detectors[column]]:
                scores, negatives = top_scores[detectors[column]], top_windows[detectors[column]]
                rank = 0
                while rank + 1 < len(scores) and scores[rank + 1] < score:
                    scores[rank], negatives[rank] = scores[rank + 1], negatives[rank + 1]
                    rank += 1
                scores[rank], negatives[rank] = score, windows[row]
                min_scores[column] = scores[0]

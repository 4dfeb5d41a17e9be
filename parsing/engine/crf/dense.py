"""Mean-field inference in the fully connected CRF (eq. 9).

As in Krähenbühl and Koltun's method, each kernel is normalised to sum to 1 at every cell. An
iteration sets Q ∝ exp(−unary + w⁽¹⁾ k⁽¹⁾Q + w⁽²⁾ k⁽²⁾Q), so the result does not depend on the grid
resolution.
"""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from parsing.engine.config import CrfConfig
from parsing.engine.crf.lattice import Lattice, build_lattice, slice_value, splat_and_blur

# A label whose logit is at least this far below the cell's maximum (a marginal under 0.7%) gets 0.
PRUNING_MARGIN = 5
CELLS_PER_BLOCK = 256


class DenseCrf:
    """The `Crf` of `image` (h, w, 3), with an appearance kernel and a smoothness kernel."""

    def __init__(self, image: NDArray[np.uint8], cell_size: float, config: CrfConfig) -> None:
        self.config = config
        self.lattice = build_lattice(
            image, config.appearance_reach / cell_size, config.appearance_colour
        )
        sigma = config.smoothness_reach / cell_size
        radius = min(round(3 * sigma), max(image.shape[:2]))
        self.gaussian_kernel = cv2.getGaussianKernel(2 * radius + 1, sigma, ktype=cv2.CV_32F)
        kernel_sums = np.ones(image.shape[:2], np.float32)
        self._blur_in_place(kernel_sums)
        self.smoothness_scales = (config.smoothness_weight / kernel_sums).ravel()

    def __call__(self, unary: NDArray[np.float32]) -> NDArray[np.float32]:
        marginals = np.zeros(unary.shape, np.float32)
        flat_marginals = marginals.reshape(len(unary), -1)
        costs = np.ascontiguousarray(unary, np.float32).reshape(flat_marginals.shape)
        arguments = flat_marginals, costs, self.smoothness_scales, self.lattice
        # With both messages zero, the first update is the softmax of the unary term.
        _update_marginals(*arguments, np.zeros((0, 0), np.float32), 0.0)
        appearance_weight = float(self.config.appearance_weight)
        for _ in range(self.config.iterations):
            vertex_values = splat_and_blur(self.lattice, flat_marginals)
            for channel in np.flatnonzero(vertex_values.any(axis=1)):
                self._blur_in_place(marginals[channel])
            _update_marginals(*arguments, vertex_values, appearance_weight)
        return marginals

    def _blur_in_place(self, channel: NDArray[np.float32]) -> None:
        kernel = self.gaussian_kernel
        cv2.sepFilter2D(channel, -1, kernel, kernel, dst=channel, borderType=cv2.BORDER_CONSTANT)


@njit(cache=True, nogil=True, fastmath={"contract", "nnan", "nsz"}, error_model="numpy")
def _update_marginals(
    marginals: NDArray[np.float32],
    costs: NDArray[np.float32],
    smoothness_scales: NDArray[np.float32],
    lattice: Lattice,
    vertex_values: NDArray[np.float32],
    appearance_weight: float,
) -> None:
    """Overwrite `marginals` (k, cells), already blurred by the smoothness kernel, with the next Q.

    The appearance message lies in [0, `appearance_weight`], so it is evaluated only for the labels
    that it could bring within `PRUNING_MARGIN` of the cell's maximum. Most cells have one such
    active label and need no softmax.
    """
    label_count, cell_count = marginals.shape
    logits = np.empty((label_count, CELLS_PER_BLOCK), np.float32)
    thresholds = np.empty(CELLS_PER_BLOCK, np.float32)
    active_counts = np.empty(CELLS_PER_BLOCK, np.int32)
    active_labels, terms = np.empty(label_count, np.uint32), np.empty(label_count, np.float32)
    weight, margin = np.float32(appearance_weight), np.float32(appearance_weight + PRUNING_MARGIN)
    for start in range(0, cell_count, CELLS_PER_BLOCK):
        block = slice(start, start + CELLS_PER_BLOCK)
        block_size = min(CELLS_PER_BLOCK, cell_count - start)
        scales = smoothness_scales[block]
        thresholds[:], active_counts[:] = -np.inf, 0
        for label in range(label_count):
            channel, channel_costs = marginals[label, block], costs[label, block]
            for i in range(block_size):
                logits[label, i] = scales[i] * channel[i] - channel_costs[i]
                thresholds[i] = max(thresholds[i], logits[label, i] - margin)
        for label in range(label_count):
            channel = marginals[label, block]
            for i in range(block_size):
                is_active = logits[label, i] >= thresholds[i]
                channel[i] = is_active
                active_counts[i] += is_active
        for i in range(block_size):
            if active_counts[i] == 1:
                continue
            cell, active_count, max_logit = start + i, 0, thresholds[i]
            for label in range(label_count):
                active_labels[active_count] = label
                active_count += logits[label, i] >= thresholds[i]
            for n in range(active_count):
                terms[n] = logits[active_labels[n], i]
                if weight:
                    terms[n] += weight * slice_value(lattice, vertex_values, active_labels[n], cell)
                max_logit = max(max_logit, terms[n])
            normaliser = np.float32(0)
            for n in range(active_count):
                terms[n] = (
                    np.exp(terms[n] - max_logit) if max_logit - terms[n] < PRUNING_MARGIN else 0
                )
                normaliser += terms[n]
            for n in range(active_count):
                marginals[active_labels[n], cell] = terms[n] / normaliser

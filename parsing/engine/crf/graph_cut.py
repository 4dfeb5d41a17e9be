"""MAP inference in the 8-connected CRF (eq. 8), by α-expansion."""

import cv2
import numpy as np
from numpy.typing import NDArray

# pyGCO requires integer costs, and aborts the process on a term above 10⁷.
COST_SCALE = 1000
MAX_INTEGER_COST = 1_000_000
WINDOW_SIZES = (1, 3, 9, 27)
# Cycles over the labels. Running to convergence takes twice as long and gains under 0.1%.
EXPANSION_CYCLES = 2


def build_edges(image: NDArray[np.uint8]) -> tuple[NDArray, NDArray, NDArray]:
    """Return the flat cell indices i and j, i < j, and ‖I_i − I_j‖² of each 8-connected edge."""
    cells = np.arange(image.shape[0] * image.shape[1]).reshape(image.shape[:2])
    sources, targets = (
        np.concatenate([view.ravel() for view in views])
        for views in (
            (cells[:, :-1], cells[:-1], cells[:-1, :-1], cells[:-1, 1:]),
            (cells[:, 1:], cells[1:], cells[1:, 1:], cells[1:, :-1]),
        )
    )
    colours = image.reshape(-1, 3).astype(np.int32)
    differences = colours.take(sources, axis=0) - colours.take(targets, axis=0)
    return sources, targets, np.einsum("ij,ij->i", differences, differences)


def compute_mean_contrast(image: NDArray[np.uint8]) -> float:
    """Return the mean of ‖I_i − I_j‖² over the 8-connected edges of `image` (h, w, 3)."""
    contrasts = build_edges(image)[2]
    return float(contrasts.sum() / max(len(contrasts), 1))


def select_expansion_labels(unary: NDArray[np.float32]) -> NDArray[np.int64]:
    """Return the channels of `unary` (k, h, w) to expand, by increasing total cost.

    At an energy minimum, each region has the label with the lowest cost over that region. The
    regions are approximated by square windows of `WINDOW_SIZES` and by the whole image.
    """
    ranked_labels = np.argsort(unary.sum(axis=(1, 2)), kind="stable")
    is_selected = np.zeros(len(unary), bool)
    is_selected[ranked_labels[0]] = True
    for size in WINDOW_SIZES:
        window_costs = [cv2.blur(channel, (size, size)) for channel in unary]
        is_selected[np.argmin(window_costs, axis=0)] = True
    return ranked_labels[is_selected[ranked_labels]]


class GraphCut:
    """A `Crf` with one-hot marginals. In eq. 8, λ is `weight` and γ is 1 / (2 `mean_contrast`)."""

    def __init__(self, image: NDArray[np.uint8], weight: float, mean_contrast: float) -> None:
        self.edge_sources, self.edge_targets, contrasts = build_edges(image)
        self.edge_weights = _quantize_costs(weight * np.exp(-contrasts / (2 * mean_contrast or 1)))

    def __call__(self, unary: NDArray[np.float32]) -> NDArray[np.float32]:
        labels = select_expansion_labels(unary)
        costs = unary[labels].reshape(len(labels), -1)
        if len(labels) > 1 and self.edge_weights.any():
            assignment = self._run_expansion(costs)
        else:
            assignment = costs.argmin(0)
        marginals = np.zeros((len(unary), len(assignment)), np.float32)
        marginals[labels[assignment], np.arange(len(assignment))] = 1
        return marginals.reshape(unary.shape)

    def _run_expansion(self, costs: NDArray[np.float32]) -> NDArray[np.int64]:
        """Return (cells,): the row of `costs` (labels, cells) assigned to each cell."""
        # The only import of pyGCO. It is local because the licence allows research use only.
        from gco import GCO

        label_count, cell_count = costs.shape
        graph = GCO()
        graph.create_general_graph(cell_count, label_count)
        try:
            graph.set_data_cost(_quantize_costs((costs - costs.min(axis=0)).T))
            graph.set_all_neighbors(self.edge_sources, self.edge_targets, self.edge_weights)
            graph.set_smooth_cost(1 - np.eye(label_count, dtype=np.intc))
            graph.expansion(EXPANSION_CYCLES)
            return graph.get_labels()
        finally:
            graph.destroy_graph()


def _quantize_costs(costs: NDArray) -> NDArray[np.intc]:
    return np.rint(np.minimum(costs * COST_SCALE, MAX_INTEGER_COST)).astype(np.intc, order="C")

"""Depth ordering of instances from pairwise occlusion weights (section 4.4)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class DepthOrder(NamedTuple):
    """An acyclic occlusion graph over instances.

    Attributes:
        indices: the instance indices, back to front.
        depths: the depth layer of each instance; 0 is the farthest.
        occluded_indices: for each instance, the instances that it directly occludes, ascending.
    """

    indices: list[int]
    depths: list[int]
    occluded_indices: list[list[int]]


def compute_depth_order(order_weights: NDArray) -> DepthOrder:
    """Return the depth order, where `order_weights[m, n]` is the weight of m lying behind n.

    A pair has an edge if either of its weights is non-zero. The edge follows the larger weight; in
    a tie, the lower index is behind. Edges are inserted by decreasing weight difference, so one
    that would close a cycle is the least certain of that cycle, and is reversed. The paper applies
    the same reversal to random cycles, which need not terminate.
    """
    instance_count = len(order_weights)
    rows, columns = np.nonzero(np.triu((order_weights != 0) | (order_weights.T != 0), 1))
    margins = order_weights[rows, columns] - order_weights[columns, rows]
    edges = np.where(margins >= 0, [rows, columns], [columns, rows]).T
    occluded_indices: list[list[int]] = [[] for _ in range(instance_count)]
    # Transitive closure: bit n of reachable[m] is set if n is m or lies behind m.
    reachable = [1 << m for m in range(instance_count)]
    for back, front in edges[np.argsort(-np.abs(margins), kind="stable")].tolist():
        if reachable[back] >> front & 1:
            back, front = front, back
        occluded_indices[front].append(back)
        if not reachable[front] >> back & 1:
            added_bits, front_bit = reachable[back], 1 << front
            reachable = [bits | added_bits if bits & front_bit else bits for bits in reachable]

    depths = [0] * instance_count
    # Sorting by closure size gives a topological order.
    for m in sorted(range(instance_count), key=lambda m: reachable[m].bit_count()):
        depths[m] = max((depths[n] + 1 for n in occluded_indices[m]), default=0)
    return DepthOrder(
        indices=sorted(range(instance_count), key=depths.__getitem__),
        depths=depths,
        occluded_indices=[sorted(indices) for indices in occluded_indices],
    )

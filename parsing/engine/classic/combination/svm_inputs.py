"""The input vectors of the combination SVMs: both data terms at given cells."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from datasets.scene import Kind, SceneClass
from parsing.engine.classic.config import ClassicConfig
from parsing.engine.classic.detectors.data_term import DetectorTerm
from parsing.engine.classic.grids import BLOCK_SIZE, CELL_SIZE
from parsing.engine.classic.regions.data_term import RegionTerm


def compute_block_coordinates(
    cell_indices: NDArray[np.int64], width: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the block rows and columns of flat `cell_indices` in a grid `width` cells wide."""
    rows, columns = np.divmod(cell_indices, width)
    return rows * CELL_SIZE // BLOCK_SIZE, columns * CELL_SIZE // BLOCK_SIZE


def gather_region_inputs(term: RegionTerm, cell_indices: NDArray[np.int64]) -> NDArray[np.float32]:
    """Return E_R as (cells, classes) at the flat `cell_indices`."""
    return term.log_ratios[term.superpixels.ravel()[cell_indices]]


def gather_detector_inputs(
    term: DetectorTerm, cell_indices: NDArray[np.int64]
) -> NDArray[np.float32]:
    """Return √E_D as (cells, classes) at the flat `cell_indices`.

    Without the square root, the heavy tail of E_D would determine the scale of the kernel.
    """
    width = term.score_maps.shape[2] * BLOCK_SIZE // CELL_SIZE
    scores = term.score_maps[:, *compute_block_coordinates(cell_indices, width)]
    return np.sqrt(scores.T, dtype=np.float32)


def build_input_mask(config: ClassicConfig, classes: Sequence[SceneClass]) -> NDArray[np.bool_]:
    """Return (2, classes): the components of E_R and E_D that `config.terms` uses (Table 1)."""
    is_thing = np.array([scene_class.kind == Kind.THING for scene_class in classes])
    all_classes, no_classes = np.ones_like(is_thing), np.zeros_like(is_thing)
    masks = {
        "both": (all_classes, all_classes),
        "region": (all_classes, no_classes),
        "detector": (no_classes, all_classes),
        "region_things": (all_classes, is_thing),
    }
    return np.array(masks[config.terms])

"""Conditional random fields that smooth the pixel labels (section 3.4)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from parsing.engine.config import CrfConfig
from parsing.engine.crf.dense import DenseCrf
from parsing.engine.crf.graph_cut import GraphCut, compute_mean_contrast
from parsing.engine.crf.upsampling import upsample_argmax

__all__ = ["Crf", "make_crf", "upsample_argmax"]

Crf = Callable[[NDArray[np.float32]], NDArray[np.float32]]
"""Maps unary costs (k, h, w) to marginals of the same shape."""


def make_crf(image: NDArray[np.uint8], cell_size: float, config: CrfConfig) -> Crf:
    """Return the CRF of `image` (h, w, 3), reusable with any number of unary terms.

    `cell_size` is the width of one element of `image`, in the pixel unit of `config`.
    """
    config.check_installed()
    match config.kind:
        case "dense":
            return DenseCrf(image, cell_size, config)
        case "graph_cut":
            # A cell's unary represents cell_size² pixels, but its edge only cell_size pixel pairs.
            return GraphCut(image, config.cut_weight / cell_size, compute_mean_contrast(image))
        case "none":
            return lambda unary: softmax(-unary, axis=0)

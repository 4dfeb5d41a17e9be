"""PCA of the encoder's last layer, of d channels: the embedding in which patches are compared."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from parsing.engine import device
from parsing.engine.learned.networks.encoder import LAYER_DEPTH_FRACTIONS, PatchFeatures

COMPONENT_COUNT = 128
# Fraction of the mean variance added to every eigenvalue, so that whitening amplifies no noise.
SHRINKAGE = 0.03


def _select_last_layer(features: NDArray) -> Tensor:
    """Return the channels of `features` (..., channels) that come from the encoder's last layer."""
    return device.to_tensor(features[..., -features.shape[-1] // len(LAYER_DEPTH_FRACTIONS) :])


@dataclass(frozen=True, eq=False)
class PCAProjection:
    """`mean` (d,), `components` (d, COMPONENT_COUNT) and the inverse covariance (d, d)."""

    mean: NDArray[np.float32]
    components: NDArray[np.float32]
    precision: NDArray[np.float32]

    @classmethod
    def from_samples(cls, samples: NDArray[np.float32]) -> PCAProjection:
        """Fit the projection to `samples` (patches, channels), which hold every encoder layer."""
        features = _select_last_layer(samples)
        variances, eigenvectors = torch.linalg.eigh(features.T.cov(correction=0).double())
        shrunk_variances = variances + SHRINKAGE * variances.mean() + 1e-6
        precision = eigenvectors / shrunk_variances @ eigenvectors.T
        tensors = features.mean(0), eigenvectors.flip(1)[:, :COMPONENT_COUNT], precision
        return cls(*(tensor.float().cpu().numpy() for tensor in tensors))

    def centre_features(self, features: PatchFeatures) -> Tensor:
        """Return the dequantized last layer (rows, columns, d), minus `mean`."""
        scaled = _select_last_layer(features.codes) * _select_last_layer(features.scale)
        return scaled + _select_last_layer(features.offset) - device.to_tensor(self.mean)

    def project_features(self, centred_features: Tensor) -> Tensor:
        """Return L2-normalized embeddings (..., COMPONENT_COUNT)."""
        return functional.normalize(centred_features @ device.to_tensor(self.components), dim=-1)

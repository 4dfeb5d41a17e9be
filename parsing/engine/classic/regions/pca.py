"""PCA and int8 quantization of superpixel features."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from parsing.engine.store import Arrays, export_fields, import_fields

_STORED_KEYS = {
    "mean": "mean",
    "components": "axes",
    "input_offsets": "inputs",
    "output_offsets": "outputs",
}


@dataclass(frozen=True, eq=False)
class FeaturePCA:
    """One PCA per feature, with one scale per feature that maps it to the int8 range.

    Feature f has the rows `input_offsets[f]:input_offsets[f + 1]` of `mean` and `components`, and
    the columns `output_offsets[f]:output_offsets[f + 1]` of the projection.
    """

    mean: NDArray[np.float32]
    components: NDArray[np.float32]
    input_offsets: NDArray[np.int64]
    output_offsets: NDArray[np.int64]

    @classmethod
    def from_features(
        cls, features: Sequence[NDArray[np.float32]], component_count: int
    ) -> FeaturePCA:
        """Return the PCA fitted to `features`, each of shape (samples, dimension)."""
        means, components = [], []
        for feature in features:
            means.append(feature.mean(axis=0))
            centred = feature - means[-1]
            basis = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :component_count]
            basis = basis * 127 / max(np.abs(centred @ basis).max(), 1e-3)
            components.append(np.pad(basis, ((0, 0), (0, component_count - basis.shape[1]))))
        dimensions = np.array([0, *map(len, means)])
        offsets = dimensions.cumsum(), np.minimum(dimensions, component_count).cumsum()
        return cls(np.concatenate(means), np.concatenate(components), *offsets)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> FeaturePCA:
        return cls(**import_fields(arrays, _STORED_KEYS))

    def to_arrays(self) -> Arrays:
        return export_fields(self, _STORED_KEYS)

    def project_features(self, features: Sequence[NDArray[np.float32]]) -> NDArray[np.int8]:
        """Return the concatenated projections, of shape (samples, output_offsets[-1])."""
        projections = [
            (feature - self.mean[start:stop]) @ self.components[start:stop, : stop - start]
            for feature, (start, stop) in zip(features, pairwise(self.input_offsets), strict=True)
        ]
        return np.hstack(projections).round().clip(-127, 127).astype(np.int8)

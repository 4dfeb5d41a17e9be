"""The three kernels of the combination SVMs (Table 3), each as a feature map for a linear SVM."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from parsing.engine.classic.combination.linear_svm import DesignMatrix

_ROWS_PER_CHUNK = 256


@dataclass(frozen=True, eq=False)
class LinearKernel:
    STORED_KEYS: ClassVar[dict[str, str]] = {}

    def embed_inputs(self, inputs: NDArray[np.float32]) -> DesignMatrix:
        """Return standardised `inputs` (n, d) as (n, d + 1), with a final 1 for the bias.

        Rows are scaled to about unit norm, as in the other kernels' feature maps.
        """
        scaled = inputs / np.float32(inputs.shape[1] ** 0.5)
        return DesignMatrix(np.pad(scaled, ((0, 0), (0, 1)), constant_values=1))


@dataclass(frozen=True, eq=False)
class RandomFourierKernel:
    """Rahimi and Recht's random Fourier features, whose dot products approximate exp(−γ |x − y|²).

    `projection` (d + 1, features) holds the frequencies, with the phases in its last row. Its first
    column is zero, which makes the first feature a constant for the bias.
    """

    STORED_KEYS: ClassVar[dict[str, str]] = {"projection": "waves"}

    projection: NDArray[np.float32]

    @classmethod
    def sample_projection(
        cls, input_count: int, feature_count: int, gamma: float, rng: np.random.Generator
    ) -> RandomFourierKernel:
        frequencies = rng.normal(0, (2 * gamma) ** 0.5, (input_count, feature_count))
        phases = rng.uniform(0, 2 * np.pi, feature_count)
        projection = np.vstack([frequencies, phases]).astype(np.float32)
        projection[:, 0] = 0
        return cls(projection)

    def embed_inputs(self, inputs: NDArray[np.float32]) -> DesignMatrix:
        """Return the int8 Fourier features (n, features) of `inputs` (n, d)."""
        homogeneous = np.pad(inputs, ((0, 0), (0, 1)), constant_values=1)
        features = np.empty((len(inputs), self.projection.shape[1]), np.int8)
        for start in range(0, len(inputs), _ROWS_PER_CHUNK):
            chunk = homogeneous[start : start + _ROWS_PER_CHUNK] @ self.projection
            np.cos(chunk, out=chunk)
            chunk *= 127
            features[start : start + _ROWS_PER_CHUNK] = np.rint(chunk, out=chunk)
        return DesignMatrix(features, (2 / features.shape[1]) ** 0.5 / 127)


@dataclass(frozen=True, eq=False)
class ExactRbfKernel:
    """The RBF kernel plus 1 for the bias. `training_inputs` is (m, d) and `gamma` is (1,)."""

    STORED_KEYS: ClassVar[dict[str, str]] = {"training_inputs": "supports", "gamma": "gamma"}

    training_inputs: NDArray[np.float32]
    gamma: NDArray[np.float32]

    def embed_inputs(self, inputs: NDArray[np.float32]) -> DesignMatrix:
        """Return the kernel values (n, m) between `inputs` (n, d) and `training_inputs`."""
        kernel = inputs @ (2 * self.gamma * self.training_inputs.T)
        kernel -= self.gamma * np.vecdot(inputs, inputs)[:, None]
        kernel -= self.gamma * np.vecdot(self.training_inputs, self.training_inputs)
        np.exp(kernel.clip(-30, 0, out=kernel), out=kernel)
        kernel += 1
        return DesignMatrix(kernel)

    def compute_cholesky_factor(self) -> NDArray[np.float64]:
        """Return the lower-triangular L (m, m) for which L Lᵀ is the kernel matrix.

        A linear SVM on the rows of L is the kernel SVM. Its weights w correspond to the weights
        L⁻ᵀ w on the output of `embed_inputs`.
        """
        kernel = self.embed_inputs(self.training_inputs).values.astype(float)
        # Without jitter, duplicate points would make the matrix singular.
        kernel[np.diag_indices_from(kernel)] += 1e-3
        return linalg.cholesky(kernel.T, lower=True, overwrite_a=True, check_finite=False)


Kernel = LinearKernel | RandomFourierKernel | ExactRbfKernel
KERNEL_CLASSES: dict[str, type[Kernel]] = {
    "linear": LinearKernel,
    "approximate_rbf": RandomFourierKernel,
    "exact_rbf": ExactRbfKernel,
}

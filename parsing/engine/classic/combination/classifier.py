"""The SVMs that map the data terms to class scores (sections 3.3 and 4.1)."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from parsing.engine.classic.combination.kernels import (
    KERNEL_CLASSES,
    ExactRbfKernel,
    Kernel,
    LinearKernel,
    RandomFourierKernel,
)
from parsing.engine.classic.combination.linear_svm import DesignMatrix, fit_one_vs_all
from parsing.engine.classic.config import ClassicConfig
from parsing.engine.store import Arrays, add_prefix, export_fields, import_fields, select_prefix

RIDGE_GRID = (0.02, 0.2, 2)
RELATIVE_GAMMA_GRID = (0.03, 0.1, 0.3)
_TRAINING_ITERATIONS = 20
_TUNING_ITERATIONS = 10
_MAX_TUNING_FEATURES = 1000
_ROWS_PER_CHUNK = 1024
_STORED_KEYS = {
    "input_mean": "svms.centre",
    "input_std": "svms.spread",
    "weights": "svms.weights",
    "svm_indices": "svms.rows",
}


@dataclass(frozen=True, eq=False)
class SvmSamples:
    """n training points: data-term `inputs` (n, d), visible `labels` and `image_indices` (n,).

    `amodal_targets` (n, classes) marks every class present at a point, visible or occluded.
    """

    inputs: NDArray[np.float32]
    labels: NDArray[np.int16]
    amodal_targets: NDArray[np.bool_]
    image_indices: NDArray[np.int32]

    @property
    def visible_targets(self) -> NDArray[np.bool_]:
        """`labels` as a one-hot matrix (n, classes)."""
        return self.labels[:, None] == np.arange(self.amodal_targets.shape[1])

    def sample_subset(self, max_count: int, rng: np.random.Generator) -> SvmSamples:
        """Return up to `max_count` random points, in their original order."""
        rows = np.sort(rng.permutation(len(self.labels))[:max_count])
        return SvmSamples(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class Hyperparameters:
    """`ridge` is 1/C, and `relative_gamma` is the RBF kernel's γ times the input dimension.

    `ridge` weights |w|²/2 against the summed loss. Against the mean loss, a value tuned on a
    subsample would over-regularise the full training set.
    """

    ridge: float
    relative_gamma: float


@dataclass(frozen=True, eq=False)
class CombinationClassifier:
    """One-vs-all SVMs on standardised inputs.

    `svm_indices` (2, classes) holds each class's rows of `weights` (SVMs, features): first the
    exclusive SVM, then the non-exclusive one.
    """

    input_mean: NDArray[np.float32]
    input_std: NDArray[np.float32]
    weights: NDArray[np.float32]
    svm_indices: NDArray[np.int64]
    kernel: Kernel

    @classmethod
    def from_arrays(cls, config: ClassicConfig, arrays: Arrays) -> CombinationClassifier:
        kernel_class = KERNEL_CLASSES[config.combination]
        kernel_fields = import_fields(select_prefix("kernel", arrays), kernel_class.STORED_KEYS)
        return cls(**import_fields(arrays, _STORED_KEYS), kernel=kernel_class(**kernel_fields))

    def to_arrays(self) -> Arrays:
        kernel_arrays = export_fields(self.kernel, self.kernel.STORED_KEYS)
        return export_fields(self, _STORED_KEYS) | add_prefix("kernel", kernel_arrays)

    def compute_scores(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return E_XSVM and E_NXSVM as (2, classes, n) for `inputs` (n, d)."""
        standardised, scores = (inputs - self.input_mean) / self.input_std, []
        for start in range(0, len(inputs), _ROWS_PER_CHUNK):
            design = self.kernel.embed_inputs(standardised[start : start + _ROWS_PER_CHUNK])
            scores.append(design.compute_scores(*design.cast_rows(self.weights)))
        return np.hstack(scores)[self.svm_indices]


def fit_classifier(
    samples: SvmSamples,
    config: ClassicConfig,
    hyperparameters: Hyperparameters,
    rng: np.random.Generator,
    report_progress: Callable[[float], None],
) -> CombinationClassifier:
    """Return the exclusive and non-exclusive SVMs, with the kernel `config.combination`."""
    if config.combination == "exact_rbf":
        samples = samples.sample_subset(config.exact_points, rng)
    mean, std = _compute_moments(samples.inputs)
    inputs = (samples.inputs - mean) / std
    point_count, input_count = inputs.shape
    # A class that is never occluded, as in label maps, needs only one SVM for both scores.
    is_occluded = (samples.amodal_targets != samples.visible_targets).any(axis=0)
    is_positive = np.vstack([samples.visible_targets.T, samples.amodal_targets.T[is_occluded]])
    exclusive = np.arange(len(is_occluded))
    non_exclusive = np.where(is_occluded, len(exclusive) + is_occluded.cumsum() - 1, exclusive)
    svm_indices = np.stack([exclusive, non_exclusive])

    def fit_weights(design: DesignMatrix) -> NDArray[np.float32]:
        ridge = hyperparameters.ridge / point_count
        return fit_one_vs_all(design, is_positive, ridge, _TRAINING_ITERATIONS, report_progress)

    kernel: Kernel
    if config.combination == "exact_rbf":
        gamma = np.array([hyperparameters.relative_gamma / input_count], np.float32)
        kernel = ExactRbfKernel(inputs, gamma)
        cholesky = kernel.compute_cholesky_factor()
        weights = fit_weights(DesignMatrix(np.ascontiguousarray(cholesky, np.float32)))
        weights = linalg.solve_triangular(cholesky, weights.T, trans="T", lower=True).T
    else:
        feature_count = config.fourier_features
        kernel = _make_explicit_kernel(config, input_count, feature_count, hyperparameters, rng)
        weights = fit_weights(kernel.embed_inputs(inputs))
    return CombinationClassifier(mean, std, weights.astype(np.float32), svm_indices, kernel)


def build_hyperparameter_grid(config: ClassicConfig) -> list[Hyperparameters]:
    gammas = (0,) if config.combination == "linear" else RELATIVE_GAMMA_GRID
    return [Hyperparameters(ridge, gamma) for ridge, gamma in product(RIDGE_GRID, gammas)]


def cross_validate_classifier(
    samples: SvmSamples,
    config: ClassicConfig,
    hyperparameters: Hyperparameters,
    rng: np.random.Generator,
) -> float:
    """Return the validation accuracy in [0, 1] of the exclusive SVMs, with folds split by image."""
    max_count = config.exact_points if config.combination == "exact_rbf" else config.tuning_points
    samples = samples.sample_subset(max_count, rng)
    mean, std = _compute_moments(samples.inputs)
    feature_count = min(config.fourier_features, _MAX_TUNING_FEATURES)
    kernel = _make_explicit_kernel(config, len(mean), feature_count, hyperparameters, rng)
    design = kernel.embed_inputs((samples.inputs - mean) / std)
    folds = np.unique(samples.image_indices, return_inverse=True)[1] % config.folds
    correct_count = 0
    for fold in np.unique(folds) if folds.any() else ():
        is_validation = folds == fold
        training = DesignMatrix(design.values[~is_validation], design.scale)
        validation = DesignMatrix(design.values[is_validation], design.scale)
        is_positive = samples.visible_targets[~is_validation].T.copy()
        ridge = hyperparameters.ridge / len(training.values)
        weights = fit_one_vs_all(training, is_positive, ridge, _TUNING_ITERATIONS)
        predictions = validation.compute_scores(*validation.cast_rows(weights)).argmax(axis=0)
        correct_count += int((predictions == samples.labels[is_validation]).sum())
    return correct_count / len(folds)


def _compute_moments(
    inputs: NDArray[np.float32],
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return each column's mean and standard deviation, which is infinite for a constant column."""
    mean, std = inputs.mean(axis=0, dtype=float), inputs.std(axis=0, dtype=float)
    return mean.astype(np.float32), np.where(std > 1e-6, std, np.inf).astype(np.float32)


def _make_explicit_kernel(
    config: ClassicConfig,
    input_count: int,
    feature_count: int,
    hyperparameters: Hyperparameters,
    rng: np.random.Generator,
) -> Kernel:
    """Return a kernel with an explicit feature map: linear, or Fourier for either RBF kernel."""
    if config.combination == "linear":
        return LinearKernel()
    gamma = hyperparameters.relative_gamma / input_count
    return RandomFourierKernel.sample_projection(input_count, feature_count, gamma, rng)

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from parsing.engine.config import CrfConfig
from parsing.engine.crf import make_crf


def compute_exact_mean_field(image, config, unary):
    """Return the marginals of eq. 9, with dense kernels over every pair of pixels."""
    coordinates = np.argwhere(np.ones(image.shape[:2]))
    spatial_distances, colour_distances = (
        cdist(points, points, "sqeuclidean") for points in (coordinates, image.reshape(-1, 3))
    )
    appearance = np.exp(
        -spatial_distances / (2 * config.appearance_reach**2)
        - colour_distances / (2 * config.appearance_colour**2)
    )
    smoothness = np.exp(-spatial_distances / (2 * config.smoothness_reach**2))
    kernel = config.appearance_weight * appearance / appearance.sum(axis=0)
    kernel += config.smoothness_weight * smoothness / smoothness.sum(axis=0)
    costs = unary.reshape(len(unary), -1)
    marginals = softmax(-costs, axis=0)
    for _ in range(config.iterations):
        marginals = softmax(-costs - (1 - marginals) @ kernel, axis=0)
    return marginals.reshape(unary.shape)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"iterations": 1},
        {"appearance_weight": 0, "smoothness_reach": 1},
        {"smoothness_weight": 0, "appearance_reach": 4},
        {"smoothness_weight": 1, "appearance_colour": 60, "iterations": 2},
    ],
)
def test_dense_crf_matches_exact_mean_field(noisy_scene, changes):
    image, _, unary = noisy_scene
    config = CrfConfig(**changes)
    marginals = make_crf(image, 1, config)(unary)
    error = np.abs(marginals - compute_exact_mean_field(image, config, unary))
    assert marginals.dtype == np.float32
    np.testing.assert_allclose(marginals.sum(axis=0), 1, atol=1e-5)
    # The lattice only approximates a Gaussian. Without a CRF the mean error would be 0.1.
    assert error.mean() < 0.006
    assert error.max() < 0.1


def test_dense_crf_is_invariant_to_cell_size(noisy_scene):
    image, _, unary = noisy_scene
    config = CrfConfig(appearance_reach=6, appearance_weight=2, smoothness_weight=2)
    pixel_marginals = make_crf(image.repeat(3, 0).repeat(3, 1), 1, config)(
        unary.repeat(3, 1).repeat(3, 2)
    )
    cell_marginals = make_crf(image, 3, config)(unary)
    assert np.abs(cell_marginals - pixel_marginals[:, 1::3, 1::3]).max() < 0.07


def test_dense_crf_is_reusable_and_does_not_modify_input(noisy_scene):
    image, labels, unary = noisy_scene
    crf, original_unary = make_crf(image, 1, CrfConfig()), unary.copy()
    first_marginals = crf(unary)
    assert (crf(unary[3::-1]).argmax(axis=0) == 3 - labels).mean() > 0.97
    np.testing.assert_array_equal(crf(unary), first_marginals)
    np.testing.assert_array_equal(unary, original_unary)


@pytest.mark.parametrize("kind", ["dense", "graph_cut", "none"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 4, 3), (2, 1, 1), (3, 1, 300), (3, 7, 1)])
def test_make_crf_handles_degenerate_shapes_and_large_costs(kind, shape):
    unary = np.full(shape, np.inf, np.float32)
    unary[0], unary[-1] = 2e9, 1e9
    marginals = make_crf(np.zeros((*shape[1:], 3), np.uint8), 0.4, CrfConfig(kind=kind))(unary)
    assert (marginals[-1] == 1).all()
    assert not marginals[:-1].any()


def test_make_crf_of_kind_none_returns_softmax():
    unary = -np.log(np.array([1, 3], np.float32)).reshape(2, 1, 1)
    marginals = make_crf(np.zeros((1, 1, 3), np.uint8), 1, CrfConfig(kind="none"))(unary)
    np.testing.assert_allclose(marginals.ravel(), [0.25, 0.75], rtol=1e-6)

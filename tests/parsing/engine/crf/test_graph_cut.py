from itertools import combinations, product

import numpy as np
import pytest

from parsing.engine.config import CrfConfig
from parsing.engine.crf import make_crf
from parsing.engine.crf.graph_cut import GraphCut, compute_mean_contrast, select_expansion_labels


def compute_energies(image, unary, weight, contrast, labellings):
    """Return the energy of eq. 5, with the pairwise term of eq. 8, for each row of `labellings`."""
    cells = list(np.ndindex(image.shape[:2]))
    total = sum(unary[labellings[:, i], *cell] for i, cell in enumerate(cells))
    for (i, first), (j, second) in combinations(enumerate(cells), 2):
        if np.abs(np.subtract(first, second)).max() == 1:
            colour_distance = ((image[first].astype(float) - image[second]) ** 2).sum()
            is_cut = labellings[:, i] != labellings[:, j]
            total = total + weight * is_cut * np.exp(-colour_distance / (2 * contrast))
    return total


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("label_count", [2, 3])
def test_graph_cut_result_is_local_minimum_under_expansion_moves(label_count, seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(256, size=(3, 4, 3), dtype=np.uint8)
    unary = rng.uniform(0, 4, (label_count, 3, 4)).astype(np.float32)
    marginals = GraphCut(image, 1, 12_000)(unary)
    labelling = marginals.argmax(axis=0).reshape(1, -1)
    moves = np.array(list(product([False, True], repeat=12)))
    expansions = np.concatenate([np.where(moves, label, labelling) for label in range(label_count)])
    min_energy = compute_energies(image, unary, 1, 12_000, expansions).min()
    assert compute_energies(image, unary, 1, 12_000, labelling)[0] == pytest.approx(
        min_energy, abs=0.01
    )


def test_graph_cut_removes_noise_and_preserves_edges(noisy_scene):
    image, labels, unary = noisy_scene
    marginals = make_crf(image, 1, CrfConfig(kind="graph_cut"))(unary)
    np.testing.assert_array_equal(marginals, np.arange(5)[:, None, None] == labels)


def test_select_expansion_labels_keeps_label_cheapest_only_over_region():
    unary = np.full((4, 10, 60), 3, np.float32)
    unary[0, :, ::2], unary[1, :, 1::2], unary[2, :, :20] = 0, 0, 0.5
    assert select_expansion_labels(unary).tolist() == [0, 1, 2]


def test_compute_mean_contrast_averages_over_8_connected_edges():
    image = np.zeros((2, 3, 3), np.uint8)
    image[0, 0] = 200, 0, 10
    assert compute_mean_contrast(image) == pytest.approx(3 * (200**2 + 10**2) / 11)


def test_make_crf_divides_cut_weight_by_cell_size(noisy_scene):
    image, _, _ = noisy_scene
    actual = make_crf(image, 2, CrfConfig(kind="graph_cut", cut_weight=6))
    expected = GraphCut(image, 3, compute_mean_contrast(image))
    np.testing.assert_array_equal(actual.edge_weights, expected.edge_weights)

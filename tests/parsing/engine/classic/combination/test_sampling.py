import numpy as np

from parsing.engine.classic.combination.sampling import (
    compute_sampling_rates,
    sample_cells,
    sample_images,
)


def test_sample_cells_is_two_thirds_uniform_and_one_third_class_balanced():
    rng = np.random.default_rng(0)
    label_map = np.repeat([-1, 0, 2], [500, 990, 10]).astype(np.int16).reshape(30, 50)
    rates = compute_sampling_rates(np.array([990, 0, 10]), 300, balanced_fraction=1 / 3)
    assert np.bincount(label_map.flat[sample_cells(label_map, rates, rng)]).tolist() == [248, 0, 52]
    assert not len(sample_cells(np.full((2, 2), -1, np.int16), rates, rng))


def test_sample_images_includes_rare_classes_and_excludes_unlabelled_images():
    rng = np.random.default_rng(0)
    cell_counts = np.zeros((100, 2), int)
    cell_counts[1:, 0], cell_counts[[17, 60], 1] = 5, 1
    assert {17, 60} <= set(sample_images(cell_counts, 6, rng))
    assert sample_images(cell_counts, 1000, rng).tolist() == list(range(1, 100))

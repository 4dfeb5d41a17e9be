import cv2
import numpy as np

from datasets.generated.street import generate
from parsing.engine.checks.similarity import compute_signature, find_near_duplicates, select_varied

NO_EMBEDDINGS = np.zeros((0, 2), np.float32)


def make_embeddings(*degrees):
    return np.column_stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]).astype("f4")


def list_pairs(embeddings, signatures, group_ids):
    return [pair[:2] for pair in find_near_duplicates(embeddings, signatures, np.array(group_ids))]


def test_pair_within_split_does_not_hide_pair_across_splits():
    pairs = list_pairs(make_embeddings(0, 1, 5, 60), np.eye(4, dtype="f4"), [0, 0, 1, 1])
    assert pairs == [(0, 1), (0, 2), (1, 2)]


def test_pair_count_is_linear_in_number_of_identical_frames():
    pairs = list_pairs(make_embeddings(*[0] * 300), np.eye(300, dtype="f4"), [0] * 300)
    assert len(pairs) == 299


def test_signature_identifies_resized_copy_among_related_photos():
    first, second = (generate(seed, (64, 96))[0] for seed in range(2))
    copy = cv2.resize(first, (48, 32), interpolation=cv2.INTER_AREA) // 2
    signatures = np.array([compute_signature(pixels) for pixels in (first, second, copy)])
    assert list_pairs(make_embeddings(0, 20, 40), signatures, [0] * 3) == [(0, 2)]
    assert list_pairs(make_embeddings(0, 20, 80), signatures, [0] * 3) == []


def test_first_batch_covers_clusters_before_outlier():
    degrees = np.array([0, 1, 2, 40, 41, 42, 43, 80, 81, 82, 150])
    indices = select_varied(make_embeddings(*degrees), np.ones(11), NO_EMBEDDINGS, 3)
    assert sorted(degrees[indices] // 40) == [0, 1, 2]


def test_select_varied_defers_copies_of_selected_and_labelled_photos():
    embeddings, uncertainties = make_embeddings(0, 1, 45, 90), np.array([0.9, 0.8, 0.3, 0.4])
    assert select_varied(embeddings, uncertainties, NO_EMBEDDINGS, 9) == [0, 3, 2, 1]
    assert select_varied(embeddings, uncertainties, make_embeddings(0), 2) == [3, 2]


def test_select_varied_ranks_by_uncertainty_without_embeddings():
    embeddings, uncertainties = np.zeros((3, 2), np.float32), np.array([0.2, 0.9, 0.5])
    assert select_varied(embeddings, uncertainties, NO_EMBEDDINGS, 2) == [1, 2]
    embeddings[0, 0] = 1
    assert select_varied(embeddings, uncertainties, NO_EMBEDDINGS, 3) == [1, 2, 0]

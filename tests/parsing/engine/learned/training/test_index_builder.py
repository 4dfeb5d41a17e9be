import numpy as np

from parsing.engine.learned.training.index_builder import MAX_INDEXED_IMAGES, select_indexed_images


def test_select_indexed_images_includes_rare_class_beyond_limit():
    object_counts = np.zeros((MAX_INDEXED_IMAGES + 500, 2), np.int32)
    object_counts[:, 0], object_counts[-3, 1] = 1, 2
    expected = [*range(MAX_INDEXED_IMAGES), len(object_counts) - 3]
    assert select_indexed_images(object_counts).tolist() == expected

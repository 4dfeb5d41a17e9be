import tracemalloc

import numpy as np
import pytest
from skimage.transform import resize

from parsing.engine.crf import upsample_argmax


@pytest.mark.parametrize("shape", [(9, 14), (18, 28), (50, 31), (4, 5), (1, 1)])
def test_upsample_argmax_matches_resize_then_argmax(shape):
    marginals = np.random.default_rng(0).random((6, 9, 14), np.float32)
    upsampled = resize(marginals, (6, *shape), order=1, mode="edge", anti_aliasing=False)
    labels = upsample_argmax(marginals, shape)
    assert labels.dtype == np.uint16
    np.testing.assert_array_equal(labels, upsampled.argmax(axis=0))


def test_upsample_argmax_selects_label_that_is_maximal_only_between_cells():
    marginals = np.array([[[0.6, 0]], [[0.4, 0.4]], [[0, 0.6]]], np.float32)
    assert upsample_argmax(marginals, (1, 5), [7, 300, 9]).tolist() == [[7, 7, 300, 9, 9]]


def test_upsample_argmax_allocates_only_the_output():
    marginals = np.random.default_rng(0).random((3, 8, 8), np.float32)
    upsample_argmax(marginals, (1, 1))
    tracemalloc.start()
    labels = upsample_argmax(marginals, (2000, 3000))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 1.05 * labels.nbytes

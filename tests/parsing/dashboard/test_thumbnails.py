import tracemalloc

import numpy as np
import pytest

from parsing.dashboard.thumbnails import decode_resized_label_map
from parsing.rendering import encode_label_map


@pytest.mark.parametrize("class_id", [7, 300])
def test_label_map_is_resized_without_a_full_size_array(class_id):
    labels = np.zeros((1000, 2000), np.uint16)
    labels[:, 1500:] = class_id
    png = encode_label_map(labels)
    tracemalloc.start()
    resized = decode_resized_label_map(png, long_side=4)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert resized.tolist() == [[0, 0, 0, class_id]] * 2
    assert peak_bytes < labels.size / 4

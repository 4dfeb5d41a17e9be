from itertools import chain

import pytest

from parsing.jobs.batching import MAX_BATCH_SIZE, split_into_batches


@pytest.mark.parametrize("item_count", [2, 70, 5000])
def test_batches_cover_items_and_shrink_to_single_items(item_count):
    batches = split_into_batches(range(item_count))
    sizes = [len(batch) for batch in batches]
    assert list(chain(*batches)) == list(range(item_count))
    assert sizes == sorted(sizes, reverse=True)
    assert sizes[0] <= MAX_BATCH_SIZE and sizes[-2:] == [1, 1]

"""Split the photos of a job into batches for the workers."""

from collections.abc import Sequence

SECONDS_PER_PHOTO = 0.5
MAX_BATCH_SIZE = 24
# A batch's size is the number of remaining items divided by this.
REMAINDER_DIVISOR = 8


def split_into_batches[Item](items: Sequence[Item]) -> list[Sequence[Item]]:
    """Return batches of decreasing size (guided self-scheduling).

    Large batches amortize the cost of a lease, and the last ones have one item each, so that all
    workers finish at the same time.
    """
    batches, start = [], 0
    while remaining_count := len(items) - start:
        batch_size = min(max(1, remaining_count // REMAINDER_DIVISOR), MAX_BATCH_SIZE)
        batches.append(items[start : start + batch_size])
        start += batch_size
    return batches

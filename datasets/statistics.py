"""The counts and coverage that are stored on a dataset and its classes."""

from collections import Counter

from datasets.models import GROUND_TRUTH_SPLITS, Dataset, ObjectClass
from datasets.scene import BACKGROUND, BACKGROUND_COVERAGE_THRESHOLD


def update_statistics(dataset: Dataset) -> None:
    """Save the per-class counts, and set the coverage and background fields of `dataset`."""
    classes = list(dataset.classes.all())
    names_by_alias = {alias: row.name for row in classes for alias in row.aliases}
    object_counts: Counter[str] = Counter()
    image_counts: Counter[str] = Counter()
    total_covered_area = total_area = 0
    for label_counts, covered_area, width, height in (
        dataset.images.filter(split__in=GROUND_TRUTH_SPLITS)
        .order_by()
        .values_list("annotation__label_counts", "annotation__covered", "width", "height")
        .iterator()
    ):
        for label, count in label_counts.items():
            object_counts[names_by_alias.get(label, label)] += count
        image_counts.update({names_by_alias.get(label, label) for label in label_counts})
        total_covered_area += covered_area
        total_area += width * height

    stale_rows = [
        row
        for row in classes
        if (row.object_count, row.image_count) != (object_counts[row.name], image_counts[row.name])
    ]
    for row in stale_rows:
        row.object_count, row.image_count = object_counts[row.name], image_counts[row.name]
    ObjectClass.objects.bulk_update(stale_rows, ["object_count", "image_count"], batch_size=500)
    dataset.background_drawn = object_counts[BACKGROUND] > 0
    dataset.coverage = total_covered_area / total_area if total_area else 0
    if not dataset.background_decided:
        dataset.background = dataset.coverage < BACKGROUND_COVERAGE_THRESHOLD
        dataset.background_decided = total_covered_area > 0

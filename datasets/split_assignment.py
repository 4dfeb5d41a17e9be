"""Automatic split assignment for annotated images whose split no user has set.

The split stated in the source files is used if it yields both training and held-out images.
Otherwise test images are selected by content hash, and the selection is adjusted so that both
partitions cover every class that they can. Later imports keep these assignments.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from datasets.duplicates import group_duplicates
from datasets.models import GROUND_TRUTH_SPLITS, Image, Split

TEST_FRACTION = 0.2
# Images are moved to the test split to cover classes only up to this fraction.
MAX_TEST_FRACTION = 0.4
# Below this many test images, a selection by hash can fall far short of `TEST_FRACTION`.
SMALL_TEST_COUNT = 30

ClassesByAnnotation = Mapping[str, frozenset[str]]


def assign_splits(
    pending_images: Sequence[Image],
    other_images: Sequence[Image],
    classes_by_annotation: ClassesByAnnotation | None = None,
    has_exact_splits: bool = False,
) -> list[Image]:
    """Set `split` on `pending_images`, given the `other_images` of their dataset.

    If `has_exact_splits`, stated splits are used even if they leave a partition empty. Return
    those of `other_images` that were reassigned to their stated split. No row is saved.
    """
    for image in pending_images:
        if image.stated_split == Split.UNUSED:
            image.split = Split.UNUSED
    pending_images = [image for image in pending_images if image.stated_split != Split.UNUSED]
    assigned_images = [image for image in other_images if image.split in GROUND_TRUTH_SPLITS]
    # Contains "" if any image has no stated split.
    stated_partitions = {
        _get_partition(image.stated_split) for image in (*pending_images, *assigned_images)
    }
    reassigned_images = []
    if {Split.TRAIN, Split.TEST} <= stated_partitions:
        # The stated splits may have been imported separately, the first being divided by hash.
        reassigned_images = [
            image
            for image in assigned_images
            if image.stated_split not in ("", image.split) and not image.split_chosen
        ]
        for image in reassigned_images:
            image.split = image.stated_split

    use_stated = has_exact_splits or len(stated_partitions) > 1
    for image in pending_images:
        image.split = image.stated_split if use_stated else ""
    if not all(image.split for image in pending_images):
        has_stated_test = use_stated and Split.TEST in stated_partitions
        all_images = [*assigned_images, *pending_images]
        groups = _assign_by_hash(all_images, 0 if has_stated_test else TEST_FRACTION)
        partitions = _Partitions(all_images, groups, classes_by_annotation or {})
        if not has_stated_test:
            partitions.cover_classes()
        partitions.fill_empty_partition()
    return reassigned_images


def _get_partition(split: str) -> str:
    """Return `split`, with validation and test images combined into one held-out partition."""
    return Split.TEST if split == Split.VAL else split


@dataclass(frozen=True, eq=False)
class _Group:
    """Duplicates that share a split. `rank` is uniform in [0, 1) and depends only on content."""

    images: list[Image]
    rank: float

    @property
    def split(self) -> str:
        return self.images[0].split


def _assign_by_hash(images: Sequence[Image], test_fraction: float) -> list[_Group]:
    """Assign the images whose `split` is "". Return the groups that may be moved, by rank."""
    groups = []
    for duplicates in group_duplicates(images):
        splits_by_hash = {image.sha256: image.split for image in duplicates if image.split}
        # The representative is chosen by other digits than the rank, which so remains uniform.
        representative = min(duplicates, key=lambda image: image.sha256[32:])
        rank = int(representative.sha256[:8], 16) / 16**8
        hashed_split = Split.TEST if rank < test_fraction else Split.TRAIN
        group_split = next(iter(splits_by_hash.values()), hashed_split)
        for image in duplicates:
            image.split = image.split or splits_by_hash.get(image.sha256, group_split)
        if not splits_by_hash:
            groups.append(_Group(duplicates, rank))
    return sorted(groups, key=lambda group: group.rank)


class _Partitions:
    """The image counts of the training and held-out partitions, as `groups` move between them."""

    def __init__(
        self,
        images: Sequence[Image],
        groups: Sequence[_Group],
        classes_by_annotation: ClassesByAnnotation,
    ) -> None:
        self._groups, self._classes_by_annotation = groups, classes_by_annotation
        self._sizes = Counter(_get_partition(image.split) for image in images)
        self._class_counts = {
            partition: self._count_classes(
                image for image in images if _get_partition(image.split) == partition
            )
            for partition in map(str, (Split.TRAIN, Split.TEST))
        }
        self._group_classes = {group: self._count_classes(group.images) for group in groups}

    def cover_classes(self) -> None:
        """Put every class in training, then in testing if possible, and correct the test size."""
        image_count = self._sizes.total()
        target_size = max(
            self._sizes[Split.TEST], min(round(TEST_FRACTION * image_count), SMALL_TEST_COUNT)
        )
        groups_by_class = defaultdict(list)
        for group in self._groups:
            for name in self._group_classes[group]:
                groups_by_class[name].append(group)
        names = sorted(groups_by_class, key=lambda name: (len(groups_by_class[name]), name))

        for name in names:
            if not self._class_counts[Split.TRAIN][name]:
                self._move_group(groups_by_class[name][-1], Split.TRAIN)
        for name in names:
            if not self._class_counts[Split.TEST][name]:
                free_size = MAX_TEST_FRACTION * image_count - self._sizes[Split.TEST]
                candidates = [
                    group
                    for group in groups_by_class[name]
                    if len(group.images) <= free_size and self._is_redundant(group)
                ]
                if candidates:
                    self._move_group(max(candidates, key=self._count_untested_classes), Split.TEST)

        for group in self._groups:
            fits = self._sizes[Split.TEST] + len(group.images) <= target_size
            if fits and group.split == Split.TRAIN and self._is_redundant(group):
                self._move_group(group, Split.TEST)
        for group in reversed(self._groups):
            is_surplus = self._sizes[Split.TEST] - len(group.images) >= target_size
            if is_surplus and group.split == Split.TEST and self._is_redundant(group):
                self._move_group(group, Split.TRAIN)

    def fill_empty_partition(self) -> None:
        """If all images are in one partition, move one group to the other."""
        if not self._groups:
            return
        if not self._sizes[Split.TRAIN]:
            self._move_group(self._groups[-1], Split.TRAIN)
        elif not self._sizes[Split.TEST]:
            group = next(filter(self._is_redundant, self._groups), self._groups[0])
            if len(group.images) < self._sizes[Split.TRAIN]:
                self._move_group(group, Split.TEST)

    def _count_classes(self, images: Iterable[Image]) -> Counter[str]:
        return Counter(
            name
            for image in images
            for name in self._classes_by_annotation.get(image.annotation_id or "", ())
        )

    def _count_untested_classes(self, group: _Group) -> int:
        return sum(not self._class_counts[Split.TEST][name] for name in self._group_classes[group])

    def _is_redundant(self, group: _Group) -> bool:
        """Return whether the group's partition has all of its classes in other images too."""
        class_counts = self._class_counts[group.split]
        return all(class_counts[name] > count for name, count in self._group_classes[group].items())

    def _move_group(self, group: _Group, split: Split) -> None:
        self._sizes[group.split] -= len(group.images)
        self._sizes[split] += len(group.images)
        self._class_counts[group.split].subtract(self._group_classes[group])
        self._class_counts[split].update(self._group_classes[group])
        for image in group.images:
            image.split = split

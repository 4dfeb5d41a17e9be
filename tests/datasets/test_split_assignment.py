import hashlib
import random
from collections import Counter
from itertools import batched

import pytest

from datasets.models import Image
from datasets.split_assignment import assign_splits


def make_images(seeds, stated_split=""):
    return [
        Image(sha256=hashlib.sha256(str(seed).encode()).hexdigest(), stated_split=stated_split)
        for seed in seeds
    ]


def assign_and_count(pending_images, other_images=()):
    assign_splits(pending_images, other_images)
    return Counter(image.split for image in pending_images)


def test_assign_splits_holds_out_a_fifth_independently_of_other_images():
    subset, superset = make_images(range(1000)), make_images(range(3000))
    assert assign_and_count(subset)["test"] == pytest.approx(200, abs=40)
    assign_and_count(superset[::-1])
    assert [image.split for image in subset] == [image.split for image in superset[:1000]]


def test_assign_splits_gives_two_distinct_photos_one_split_each():
    for seed in range(100):
        assert assign_and_count(make_images([seed, -1 - seed])) == {"train": 1, "test": 1}
        assert assign_and_count(make_images([seed, seed])) == {"train": 2}


def test_assign_splits_gives_duplicate_the_split_of_its_original():
    (original,), duplicates = make_images([1]), make_images([1])
    for original.split in ("train", "val", "test"):
        assert assign_and_count(duplicates, [original]) == {original.split: 1}


@pytest.mark.parametrize("held_out_split", ["test", "val"])
def test_assign_splits_adds_no_test_images_if_some_are_stated(held_out_split):
    assert assign_and_count(make_images(range(50)) + make_images([-1], held_out_split)) == {
        "train": 50,
        held_out_split: 1,
    }


def test_assign_splits_holds_out_unstated_images_before_stated_train_images():
    train_images = make_images(range(50), "train")
    assert assign_and_count(train_images + make_images([-1])) == {"train": 50, "test": 1}


@pytest.mark.parametrize(("first_split", "second_split"), [("train", "test"), ("val", "train")])
def test_assign_splits_restores_stated_split_once_both_partitions_exist(first_split, second_split):
    existing_images = make_images(range(50), first_split)
    assert assign_and_count(existing_images).keys() == {"train", "test"}
    existing_images[0].split, existing_images[0].split_chosen = second_split, True

    assert assign_and_count(make_images([-1], second_split), existing_images) == {second_split: 1}
    assert Counter(image.split for image in existing_images) == {first_split: 49, second_split: 1}


def test_assign_splits_covers_each_class_that_is_in_two_images():
    class_names = ["ab", "ab", "c", "c", "d", "d", "e", *["f"] * 23]
    classes_by_annotation = {names: frozenset(names) for names in class_names}
    for seed in range(50):
        images = make_images(range(100 * seed, 100 * seed + 30))
        for image, names in zip(images, class_names, strict=True):
            image.annotation_id = names
        assign_splits(images, [], classes_by_annotation)
        train, test = (
            [image.annotation_id for image in images if image.split == split]
            for split in ("train", "test")
        )
        assert (set("".join(train)), set("".join(test))) == (set("abcdef"), set("abcdf"))
        assert 6 <= len(test) <= 12


def test_assign_splits_holds_out_augmented_copies_and_near_duplicates_together():
    rng = random.Random(0)
    images = make_images(range(120))
    for index in range(0, 120, 3):
        original, augmented, similar = images[index : index + 3]
        original.name = f"train/{index}_jpg.rf.{original.sha256[:32]}.jpg"
        augmented.name = f"train/{index}_jpg.rf.{augmented.sha256[:32]}.jpg"
        original.perceptual_hash = rng.getrandbits(63)
        flipped_bits = sum(1 << bit for bit in rng.sample(range(63), 6))
        similar.perceptual_hash = original.perceptual_hash ^ flipped_bits
    assert assign_and_count(images)["test"] >= 24
    assert all(
        len({image.split for image in group}) == 1 for group in batched(images, 3, strict=True)
    )


def test_assign_splits_divides_frames_that_are_all_similar():
    images = make_images(range(30))
    for image in images:
        image.perceptual_hash = 1
    assert assign_and_count(images)["test"] >= 6

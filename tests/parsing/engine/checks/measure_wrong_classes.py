"""The precision of the wrong-class check on street scenes with corrupted classes.

It runs only when named. The first run encodes 200 photos into pytest's cache directory.
"""

from dataclasses import replace

import numpy as np
import pytest

from ftsite.jobs.stage import run_sequentially
from parsing.engine.checks.checker import LabelChecker
from parsing.engine.checks.findings import FindingKind
from parsing.engine.folder import read_collections
from parsing.engine.store import FolderStore

# Indices into a seeded permutation of the training images. The first 200 were used for tuning.
REPORTED_IMAGES = slice(200, 400)
MIN_AREA = 256
CORRUPTED_FRACTION = 0.05


@pytest.fixture(scope="module")
def collection(test_data_directory):
    with pytest.warns(UserWarning, match="no area"):
        training_set = read_collections(test_data_directory / "streets.zip", "file")["train"]
    indices = np.random.default_rng(0).permutation(len(training_set.examples))[REPORTED_IMAGES]
    return replace(training_set, examples=[training_set.examples[index] for index in indices])


@pytest.mark.parametrize("distribution", ["uniform", "frequency"])
def test_top_findings_are_the_corrupted_objects(collection, distribution, cache):
    """`distribution` is that of the new class: equal for all classes, or their object frequency."""
    rng, scenes = np.random.default_rng(1), [example.scene() for example in collection.examples]
    objects = [list(scene.objects) for scene in scenes]
    eligible = [
        (image_index, object_index)
        for image_index, scene in enumerate(scenes)
        for object_index, mask in enumerate(scene.compute_masks())
        if mask.area >= MIN_AREA and not scene.objects[object_index].ignore
    ]
    labels = np.array([objects[image_index][index].label for image_index, index in eligible])
    label_pool = np.unique(labels) if distribution == "uniform" else labels
    rows = rng.choice(len(eligible), round(CORRUPTED_FRACTION * len(eligible)), replace=False)
    for row in rows:
        image_index, index = eligible[row]
        new_label = str(rng.choice(label_pool[label_pool != labels[row]]))
        objects[image_index][index] = replace(objects[image_index][index], label=new_label)
    examples = [
        replace(
            example,
            annotation_hash=f"{example.annotation_hash} {distribution}",
            scene=lambda scene=replace(scene, objects=scene_objects): scene,  # noqa: B008
        )
        for example, scene, scene_objects in zip(collection.examples, scenes, objects, strict=True)
    ]
    checker = LabelChecker(
        replace(collection, examples=examples), FolderStore(cache.mkdir("checks"))
    )
    run_sequentially(checker.stages)
    ranked = sorted(
        (-suspect.score, (image_index, *suspect.object_indices))
        for image_index, suspects in enumerate(checker.collect_suspects())
        for suspect in suspects
        if suspect.kind == FindingKind.WRONG_CLASS
    )
    hit_count = len({key for _, key in ranked[: len(rows)]} & {eligible[row] for row in rows})
    print(f"{distribution}: {hit_count} of the top {len(rows)}; {len(ranked)} findings")
    assert hit_count >= 0.8 * len(rows)

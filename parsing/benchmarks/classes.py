"""Few-shot class addition: the new class's accuracy, and the effect on the other classes.

A base model is trained with all selected classes held out: their objects become ignore regions,
and their support sets are excluded. Each class is then added to the base model by an update.
"""

from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from datasets.scene import Scene, SceneClass
from ftsite.errors import UserError
from parsing.benchmarks import Metrics
from parsing.benchmarks.context import BenchmarkContext
from parsing.benchmarks.experiments import evaluate_parser, open_temporary_store
from parsing.benchmarks.timing import time_call
from parsing.engine.metrics import Tally
from parsing.engine.metrics.measures import compute_mean, compute_percentage
from parsing.engine.pipeline import Parser
from parsing.engine.store import make_stable_key
from parsing.engine.structures.collection import Collection, Example
from parsing.engine.training import train
from parsing.jobs.training import load_collection

SUPPORT_SET_SIZE = 5
DEFAULT_CLASS_COUNT = 3


def run_benchmark(context: BenchmarkContext) -> Metrics:
    collection, config = load_collection(context.model.snapshot_id), context.model.config
    support_sets = _sample_support_sets(context, collection)
    support_hashes = {
        example.photo_hash for examples in support_sets.values() for example in examples
    }
    base_classes = [
        scene_class for scene_class in collection.classes if scene_class not in support_sets
    ]
    base_examples = _restrict_examples(
        base_classes,
        (example for example in collection.examples if example.photo_hash not in support_hashes),
    )
    rows = []
    with open_temporary_store(cold=False) as store:
        base_model = train(Collection(tuple(base_classes), base_examples), config, store)
        base_tally = evaluate_parser(context, Parser(base_model).parse, collection.classes)
        for new_class, support_set in support_sets.items():
            classes = (*base_classes, new_class)
            extended = Collection(
                classes, [*base_examples, *_restrict_examples(classes, support_set)]
            )
            model, update_seconds = time_call(partial(train, extended, config, store, base_model))
            tally = evaluate_parser(context, Parser(model).parse, collection.classes)
            measures, rates = (
                tally.by_class().get(new_class.id),
                _compute_rates(tally, base_classes),
            )
            object_count = sum(
                _get_labels(example).count(new_class.name) for example in support_set
            )
            rows.append(
                {
                    "class": new_class.name,
                    "objects_shown": object_count,
                    "rate": measures and measures.rate,
                    "iou": measures and measures.iou,
                    "object_recall": measures and measures.object_recall,
                    **{f"others_{name}": rate for name, rate in rates.items()},
                    "update_seconds": update_seconds,
                }
            )
    base_rates = _compute_rates(base_tally, base_classes)
    return {f"others_{name}_before": rate for name, rate in base_rates.items()} | {"added": rows}


def _sample_support_sets(
    context: BenchmarkContext, collection: Collection
) -> dict[SceneClass, list[Example]]:
    """Return `SUPPORT_SET_SIZE` random training examples of each held-out class.

    The default classes are those at evenly spaced quantiles of image frequency.
    """
    examples_by_name = defaultdict(list)
    for example in collection.examples:
        for name in set(_get_labels(example)):
            examples_by_name[name].append(example)
    test_names = {name for example in context.evaluation_examples for name in _get_labels(example)}
    classes_by_frequency = sorted(
        collection.classes, key=lambda scene_class: len(examples_by_name[scene_class.name])
    )
    eligible_classes = {
        scene_class.name: scene_class
        for scene_class in classes_by_frequency
        if scene_class.id
        and scene_class.name in test_names
        and len(examples_by_name[scene_class.name]) >= SUPPORT_SET_SIZE
    }
    quantile_indices = (
        np.arange(1, DEFAULT_CLASS_COUNT + 1) * len(eligible_classes) // (DEFAULT_CLASS_COUNT + 1)
    )
    names = context.held_out_class_names or [
        name for index, name in enumerate(eligible_classes) if index in quantile_indices
    ]
    if not names or not eligible_classes.keys() >= set(names):
        raise UserError(
            f"A held-out class must occur in {SUPPORT_SET_SIZE} training images and one test image."
            f" Eligible classes: {', '.join(eligible_classes) or 'none'}."
        )
    rng = np.random.default_rng(context.model.config.seed)
    support_sets = {}
    for name in names:
        examples = examples_by_name[name]
        indices = rng.permutation(len(examples))[:SUPPORT_SET_SIZE]
        support_sets[eligible_classes[name]] = [examples[index] for index in indices]
    return support_sets


def _get_labels(example: Example) -> list[str]:
    objects = example.scene().objects
    return [scene_object.label for scene_object in objects if not scene_object.ignore]


def _restrict_examples(classes: Iterable[SceneClass], examples: Iterable[Example]) -> list[Example]:
    """Return `examples` with every object outside `classes` marked as an ignore region."""
    names = sorted(scene_class.name for scene_class in classes)
    return [
        replace(
            example,
            annotation_hash=make_stable_key(example.annotation_hash, names),
            scene=partial(_load_restricted_scene, set(names), example),
        )
        for example in examples
    ]


def _load_restricted_scene(class_names: Container[str], example: Example) -> Scene:
    scene = example.scene()
    objects = [
        scene_object if scene_object.label in class_names else replace(scene_object, ignore=True)
        for scene_object in scene.objects
    ]
    return replace(scene, objects=objects)


def _compute_rates(tally: Tally, classes: Iterable[SceneClass]) -> Metrics:
    """Return the per-pixel and per-class rates over the ground-truth pixels of `classes`."""
    by_class = tally.by_class()
    class_ids = [scene_class.id for scene_class in classes if scene_class.id in by_class]
    correct_count = sum(tally.confusion[class_id, class_id] for class_id in class_ids)
    pixel_count = sum(by_class[class_id].pixels for class_id in class_ids)
    return {
        "per_pixel": compute_percentage(correct_count, pixel_count),
        "per_class": compute_mean(by_class[class_id].rate for class_id in class_ids),
    }

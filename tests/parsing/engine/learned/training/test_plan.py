"""Small runs of the default preset, with the real encoder, on generated scenes."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from datasets.generated.classes import CLASSES
from datasets.generated.street import generate
from datasets.photo import Photo
from datasets.scene import BACKGROUND, Kind, SceneClass
from ftsite.errors import UserError
from ftsite.jobs.stage import BatchContext, run_sequentially
from parsing.engine.config import PRESETS
from parsing.engine.learned.training import base_trainer, initial_trainer
from parsing.engine.learned.training.calibration import parse_view
from parsing.engine.learned.training.feature_cache import FeatureCache
from parsing.engine.learned.training.instance_heads import train_candidate_head
from parsing.engine.learned.training.targets import NO_FOLD
from parsing.engine.metrics import Tally, tally
from parsing.engine.model import Model
from parsing.engine.pipeline import Parser
from parsing.engine.store import FolderStore
from parsing.engine.structures.collection import Collection, Example
from parsing.engine.training import TrainingRun, train
from parsing.engine.truth import draw_truth

IMAGE_SHAPE = (96, 144)
CONFIG = PRESETS["default"].changed({"learned.patches": 96, "learned.views": 1})
FAST_CONFIG = CONFIG.changed({"learned.effort": 0.05})
CLASSES_WITHOUT_CAR = tuple(scene_class for scene_class in CLASSES if scene_class.name != "car")


def make_example(seed, label_filter=lambda name: True, shape=IMAGE_SHAPE):
    pixels, scene = generate(seed, shape)
    scene = replace(
        scene,
        objects=[
            scene_object for scene_object in scene.objects if label_filter(scene_object.label)
        ],
    )
    annotation_hash = f"{seed} {[scene_object.label for scene_object in scene.objects]}"
    return Example(
        f"{seed} {shape}", annotation_hash, shape, lambda: Photo(pixels, shape), lambda: scene
    )


def evaluate_model(model, label_filter=lambda name: True):
    parser, total = Parser(model), Tally()
    for seed in range(100, 106):
        example = make_example(seed, label_filter)
        inference, ground_truth = (
            parser.read(example.photo()),
            draw_truth(example.scene(), model.classes),
        )
        total += tally(
            inference.parse(), ground_truth, model.classes, inference.order_of(ground_truth)
        )
    return total


def get_class_iou(total, name):
    return total.by_class()[
        next(scene_class.id for scene_class in CLASSES if scene_class.name == name)
    ].iou


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return FolderStore(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def examples():
    return [make_example(seed) for seed in range(24)]


@pytest.fixture(scope="module")
def model(store, examples):
    return train(Collection(CLASSES, examples), CONFIG.changed({"learned.effort": 0.4}), store)


def test_train_reaches_accuracy_lower_bounds(model):
    """The bounds allow for float32 and bfloat16, which differ by several points on six images."""
    measures = evaluate_model(Model.from_bytes(model.to_bytes())).measures()
    lower_bounds = {
        "per_pixel": 88,
        "miou": 46,
        "object_precision": 60,
        "object_recall": 38,
        "pixel_recall": 85,
        "true_mask_order_accuracy": 92,
    }
    assert {
        name: measures[name] for name in lower_bounds if measures[name] < lower_bounds[name]
    } == {}


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (700, 2)])
def test_parse_accepts_extreme_photo_shapes(model, shape):
    pixels = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    assert Parser(model).parse(Photo(pixels, shape)).shape == shape


def test_train_resumed_after_interruption_gives_identical_model(store, examples, tmp_path):
    collection, resumed_store = Collection(CLASSES, examples[:3]), FolderStore(tmp_path)
    run_sequentially(TrainingRun(collection, FAST_CONFIG, resumed_store).stages[:5])
    assert (
        train(collection, FAST_CONFIG, resumed_store).to_bytes()
        == train(collection, FAST_CONFIG, store).to_bytes()
    )


def test_update_learns_new_class_and_encodes_only_new_images(store):
    # The old photos also contain cars, labelled as the road that they occlude.
    old_examples = [make_example(seed, lambda name: name != "car") for seed in range(24)]
    config = CONFIG.changed({"learned.effort": 0.4})
    previous_model = train(Collection(CLASSES_WITHOUT_CAR, old_examples), config, store)
    cached_view_count = len(list((store.directory / "features").iterdir()))

    new_examples = [make_example(seed) for seed in range(50, 55)]
    updated_model = train(
        Collection(CLASSES, [*new_examples, *old_examples[1:]]),
        config,
        store,
        previous=previous_model,
    )
    assert len(list((store.directory / "features").iterdir())) == cached_view_count + 2 * len(
        new_examples
    )
    updated_tally = evaluate_model(updated_model)
    assert get_class_iou(updated_tally, "car") > 14
    assert (
        get_class_iou(updated_tally, "sky")
        > get_class_iou(evaluate_model(previous_model), "sky") - 3
    )
    all_examples = [*new_examples, *old_examples[1:]]
    exemplars = updated_model.exemplars
    rows = zip(exemplars.image_index, exemplars.object_index, exemplars.label, strict=True)
    for image_index, object_index, label in rows:
        assert all_examples[image_index].scene().objects[object_index].label == CLASSES[label].name


def test_update_divides_new_images_among_encoding_batches(model, store, examples, monkeypatch):
    monkeypatch.setattr(base_trainer, "PATCHES_PER_BATCH", 700)
    encoded_indices = []
    monkeypatch.setattr(
        FeatureCache, "encode_view", lambda _, view: encoded_indices.append(view.image_index)
    )
    collection = Collection(CLASSES, [*examples, *map(make_example, range(50, 56))])
    stages = TrainingRun(collection, model.config, store, model).stages
    [stage] = [stage for stage in stages if stage.name == "Encoding"]
    stage.run(BatchContext(batch_index=0, thread_count=torch.get_num_threads()))
    assert stage.batch_count == 2
    assert sum(index >= len(examples) for index in encoded_indices) == 3


def test_calibration_parses_each_fold_with_quality_head_trained_without_it(
    examples, tmp_path, monkeypatch
):
    events = []

    def record_training(head_format, samples, *arguments):
        events.append(set(samples.folds.tolist()))
        return train_candidate_head(head_format, samples, *arguments)

    def record_parse(view, *arguments):
        events.append(view.image_index)
        return parse_view(view, *arguments)

    monkeypatch.setattr(initial_trainer, "train_candidate_head", record_training)
    monkeypatch.setattr(initial_trainer, "parse_view", record_parse)
    train(Collection(CLASSES, examples[:8]), FAST_CONFIG, FolderStore(tmp_path))
    first, second = np.random.default_rng(FAST_CONFIG.seed).permutation(8)[:2]
    assert events[0] == {NO_FOLD, 0, 1}
    assert events[2:] == [{NO_FOLD, 1}, first, {NO_FOLD, 0}, second]


def test_update_keeps_candidate_heads_of_its_own_previous_model(store, examples):
    collection = Collection(CLASSES, examples[:4])
    for crf_kind in "dense", "none":
        config = FAST_CONFIG.changed({"crf.kind": crf_kind})
        previous_model = train(collection, config, store)
        updated_model = train(collection, config, store, previous=previous_model)
        key = "quality.last.weight"
        np.testing.assert_array_equal(updated_model.weights[key], previous_model.weights[key])


def test_train_with_background_class_labels_unannotated_pixels_as_background(store):
    classes = (SceneClass(0, BACKGROUND, Kind.STUFF), *set(CLASSES) - set(CLASSES_WITHOUT_CAR))
    car_examples = [make_example(seed, "car".__eq__) for seed in range(12)]
    model = train(
        Collection(classes, car_examples), CONFIG.changed({"learned.effort": 0.15}), store
    )
    total = evaluate_model(model, "car".__eq__)
    assert get_class_iou(total, "car") > 45 and total.by_class()[0].iou > 95
    assert total.by_class()[0].instances == 0


@pytest.mark.parametrize("name", ["sky", "car", "nothing"])
def test_train_accepts_single_image_and_single_class(store, name):
    classes = (SceneClass(4, name, Kind.THING if name == "car" else Kind.STUFF),)
    model = train(Collection(classes, [make_example(0, name.__eq__)]), FAST_CONFIG, store)
    assert (Parser(model).parse(make_example(1).photo()).labels == 4).all()


def test_train_omits_unused_classes_of_long_list(store, examples):
    unused_classes = (
        SceneClass(100 + index, f"unused {index}", Kind.THING) for index in range(9000)
    )
    model = train(Collection((*CLASSES, *unused_classes), examples[:1]), FAST_CONFIG, store)
    expected = {scene_object.label for scene_object in examples[0].scene().objects}
    assert {scene_class.name for scene_class in model.classes} == expected


def test_train_accepts_photos_of_different_shapes(store):
    mixed_examples = [
        make_example(0),
        make_example(1, shape=(200, 64)),
        make_example(2, shape=(64, 400)),
    ]
    assert (
        evaluate_model(train(Collection(CLASSES, mixed_examples), FAST_CONFIG, store)).measures()[
            "per_pixel"
        ]
        > 40
    )


def test_train_with_missing_encoder_raises_error_naming_file(store, examples, tmp_path):
    with pytest.raises(UserError, match=r"has no file model\.safetensors"):
        train(
            Collection(CLASSES, examples[:1]),
            FAST_CONFIG.changed({"learned.encoder": str(tmp_path)}),
            store,
        )

"""End-to-end tests of the `paper` preset on generated scenes."""

from dataclasses import replace

import numpy as np
import pytest

from datasets.generated.classes import CLASSES
from datasets.generated.street import generate
from datasets.photo import Photo
from datasets.scene import Scene
from ftsite.errors import UserError
from parsing.engine.config import PRESETS
from parsing.engine.metrics import Tally, tally
from parsing.engine.model import Model
from parsing.engine.pipeline import Parser
from parsing.engine.store import deserialize_arrays, serialize_arrays
from parsing.engine.structures.collection import Collection, Example
from parsing.engine.training import train
from parsing.engine.truth import draw_truth

IMAGE_SHAPE = (64, 96)
FAST_OVERRIDES = {"points": 4000, "tuning_points": 500, "fourier_features": 200, "folds": 2}


class MemoryStore(dict):
    has = dict.__contains__

    def get(self, key):
        return deserialize_arrays(self[key])

    def put(self, key, arrays):
        assert key not in self, f"{key} was computed twice"
        self[key] = serialize_arrays(arrays)

    def list_new_outputs(self, previous_keys):
        """Return the output names of the keys that are not in `previous_keys`."""
        return {key.split("/")[0].removeprefix("classic-") for key in self.keys() - previous_keys}


def make_example(seed, is_empty=False):
    pixels, scene = generate(seed, IMAGE_SHAPE)
    scene = Scene(scene.width, scene.height) if is_empty else scene
    photo = Photo(pixels, IMAGE_SHAPE)
    return Example(str(seed), f"{seed} {is_empty}", IMAGE_SHAPE, lambda: photo, lambda: scene)


def train_model(examples, store, **overrides):
    changes = {f"classic.{key}": value for key, value in (FAST_OVERRIDES | overrides).items()}
    model = train(Collection(CLASSES, examples), PRESETS["paper"].changed(changes), store)
    return Model.from_bytes(model.to_bytes())


def evaluate_model(model, cache=None):
    parser = Parser(model, cache=cache)
    return Tally.total(
        tally(parser.parse(example.photo()), draw_truth(example.scene(), CLASSES), CLASSES)
        for example in map(make_example, range(100, 105))
    ).measures()


@pytest.fixture(scope="module")
def examples():
    return [*map(make_example, range(16)), make_example(16, is_empty=True)]


@pytest.fixture(scope="module")
def store():
    return MemoryStore()


@pytest.fixture(scope="module")
def model(examples, store):
    return train_model(examples, store)


def test_train_reaches_minimum_accuracy_with_one_exemplar_per_object(model, examples):
    metrics = evaluate_model(model)
    assert metrics["per_pixel"] > 75
    assert metrics["per_class"] > 35
    assert metrics["object_precision"] > 50
    object_count = sum(len(draw_truth(example.scene(), CLASSES).objects) for example in examples)
    assert len(model.exemplars.label) == object_count


def test_train_with_exemplar_svms_reuses_cached_lda_stages(model, examples, store):
    previous_keys = set(store)
    metrics = evaluate_model(train_model(examples, store, detectors="svm", mining_images=4))
    assert metrics["per_pixel"] > 75
    assert store.list_new_outputs(previous_keys) == {
        "negative-pool",
        "detector-weights",
        "detector-inputs",
        "cross-validation",
        "classifier",
    }


def test_parser_shares_cached_data_terms_between_variants(model, examples, store):
    cache = MemoryStore()
    assert evaluate_model(model, cache) == evaluate_model(model, cache) == evaluate_model(model)
    previous_keys = set(cache)
    evaluate_model(train_model(examples, store, terms="region_things", combination="linear"), cache)
    assert cache.list_new_outputs(previous_keys) == {"photo-combination"}


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (900, 41)])
def test_parse_accepts_extreme_image_shapes(model, shape):
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    assert Parser(model).parse(Photo(pixels, shape)).shape == shape


@pytest.mark.parametrize("prefix", ["regions", "detectors", "combination"])
def test_parser_rejects_unknown_weight_prefix(model, prefix):
    weights = {key.replace(f"{prefix}.", "renamed."): array for key, array in model.weights.items()}
    with pytest.raises(UserError, match=r"unknown prefixes \['renamed'\]"):
        Parser(replace(model, weights=weights))


def test_train_on_one_image_is_deterministic_and_fits_that_image():
    example = make_example(0)
    first, second = (
        train_model([example], MemoryStore(), points=300, lda_ridge=0.1) for _ in range(2)
    )
    assert first.to_bytes() == second.to_bytes()
    parse = Parser(first).parse(example.photo())
    assert tally(parse, draw_truth(example.scene(), CLASSES), CLASSES).measures()["per_pixel"] > 60


def test_train_after_annotation_change_reuses_cached_descriptors(model, examples, store):
    previous_keys = set(store)
    changed_examples = [make_example(0, is_empty=True), *examples[1:]]
    retrained = train_model(changed_examples, store, terms="region", combination="likelihood")
    expected_outputs = {"statistics", "labelled-superpixels", "superpixel-index"}
    assert store.list_new_outputs(previous_keys) == expected_outputs
    assert 0 in model.weights["regions.bank.image"]
    assert 0 not in retrained.weights["regions.bank.image"]


def test_train_rejects_collection_without_labels():
    with pytest.raises(UserError, match="No training image has a labelled region"):
        train_model([make_example(0, is_empty=True)], MemoryStore())

import cv2
import numpy as np

from datasets.masks.mask import Mask
from datasets.photo import Photo
from datasets.scene import Kind, Scene, SceneClass, SceneObject
from ftsite.jobs.stage import run_sequentially
from parsing.engine.box_masks import BoxMaskDeriver, has_box_annotations
from parsing.engine.config import PRESETS
from parsing.engine.model import Model
from parsing.engine.store import FolderStore
from parsing.engine.structures.collection import Collection, Example
from parsing.engine.training import train

SHAPE = (120, 200)
DISC = cv2.circle(np.zeros(SHAPE, np.uint8), (80, 60), 40, 1, -1) > 0
CLASSES = (SceneClass(0, "background", Kind.STUFF), SceneClass(1, "ball", Kind.THING))


def make_collection(is_box):
    pixels = np.where(DISC[..., None], np.uint8([200, 30, 30]), np.uint8(230))
    corners = np.array([[40.0, 20], [121, 20], [121, 101], [40, 101]])
    scene = Scene(200, 120, [SceneObject("ball", (corners,), is_box=is_box)])
    example = Example("photo", "boxes", SHAPE, lambda: Photo(pixels, SHAPE), lambda: scene)
    return Collection(CLASSES, [example])


def test_has_box_annotations_ignores_rectangular_polygons():
    assert has_box_annotations(make_collection(is_box=True))
    assert not has_box_annotations(make_collection(is_box=False))


def test_training_derives_mask_from_box_and_counts_it(tmp_path):
    collection, store = make_collection(is_box=True), FolderStore(tmp_path)
    config = PRESETS["default"].changed(
        {"learned.patches": 24, "learned.views": 1, "learned.effort": 0.01}
    )
    assert Model.from_bytes(train(collection, config, store).to_bytes()).derived_mask_count == 1

    deriver = BoxMaskDeriver(collection, store)
    run_sequentially([deriver.create_stage()])
    [mask] = deriver.create_collection().examples[0].scene().compute_masks()
    assert mask.compute_iou(Mask.from_array(DISC)) > 0.95
    assert collection.examples[0].scene().objects[0].is_box

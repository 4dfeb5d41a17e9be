import numpy as np

from datasets.masks import rle
from datasets.masks.mask import Mask
from datasets.models import AnnotatedObject
from datasets.scene import Scene, SceneObject
from datasets.storage.annotations import load_scenes, save_scenes, serialize_scene

TRIANGLE = np.array([[0.1, 0.2], [7 / 3, 0], [1, 5.5]])
SQUARE = np.array([[3.0, 3], [6, 3], [6, 6], [3, 6]])
ENCODED_MASK = rle.encode(Mask.from_array(np.eye(3, dtype=bool), 1, 2), (6, 9))
OBJECTS = [
    SceneObject("汽车", (TRIANGLE, SQUARE), score=0.25),
    SceneObject("crowd", rle=ENCODED_MASK, ignore=True),
]


def compute_digest(*args, **kwargs):
    return serialize_scene(Scene(*args, **kwargs), 0).annotation.digest


def test_save_scenes_round_trips_exactly_and_deduplicates(db):
    nonempty, empty = (
        serialize_scene(Scene(9, 6, objects, ordered=False), 0) for objects in (OBJECTS, [])
    )
    save_scenes([nonempty, empty, nonempty])
    save_scenes([serialize_scene(Scene(9, 6, OBJECTS, ordered=False), 0)])

    scenes = load_scenes([nonempty.annotation.digest, empty.annotation.digest])
    scene = scenes[nonempty.annotation.digest]
    car, crowd = scene.objects
    assert (scene.shape, scene.ordered) == ((6, 9), False)
    assert (car.label, car.score, car.rle, car.ignore) == ("汽车", 0.25, "", False)
    assert [polygon.tolist() for polygon in car.polygons] == [TRIANGLE.tolist(), SQUARE.tolist()]
    assert (crowd.polygons, crowd.rle, crowd.ignore) == ((), ENCODED_MASK, True)
    assert scenes[empty.annotation.digest].objects == []
    assert AnnotatedObject.objects.count() == 2


def test_serialize_scene_digest_depends_on_size_order_labels_and_geometry():
    car = SceneObject("car", (SQUARE,))
    digests = [
        compute_digest(9, 6, [car]),
        compute_digest(9, 7, [car]),
        compute_digest(9, 6, [car], ordered=False),
        compute_digest(9, 6, [SceneObject("bus", (SQUARE,))]),
        compute_digest(9, 6, [SceneObject("car", (SQUARE + 0.01,))]),
        compute_digest(9, 6, [SceneObject("car", (SQUARE,), ignore=True)]),
        compute_digest(9, 6, OBJECTS),
        compute_digest(9, 6, OBJECTS[::-1]),
    ]
    assert len(set(digests)) == len(digests)
    assert compute_digest(9, 6, [SceneObject(" CAR", (SQUARE,))]) == digests[0]

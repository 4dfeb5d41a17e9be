from dataclasses import replace

from datasets.class_mapping import ClassMapping
from datasets.scene import Kind, SceneClass
from parsing.class_resolution import compute_images_digest, rename_classes, resolve_classes


def make_classes(**class_ids):
    return tuple(SceneClass(class_id, name, Kind.THING) for name, class_id in class_ids.items())


STORED_CLASSES = make_classes(a=1, b=2, c=3, d=4, e=5)
ORIGINAL = ClassMapping(STORED_CLASSES, {name: name for name in "abcde"}, frozenset(), True, False)
# a and b have swapped names, c is background, d is ignored, e is merged into the new class f.
EDITED = ClassMapping(
    make_classes(b=1, a=2, d=4, f=6),
    {"a": "b", "b": "a", "c": "background", "d": "d", "e": "f", "f": "f"},
    frozenset("d"),
    True,
    False,
)


def test_resolve_classes_matches_by_id_then_by_alias():
    resolution = resolve_classes(STORED_CLASSES, EDITED)
    assert resolution.id_map == {1: 1, 2: 2, 3: 0, 4: 4, 5: 6}
    assert [item.name for item in resolution.classes] == ["background", "b", "a", "d", "f"]


def test_rename_classes_keeps_ids_of_merged_classes():
    assert [(item.id, item.name) for item in rename_classes(STORED_CLASSES, EDITED)] == [
        (1, "b"),
        (2, "a"),
        (3, "c (now background)"),
        (4, "d"),
        (5, "e (now f)"),
    ]


def test_images_digest_depends_on_ground_truth_but_not_on_names():
    def is_digest_equal(mapping, labels):
        images = [("photo", "annotation", labels)]
        return compute_images_digest(mapping, images) == compute_images_digest(ORIGINAL, images)

    assert is_digest_equal(EDITED, "ab")
    assert not any(is_digest_equal(EDITED, label) for label in "cde")
    assert not is_digest_equal(replace(ORIGINAL, background=False), "ab")

from datasets.scene import BACKGROUND, Kind, SceneClass
from parsing.engine.truth import IGNORED, NO_OBJECT, UNLABELLED, draw_truth
from tests.parsing.engine.rectangle_scenes import (
    CAR,
    CLASSES,
    HEDGE,
    WALL,
    YARD_SCENE,
    make_box_object,
    make_scene,
)


def test_draw_truth_paints_back_to_front_and_keeps_amodal_masks():
    ground_truth = draw_truth(YARD_SCENE, CLASSES)
    assert ground_truth.labels[12, [2, 7, 20, 28]].tolist() == [HEDGE, CAR, CAR, WALL]
    assert ground_truth.object_indices[12, [13, 14]].tolist() == [2, 3]
    assert [true_object.mask.area for true_object in ground_truth.objects] == [600, 96, 50, 60]


def test_draw_truth_marks_ignore_regions_and_unknown_classes_unlabelled():
    scene = make_scene(
        make_box_object("wall", 0, 0, 20, 20),
        make_box_object("car", 0, 0, 5, 5, ignore=True),
        make_box_object("cow", 0, 5, 5, 9),
    )
    ground_truth = draw_truth(scene, CLASSES)
    assert ground_truth.object_indices[2, [2, 7, 12, 25]].tolist() == [
        IGNORED,
        IGNORED,
        0,
        NO_OBJECT,
    ]
    assert ground_truth.labels[2, [2, 7, 12, 25]].tolist() == [
        UNLABELLED,
        UNLABELLED,
        WALL,
        UNLABELLED,
    ]


def test_draw_truth_labels_uncovered_pixels_as_background():
    classes = (SceneClass(0, BACKGROUND, Kind.STUFF), CLASSES[CAR])
    ground_truth = draw_truth(
        make_scene(make_box_object("car", 0, 0, 9, 9), make_box_object(BACKGROUND, 0, 0, 3, 3)),
        classes,
    )
    assert ground_truth.labels[[1, 5, 15], [1, 5, 15]].tolist() == [0, 1, 0]
    assert len(ground_truth.objects) == 1

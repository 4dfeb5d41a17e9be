"""Hand-computed metrics on a 20×40 image. A box is top, left, bottom, right."""

import json

import numpy as np
import pytest

from datasets.masks import rle
from datasets.masks.mask import Mask
from datasets.scene import Kind, Scene, SceneClass, SceneObject
from parsing.engine.metrics import MEASURES, SIZE_BANDS, Details, Tally, select_measures, tally
from parsing.engine.metrics.measures import THING_MEASURES
from parsing.engine.structures.result import Instance, ParseResult
from parsing.engine.truth import draw_truth

SHAPE = 20, 40
BACKGROUND = SceneClass(0, "background", Kind.STUFF)
ROAD = SceneClass(3, "road", Kind.STUFF)
CAR = SceneClass(5, "car", Kind.THING)
PERSON = SceneClass(300, "person", Kind.THING)
CLASSES = ROAD, CAR, PERSON
FULL_IMAGE = 0, 0, 20, 40
IGNORE = SceneClass(-1, "ignore", Kind.STUFF)


def make_box_mask(top, left, bottom, right):
    return Mask(top, left, np.ones((bottom - top, right - left), bool))


def evaluate_boxes(true_objects, predicted, classes=CLASSES, ordered=True, ground_truth_order=None):
    """Both lists hold (class, box), back to front; a prediction may add its score."""
    objects = [
        SceneObject(
            category.name, rle=rle.encode(make_box_mask(*box), SHAPE), ignore=category is IGNORE
        )
        for category, box in true_objects
    ]
    labels, instances = np.zeros(SHAPE, np.uint16), []
    for category, box, *confidence in predicted:
        mask = make_box_mask(*box)
        mask.paint(labels, category.id)
        counts = rle.encode(mask, SHAPE)
        instances.append(Instance(category, max(confidence, default=1), 0, mask.box.xywh, counts))
    ground_truth = draw_truth(Scene(SHAPE[1], SHAPE[0], objects, ordered), classes)
    return tally(ParseResult(classes, labels, instances), ground_truth, classes, ground_truth_order)


STREET = [(ROAD, FULL_IMAGE), (CAR, (0, 0, 16, 20)), (PERSON, (0, 15, 16, 25))]


@pytest.mark.parametrize("classes", [CLASSES, (BACKGROUND, *CLASSES)])
@pytest.mark.parametrize("objects", [STREET, STREET[1:]])
def test_measures_are_100_for_perfect_parse(objects, classes):
    measures = evaluate_boxes(
        objects, objects, classes, ground_truth_order=range(len(objects))
    ).measures()
    assert measures == dict.fromkeys(MEASURES, 100) | {"instances": len(objects)}


def test_measures_are_none_without_data():
    expected = dict.fromkeys(MEASURES) | {"instances": 0}
    assert Tally().measures() == evaluate_boxes([], []).measures() == expected
    assert list(Tally().measures()) == list(MEASURES)


def test_tally_excludes_unlabelled_pixels_and_includes_background():
    true_objects, predicted = [(CAR, (0, 0, 10, 20))], [(CAR, (0, 5, 10, 30))]
    names = "per_pixel", "per_class", "miou", "pixel_precision", "pixel_recall", "pq"
    measures = evaluate_boxes(true_objects, predicted).measures()
    assert [measures[name] for name in names] == [75, 75, 75, 100, 75, 75]
    measures = evaluate_boxes(true_objects, predicted, (BACKGROUND, *CLASSES)).measures()
    expected = 650 / 8, (75 + 500 / 6) / 2, (50 + 500 / 6.5) / 2, 650 / 8, 650 / 8, 500 / 6.5 / 2
    assert [measures[name] for name in names] == pytest.approx(expected)


def test_class_averages_exclude_class_without_true_pixels():
    result = evaluate_boxes([(ROAD, FULL_IMAGE)], [(ROAD, (0, 0, 20, 30)), (CAR, (0, 0, 20, 4))])
    measures, rows = result.measures(), result.by_class()
    assert measures["per_class"] == measures["miou"] == measures["pq"] == 65
    assert (measures["pixel_precision"], measures["pixel_recall"]) == (100 * 26 / 30, 65)
    assert list(rows) == [ROAD.id, CAR.id]
    assert rows[ROAD.id] == (65, 65, 100, 100, 100, 65, 65, 800, 1, 1, None, None)
    assert rows[CAR.id] == (None, None, 0, None, 0, None, None, 0, 0, 1, None, None)


@pytest.mark.parametrize(
    ("instance", "recall"),
    [((CAR, (0, 0, 10, 10)), 0), ((CAR, (0, 0, 10, 11)), 100), ((PERSON, (0, 0, 10, 20)), 0)],
)
def test_match_requires_same_class_and_iou_above_half(instance, recall):
    assert evaluate_boxes([(CAR, (0, 0, 10, 20))], [instance]).measures()["object_recall"] == recall


def test_match_prefers_higher_score_over_higher_iou():
    true_objects = [(IGNORE, (19, 39, 20, 40)), (CAR, (0, 0, 10, 20)), (PERSON, (12, 2, 16, 5))]
    result = evaluate_boxes(true_objects, [(CAR, (0, 0, 10, 20), 0.4), (CAR, (0, 0, 10, 12), 0.9)])
    assert result.details == Details(
        matches=[(2, 1, CAR.id, 0.6)],
        missed=[(2, PERSON.id, 12, (2, 12, 3, 4))],
        false=[(1, CAR.id, 0.4, 200, (0, 0, 20, 10))],
    )
    assert result.precision_recall() == [(0.9, 100, 50), (0.4, 50, 50)]


def test_instance_is_ignored_only_on_visible_part_of_ignore_region():
    true_objects = [(IGNORE, (0, 0, 20, 20)), (ROAD, (10, 0, 20, 40))]
    result = evaluate_boxes(
        true_objects, [(CAR, (4, 0, 15, 5)), (CAR, (5, 10, 15, 15)), (ROAD, (10, 0, 20, 40))]
    )
    assert (result.details.excused, [row.instance for row in result.details.false]) == ([1], [2])
    assert (result.measures()["object_precision"], result.measures()["instances"]) == (50, 3)


def test_by_kind_and_by_size_group_objects_by_amodal_area():
    result = evaluate_boxes(STREET, [(CAR, (0, 0, 16, 15)), (CAR, (0, 30, 4, 34))])
    assert result.by_kind() == {Kind.THING: (50, 50, 2, 2), Kind.STUFF: (None, 0, 1, 0)}
    sizes = result.by_size(Kind.THING)
    assert (sizes[0], sizes[256], sizes[1024]) == (
        (0, 0, 1, 1),
        (100, 100, 1, 1),
        (None, None, 0, 0),
    )
    assert result.by_size()[256].recall == 50
    assert result.measures()["large_thing_recall"] == 100


@pytest.mark.parametrize(("left", "expected"), [(15, 100 * 3 / 6), (19, None)])
def test_hidden_iou_excludes_true_visible_part(left, expected):
    """The car is 20 pixels wide. Its instance has 3 of the 5 occluded columns and 1 extra."""
    true_objects = [(CAR, (0, 1, 10, 21)), (PERSON, (0, left + 1, 20, 30))]
    assert (
        evaluate_boxes(true_objects, [(CAR, (0, 0, 10, 19))]).measures()["hidden_iou"] == expected
    )


def test_panoptic_quality_merges_stuff_and_separates_things():
    left, right = (0, 0, 10, 20), (0, 20, 10, 40)
    true_objects = [(ROAD, (10, 0, 20, 20)), (ROAD, (10, 20, 20, 40)), (CAR, left), (CAR, right)]
    rows = evaluate_boxes(true_objects, [(ROAD, (10, 0, 20, 40)), (CAR, (0, 0, 10, 25))]).by_class()
    assert (rows[ROAD.id].pq, rows[CAR.id].pq) == pytest.approx((100, 80 / 1.5))


def test_order_accuracy_covers_matched_objects_and_true_masks():
    road, car, person = STREET
    result = evaluate_boxes(STREET, [road, person, car], ground_truth_order=[1, 2, 0])
    orders = [value for name, value in result.measures().items() if "order" in name]
    assert orders == pytest.approx([200 / 3, 0, 100 / 3, 100])
    assert result.details.wrong_orders == [(1, 2, 3, 2, (15, 0, 5, 16))]
    assert evaluate_boxes(STREET, [road, person]).measures()["order_accuracy"] == 100


@pytest.mark.parametrize(("left", "ordered"), [(19, True), (10, False)])
def test_order_accuracy_skips_small_overlaps_and_inferred_order(left, ordered):
    cars = [(CAR, (0, 0, 10, 20)), (CAR, (0, left, 10, left + 20))]
    measures = evaluate_boxes(cars, cars, ordered=ordered, ground_truth_order=[0, 1]).measures()
    assert measures["order_accuracy"] is measures["true_mask_order_accuracy"] is None


def test_calibration_returns_mean_score_and_precision_per_bin():
    road, car, person = STREET
    result = evaluate_boxes(STREET, [(*road, 1), (*car, 0.84), (*car, 0.8), (*person, 0.3)])
    bands = [(0.3, 0.4, 0.3, 100, 1), (0.8, 0.9, 0.82, 50, 2), (0.9, 1, 1, 100, 1)]
    np.testing.assert_allclose(result.calibration(), bands)
    np.testing.assert_allclose(result.calibration(Kind.THING), bands[:2])


def test_tally_round_trips_through_json_and_supports_addition():
    road, car, person = STREET
    first = evaluate_boxes(
        STREET, [person, car, (CAR, (0, 30, 4, 34), np.float32(0.3))], ground_truth_order=[0, 1, 2]
    )
    second = evaluate_boxes([road], [road])
    assert Tally.from_json(json.loads(json.dumps(first.as_json()))) == first
    total = sum([first, second], Tally())
    assert total == second + first
    assert total.details == Details()
    assert (total.measures()["object_precision"], total.measures()["object_recall"]) == (75, 75)


def test_thing_measures_match_hand_computed_values():
    """The IoUs are 0.9 and 0.6, one car is missed, and the top-scoring instance is false."""
    cars = [(CAR, (0, 0, 10, 10)), (CAR, (0, 10, 10, 20)), (CAR, (0, 20, 10, 30))]
    predicted = [(CAR, (0, 0, 10, 9), 0.8), (CAR, (0, 10, 10, 16), 0.7), (CAR, (12, 0, 20, 9), 0.9)]
    result = evaluate_boxes([(ROAD, FULL_IMAGE), *cars], predicted)
    ap50, ap75 = 100 * 2 / 3 * 67 / 101, 100 / 2 * 34 / 101
    expected = {
        "mask_ap": (3 * ap50 + 6 * ap75) / 10,
        "mask_ap50": ap50,
        "mask_ap75": ap75,
        "f1": 200 / 3,
        "keep_rate": 100 / 3,
        "matched_iou": 75,
        "boundary_iou": 100 * (26 / 44 + 20 / 44) / 2,
    }
    assert {name: result.measures()[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert result.by_class()[CAR.id][-2:] == pytest.approx((expected["mask_ap"], 100 / 3))


def test_mask_ap_is_independent_of_order_of_equal_scores():
    car, false_car = (CAR, (0, 0, 10, 10)), (CAR, (0, 20, 10, 30))
    for predicted in [car, false_car], [false_car, car]:
        assert evaluate_boxes([car], predicted).measures()["mask_ap"] == 50


def test_by_relative_size_groups_objects_by_fraction_of_photo():
    boxes = (0, 0, 1, 7), (2, 0, 3, 8), (4, 0, 5, 40), (10, 0, 12, 40)
    cars = [(CAR, box) for box in boxes]
    sizes = evaluate_boxes(cars, cars[:2]).by_relative_size(Kind.THING)
    assert tuple(sizes) == SIZE_BANDS
    assert [(row.objects, row.recall) for row in sizes.values()] == [
        (0, None),
        (1, 100),
        (2, 50),
        (1, 0),
    ]


def test_curve_points_select_exactly_the_listed_false_positives():
    scores = 0.296, 0.29, 0.57, 0.5749, 0.575, 0.69996, 0.7, 0.704, 0.996
    car = CAR, (0, 0, 10, 10)
    result = evaluate_boxes([car], [car, *((PERSON, FULL_IMAGE, score) for score in scores)])
    points = result.precision_recall()
    assert [point.score for point in points] == [1, 0.99, 0.7, 0.57, 0.29]
    for point in points:
        listed_count = sum(row.score >= point.score for row in result.details.false)
        assert point.precision == 100 / (1 + listed_count)
    assert result.calibration()[0].mean_score == pytest.approx(0.293)


def test_format_1_tally_loads_with_null_thing_measures():
    current = evaluate_boxes(STREET, [(*row, 0.7) for row in STREET])
    keys = "confusion painted objects hidden hidden_fit segments segment_fit orders details"
    stored = Tally.from_json({"format": 1} | {key: current.as_json()[key] for key in keys.split()})
    assert stored.measures() == current.measures() | dict.fromkeys(THING_MEASURES)
    assert (stored + current).measures()["mask_ap"] is None
    assert stored.by_relative_size() == {}
    assert stored.precision_recall() == [(0.695, 100, 100)]


def test_select_measures_leads_with_mask_ap_only_for_things_on_background():
    cars = [(CAR, (0, 0, 10, 10))]
    things = select_measures(evaluate_boxes(cars, cars, (BACKGROUND, *CLASSES)))
    assert things.leading == tuple(THING_MEASURES)
    assert {"per_pixel", "pixel_recall", "order_accuracy", "hidden_iou"} <= set(things.omitted)
    scenes = select_measures(evaluate_boxes(STREET, STREET))
    assert scenes.leading[:2] == ("miou", "per_pixel")
    assert sorted(sum(things, ())) == sorted(sum(scenes, ())) == sorted(MEASURES)


def test_tally_is_unchanged_if_masks_are_not_retained(monkeypatch):
    expected = evaluate_boxes(STREET, STREET[::-1])
    monkeypatch.setattr("parsing.engine.truth.MAX_RETAINED_MASK_BYTES", 0)
    assert evaluate_boxes(STREET, STREET[::-1]) == expected


def test_tally_rejects_parse_of_different_shape():
    ground_truth = draw_truth(Scene(40, 20), CLASSES)
    with pytest.raises(ValueError, match="shape"):
        tally(ParseResult(CLASSES, np.zeros((40, 20), np.uint16), []), ground_truth, CLASSES)

"""Metrics on random scenes, compared with scikit-learn, pycocotools and a naive reference."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn import metrics

from datasets.masks import rle
from datasets.masks.mask import Mask
from datasets.scene import Kind, Scene, SceneClass, SceneObject
from parsing.engine.metrics import Tally, tally
from parsing.engine.structures.result import Instance, ParseResult
from parsing.engine.truth import IGNORED, UNLABELLED, draw_truth

SHAPE = 30, 50
CLASSES = tuple(SceneClass(n, f"class {n}", Kind.THING if n > 1 else Kind.STUFF) for n in (1, 2, 4))
CLASS_IDS = np.array([scene_class.id for scene_class in CLASSES])


def generate_case(seed, shift_scale=1.5, ignore_count=0):
    """Return a parse with 0 to 2 shifted copies of each of 12 triangles, and their annotation."""
    rng = np.random.default_rng(seed)
    objects, instances = [], []
    for category in rng.choice(CLASSES, 12):
        corners = rng.uniform(0, [35, 15]) + rng.uniform(0, 4, (3, 2))
        corners += [[0, 0], [16, 3], [4, 14]]
        objects.append(SceneObject(category.name, (corners,)))
        for shift in rng.normal(0, shift_scale, (rng.integers(3), 2)):
            mask = Scene(50, 30).compute_mask(SceneObject("", (corners + shift,)))
            counts = rle.encode(mask, SHAPE)
            instances.append(Instance(category, rng.random(), 0, mask.box.xywh, counts))
    for index in range(len(objects) - ignore_count, len(objects)):
        objects[index] = replace(objects[index], ignore=True)
    ground_truth = draw_truth(Scene(50, 30, objects), CLASSES)
    labels = np.where(
        rng.random(SHAPE) < 0.7, CLASS_IDS[ground_truth.labels], rng.choice(CLASS_IDS, SHAPE)
    )
    return ParseResult(CLASSES, labels.astype(np.uint16), instances), ground_truth


@pytest.fixture(scope="module")
def cases():
    return [generate_case(seed) for seed in range(6)]


@pytest.fixture(scope="module")
def total(cases):
    return Tally.total(tally(parse, ground_truth, CLASSES) for parse, ground_truth in cases)


def compute_instance_map(parse):
    index_map = np.full(SHAPE, -1)
    for index, instance in enumerate(parse.instances):
        index_map[rle.decode(instance.rle, SHAPE).to_array(SHAPE)] = index
    return index_map


def test_pixel_measures_match_scikit_learn(cases, total):
    true_ids, predicted_ids, instance_class_ids = [], [], []
    for parse, ground_truth in cases:
        is_labelled = ground_truth.labels != UNLABELLED
        true_ids += CLASS_IDS[ground_truth.labels[is_labelled]].tolist()
        predicted_ids += parse.labels[is_labelled].tolist()
        ids = np.array([*(instance.category.id for instance in parse.instances), 0])
        instance_class_ids += ids[compute_instance_map(parse)[is_labelled]].tolist()
    expected = {
        "per_pixel": metrics.accuracy_score(true_ids, predicted_ids),
        "per_class": metrics.balanced_accuracy_score(true_ids, predicted_ids),
        "miou": metrics.jaccard_score(true_ids, predicted_ids, average="macro"),
        "pixel_precision": metrics.precision_score(
            true_ids, instance_class_ids, labels=CLASS_IDS, average="micro"
        ),
        "pixel_recall": metrics.recall_score(
            true_ids, instance_class_ids, labels=CLASS_IDS, average="micro"
        ),
    }
    assert {name: total.measures()[name] / 100 for name in expected} == pytest.approx(expected)
    confusion = [[total.confusion[row, column] for column in CLASS_IDS] for row in CLASS_IDS]
    assert confusion == metrics.confusion_matrix(true_ids, predicted_ids).tolist()


def build_coco_index(*rows_by_image):
    """Each row is (class, score, compressed counts), followed by True for a crowd."""
    rows = [(image_id, *row) for image_id, rows in enumerate(rows_by_image) for row in rows]
    coco_index = COCO()
    coco_index.dataset = {
        "images": [
            {"id": image_id, "height": SHAPE[0], "width": SHAPE[1]}
            for image_id in range(len(rows_by_image))
        ],
        "categories": [{"id": scene_class.id} for scene_class in CLASSES],
        "annotations": [
            {"id": index, "image_id": image_id, "category_id": category.id, "iscrowd": any(crowd)}
            | {"area": 1, "score": score, "segmentation": {"size": list(SHAPE), "counts": counts}}
            for index, (image_id, category, score, counts, *crowd) in enumerate(rows, 1)
        ],
    }
    coco_index.createIndex()
    return coco_index


@pytest.mark.parametrize("ignore_count", [0, 2])
def test_mask_ap_equals_pycocotools_ap(ignore_count):
    cases = [generate_case(seed, 0.6, ignore_count) for seed in range(12)]

    def list_true_rows(ground_truth):
        crowd = rle.encode(Mask.from_array(ground_truth.object_indices == IGNORED), SHAPE)
        return [(category, 1, crowd, True) for category in CLASSES] + [
            (CLASSES[target.label], 1, rle.encode(target.mask, SHAPE))
            for target in ground_truth.objects
        ]

    evaluator = COCOeval(
        build_coco_index(*(list_true_rows(ground_truth) for _, ground_truth in cases)),
        build_coco_index(
            *([(row.category, row.score, row.rle) for row in parse.instances] for parse, _ in cases)
        ),
        "segm",
    )
    evaluator.params.catIds = [category.id for category in CLASSES if category.kind == Kind.THING]
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    total = Tally.total(tally(parse, ground_truth, CLASSES) for parse, ground_truth in cases)
    actual = [total.measures()[name] / 100 for name in ("mask_ap", "mask_ap50", "mask_ap75")]
    assert actual == pytest.approx(evaluator.stats[:3], abs=1e-12)
    assert 0.1 < actual[0] < actual[1] < 0.9
    keep_rates = [total.by_class()[class_id].keep_rate for class_id in evaluator.params.catIds]
    assert keep_rates == pytest.approx(100 * evaluator.eval["recall"][7, :, 0, -1])


def test_object_matches_equal_pycocotools_matches(cases):
    for parse, ground_truth in cases:
        ground_truth_index = build_coco_index(
            (CLASSES[target.label], 1, rle.encode(target.mask, SHAPE))
            for target in ground_truth.objects
        )
        evaluator = COCOeval(
            ground_truth_index,
            build_coco_index(
                (instance.category, instance.score, instance.rle) for instance in parse.instances
            ),
            "segm",
        )
        evaluator.params.iouThrs, evaluator.params.areaRng = np.array([0.5 + 1e-9]), [[0, 1e9]]
        evaluator.evaluate()
        expected = {
            (instance, int(match) - 1)
            for result in filter(None, evaluator.evalImgs)
            for instance, match in zip(result["dtIds"], result["dtMatches"][0], strict=True)
            if match
        }
        assert 0 < len(expected) < len(parse.instances)
        matches = tally(parse, ground_truth, CLASSES).details.matches
        assert {match[:2] for match in matches} == expected


@pytest.mark.parametrize("category", CLASSES)
def test_panoptic_quality_matches_reference_implementation(cases, total, category):
    def extract_segments(index_map, categories):
        masks = [index_map == n for n, other in enumerate(categories) if other == category]
        if category.kind == Kind.STUFF:
            masks = [np.any(masks, axis=0)]
        return [mask for mask in masks if mask.any()]

    iou_sum = denominator = 0
    for parse, ground_truth in cases:
        is_labelled = ground_truth.labels != UNLABELLED
        true_masks = extract_segments(
            ground_truth.object_indices,
            [CLASSES[true_object.label] for true_object in ground_truth.objects],
        )
        predicted_masks = extract_segments(
            compute_instance_map(parse), [instance.category for instance in parse.instances]
        )
        ious = np.zeros((len(true_masks), len(predicted_masks)))
        for (row, true_mask), (column, predicted_mask) in product(
            enumerate(true_masks), enumerate(predicted_masks)
        ):
            union = (true_mask | predicted_mask) & is_labelled
            ious[row, column] = (true_mask & predicted_mask).sum() / union.sum()
        is_match = ious > 0.5
        is_scored = np.array([is_labelled[mask].mean() >= 0.5 for mask in predicted_masks], bool)
        iou_sum += ious[is_match].sum()
        denominator += (len(true_masks) + (is_match.any(axis=0) | is_scored).sum()) / 2
    assert total.by_class()[category.id].pq == pytest.approx(100 * iou_sum / denominator, abs=1e-3)

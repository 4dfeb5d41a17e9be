"""Page content and query counts, through Django's test client."""

import csv
import io
import json
import re
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django.utils.html import strip_tags
from PIL import Image

from datasets import services
from datasets.generated.street import generate
from datasets.palette import get_class_colour
from ftsite.jobs.models import Job
from parsing.dashboard.links import build_url
from parsing.engine.metrics import Tally
from parsing.engine.metrics.counts import ObjectKey
from parsing.engine.structures.result import ParseResult
from parsing.models import BatchParse, Mistake, Parse
from parsing.parse_serialization import serialize_parse
from parsing.services.evaluating import start_evaluation
from tests.model_fixtures import IMAGE_SHAPE, copy_row

EXPECTED_QUERY_COUNTS = {
    "home": 16,
    "jobs": 12,
    "try": 8,
    "compare": 7,
    "images": 13,
    "classes": 12,
    "overlaps": 18,
    "models": 17,
    "label-next": 17,
    "tables": 11,
    "train": 7,
    "evaluation": 13,
    "confusion": 9,
    "evaluated": 12,
    "missed": 11,
    "false": 11,
    "order": 10,
    "job": 8,
    "class": 13,
    "image": 22,
    "evaluate": 8,
    "parse-many": 10,
    "evaluated-image": 20,
}


def fetch_image(client, url):
    response = client.get(url)
    assert response.status_code == 200, url
    return np.asarray(Image.open(io.BytesIO(response.getvalue())))


def test_pages_use_expected_query_counts(editor_client, page_paths):
    query_counts = {}
    for name, path in page_paths.items():
        # The first request fills the process's snapshot cache.
        editor_client.get(path)
        with CaptureQueriesContext(connection) as queries:
            assert editor_client.get(path).status_code == 200, name
        query_counts[name] = len(queries)
    assert query_counts == EXPECTED_QUERY_COUNTS, str(query_counts)


def test_viewer_role_sees_pages_without_action_buttons(client, viewer, page_paths):
    client.force_login(viewer)
    for name, path in page_paths.items():
        response = client.get(path)
        if name in ("train", "evaluate", "parse-many"):
            assert response.status_code == 403
        else:
            assert re.findall(r'formaction="/(\w+)', response.text) == ["accounts"], name


def test_pages_without_model_prompt_for_training(editor_client, page_paths, model_evaluation):
    model_evaluation.model.delete()
    for name in "class", "overlaps", "models":
        assert "Train a model" in editor_client.get(page_paths[name]).text, name
    assert "no model to try" in editor_client.get(page_paths["try"]).text
    assert "./run tables generated" in editor_client.get(page_paths["tables"]).text
    assert editor_client.get(page_paths["image"]).context["scene"].keys() >= {"ground_truth"}


def test_image_filter_applies_to_grid_and_viewer_navigation(editor_client, trained_model):
    dataset = trained_model.dataset
    sea_id = dataset.classes.get(name="sea").number
    query = {"class": sea_id, "split": "train", "name": "COAST/scene_0000"}
    page = editor_client.get(build_url("images", dataset.pk, **query)).context["page"]
    assert [image.name[-9:-4] for image in page] == ["00002", "00005", "00008"]
    navigation = editor_client.get(build_url("image", page[1].pk, **query)).context["navigation"]
    assert (navigation.number, navigation.item_count) == (2, 3)
    assert navigation.next_url == build_url("image", page[2].pk, **query)


@pytest.mark.parametrize("value", ["nothing", "-1", "9" * 30, "\x00", "²"])
def test_pages_tolerate_invalid_query_values(editor_client, page_paths, value):
    parameters = ["class", "split", "page", "sort", "true", "parsed", "folder", "back", "front"]
    parameters += ["evaluation", "parse", "model", "score", "size"]
    for name, path in page_paths.items():
        assert editor_client.get(path, dict.fromkeys(parameters, value)).status_code == 200, name
    assert "is not applied" in editor_client.get(page_paths["images"], {"class": value}).text


def test_image_grid_serves_thumbnails_and_class_colour_overlays(editor_client, trained_model):
    image = trained_model.dataset.images.get(name__contains="scene_00000")
    html = editor_client.get(build_url("images", image.dataset_id, name=image.name)).text
    image_urls = re.findall('src="(/images/[^"]+)"', html)
    thumbnail, overlay = (fetch_image(editor_client, url) for url in image_urls)
    assert max(thumbnail.shape + overlay.shape) <= 320
    nearest_object = generate(0, IMAGE_SHAPE)[1].objects[-1]
    colour = get_class_colour(trained_model.dataset.classes.get(name=nearest_object.label).number)
    assert (overlay == (*colour, 255)).all(axis=2).any()
    sky_overlay = fetch_image(editor_client, build_url("truth-overlay", image.pk, **{"class": 1}))
    assert not (sky_overlay == (*colour, 255)).all(axis=2).any()


def test_confusion_cell_lists_images_and_marks_pixels(editor_client, model_evaluation):
    confusions = {
        row: Tally.from_json(row.tally).confusion for row in model_evaluation.images.all()
    }
    response = editor_client.get(build_url("confusion", model_evaluation.pk))
    true_class, parsed_class, *_ = response.context["largest_confusions"][0]
    cell = true_class.id, parsed_class.id
    query = {"true": true_class.id, "parsed": parsed_class.id}
    response = editor_client.get(build_url("evaluated", model_evaluation.pk, **query))
    rows = list(response.context["page"])
    assert [row.pixel_count for row in rows] == sorted(
        (confusion[cell] for confusion in confusions.values() if confusion[cell]),
        reverse=True,
    )
    error_overlay = fetch_image(editor_client, build_url("errors-overlay", rows[0].pk, **query))
    expected_fraction = confusions[rows[0]][cell] / np.prod(IMAGE_SHAPE)
    assert (error_overlay[..., 3] == 255).mean() == pytest.approx(expected_fraction, rel=0.15)


def test_mistake_crop_renders_for_every_kind(editor_client, model_evaluation):
    row = model_evaluation.images.exclude(parse__result__instances=[]).first()
    row.tally["details"]["wrong_orders"] = [[2, 3, 1, 2, [0, 0, 5, 5]]]
    row.save()
    model_evaluation.mistakes.all().delete()
    fields = {"evaluated": row, "class_id": 1, "area": 25, "bbox": [0, 0, 5, 5]}
    model_evaluation.mistakes.create(kind="missed", position=0, **fields)
    model_evaluation.mistakes.create(kind="false", instance=1, score=0.5, **fields)
    model_evaluation.mistakes.create(kind="order", position=3, instance=2, behind=2, **fields)
    for kind in Mistake.Kind.values:
        html = editor_client.get(build_url(kind, model_evaluation.pk)).text
        [url] = re.findall('src="(/mistakes/[^"]+)"', html)
        assert max(fetch_image(editor_client, url).shape) == 224
    response = editor_client.get(build_url("false", model_evaluation.pk, score=0.6))
    assert not response.context["tiles"]


def test_wrong_order_tile_names_and_selects_both_objects(editor_client, model_evaluation):
    row, classes = model_evaluation.images.first(), model_evaluation.model.dataset.classes
    row.tally["details"]["wrong_orders"] = [[1, 3, 1, 2, [9, 9, 5, 5]], [2, 3, 1, 2, [0, 0, 5, 5]]]
    row.save()
    model_evaluation.mistakes.all().delete()
    front_id, back_id = (classes.get(name=name).number for name in ("car", "road"))
    fields = {"evaluated": row, "position": 3, "instance": 2, "area": 25, "bbox": [0, 0, 5, 5]}
    model_evaluation.mistakes.create(kind="order", class_id=front_id, behind=back_id, **fields)
    html = editor_client.get(build_url("order", model_evaluation.pk)).text
    [(url, content)] = re.findall('<a class="tile" href="([^"]+)">(.*?)</a>', html, re.DOTALL)
    assert url.endswith("#view=truth&amp;object=truth-3&amp;pair=truth-2")
    assert strip_tags(content.replace("<", " <")).split() == ["car", "in", "front", "of", "road"]


def test_dataset_without_annotations_offers_no_export(editor_client, trained_model):
    urls = build_url("home"), build_url("images", trained_model.dataset_id)
    assert all(">Export<" in editor_client.get(url).text for url in urls)
    trained_model.dataset.images.update(annotation=None, split="unannotated")
    assert not any(">Export<" in editor_client.get(url).text for url in urls)


def test_export_menu_applies_the_masks_of_its_own_dataset(editor_client, trained_model):
    dataset_id = trained_model.dataset_id
    assert f'name="masks-{dataset_id}"' in editor_client.get(build_url("images", dataset_id)).text
    for menu_dataset_id, expected_masks in (dataset_id, "visible"), (dataset_id + 1, "amodal"):
        fields = {"format": "coco", f"masks-{menu_dataset_id}": "visible"}
        editor_client.post(build_url("export", dataset_id), fields)
        assert Job.objects.filter(kind="export").latest("pk").params["masks"] == expected_masks


def test_overlap_examples_match_classes_and_order(editor_client, trained_model):
    dataset = trained_model.dataset
    road_id, car_id = (dataset.classes.get(name=name).number for name in ("road", "car"))
    response = editor_client.get(build_url("overlaps", dataset.pk, back=road_id, front=car_id))
    usual_order, reversed_order = response.context["orders"]
    assert usual_order["pair_count"] >= len(usual_order["examples"]) > 0
    assert (reversed_order["pair_count"], reversed_order["examples"]) == (0, [])
    for example in usual_order["examples"]:
        objects = generate(int(example.image.name[-9:-4]), IMAGE_SHAPE)[1].objects
        assert objects[example.back_index].label == "road"
        assert objects[example.front_index].label == "car"


def test_csv_and_json_downloads_match_evaluation_metrics(editor_client, model_evaluation):
    json_response = editor_client.get(build_url("evaluation-json", model_evaluation.pk))
    csv_response = editor_client.get(build_url("evaluation-csv", model_evaluation.pk))
    content = json.loads(json_response.getvalue())
    csv_text = csv_response.getvalue().decode("utf-8-sig")
    rates = {row["class"]: row["rate"] for row in csv.DictReader(io.StringIO(csv_text))}
    assert content["measures"] == model_evaluation.measures
    score_bands = content["calibration"]
    assert score_bands and all(
        band["low"] <= band["mean_score"] + 1e-9 <= band["high"] + 1e-6 for band in score_bands
    )
    assert float(rates["sky"]) == next(
        row["rate"] for row in content["classes"] if row["name"] == "sky"
    )
    defined_rates = [float(rate) for rate in rates.values() if rate]
    assert np.mean(defined_rates) == pytest.approx(model_evaluation.measures["per_class"])


def test_viewer_omits_parse_that_predates_class_merge(editor_client, page_paths, trained_model):
    assert "parse" in editor_client.get(page_paths["image"]).context["scene"]
    house, building = (
        trained_model.dataset.classes.get(name=name) for name in ("house", "building")
    )
    services.merge_classes([house], building)
    assert "parse" not in editor_client.get(page_paths["image"]).context["scene"]
    assert "parse" in editor_client.get(page_paths["evaluated-image"]).context["scene"]


def test_user_error_redirects_to_same_host_referrer(editor_client, page_paths, trained_model):
    headers = {"Referer": f"http://testserver{page_paths['models']}"}
    response = editor_client.post(
        build_url("update", trained_model.pk), headers=headers, follow=True
    )
    assert response.request["PATH_INFO"] == page_paths["models"]
    assert "have not changed since" in response.text
    cross_origin_response = editor_client.post(
        build_url("update", trained_model.pk), headers={"Referer": "http://other.test/"}
    )
    assert cross_origin_response.url == "/"


def test_training_form_overrides_only_changed_settings(editor_client, page_paths):
    response = editor_client.post(page_paths["train"], {"learned.effort": "much"})
    assert "learned.effort" in response.context["form"].non_field_errors()[0]
    assert not Job.objects.filter_active()
    form_data = {"preset": "paper", "classic.detectors": "svm", "seed": "", "learned.effort": "3"}
    editor_client.post(page_paths["train"], form_data)
    params = Job.objects.filter_active().get().params
    assert (params["preset"], params["activate"]) == ("paper", False)
    assert (params["settings"]["classic.detectors"], params["settings"]["seed"]) == ("svm", 0)
    assert params["settings"]["learned.effort"] == 1, "the paper preset does not use this key"


def test_ignored_class_is_highlighted_when_selected(editor_client, trained_model):
    sky = trained_model.dataset.classes.get(name="sky")
    services.update_class(sky, ignored=True)
    image_id = trained_model.dataset.images.first().pk
    url = build_url("truth-overlay", image_id, **{"class": sky.number})
    assert (fetch_image(editor_client, url) == (*get_class_colour(sky.number), 255)).all(2).any()


def test_curve_points_and_size_bands_list_their_mistakes(editor_client, model_evaluation):
    def count_rows(url):
        return editor_client.get(url).context["page"].paginator.count

    context = editor_client.get(build_url("evaluation", model_evaluation.pk)).context
    for _, query, row in context["object_groups"]:
        missed_count = count_rows(f"{build_url('missed', model_evaluation.pk)}?{query}")
        assert missed_count == round(row.objects * (1 - (row.recall or 0) / 100)), query
    curve = context["precision_recall_chart"]["data"][0]
    object_count = sum(row["objects"] for row in context["class_rows"])
    points = zip(curve["x"], curve["y"], curve["meta"]["urls"], strict=True)
    for recall, precision, url in list(points)[-5:]:
        assert count_rows(url) == round(object_count * recall / 100 * (100 / precision - 1))


def test_pages_show_current_class_names(editor_client, page_paths, model_evaluation):
    dataset = model_evaluation.model.dataset
    services.update_class(dataset.classes.get(name="road"), name="carriageway")
    for name in "classes", "overlaps", "evaluation", "confusion", "evaluated", "parse-many":
        html = editor_client.get(page_paths[name]).text
        assert "carriageway" in html and not re.search(r"\broad\b", html), name
    house, building = (dataset.classes.get(name=name) for name in ("house", "building"))
    services.merge_classes([house], building)
    rows = editor_client.get(page_paths["classes"]).context["rows"]
    assert sum(row["pixels"] or 0 for row in rows) == pytest.approx(100)


def test_evaluations_before_and_after_class_rename_are_comparable(
    editor_client, model_evaluation, wait_for_job
):
    model = model_evaluation.model
    services.update_class(model.dataset.classes.get(name="road"), name="carriageway")
    newer_model = copy_row(model, active=False, job=None)
    for model_class in model.classes.defer(None):
        copy_row(model_class, model=newer_model)
    job = wait_for_job(start_evaluation(newer_model))
    evaluations = [model_evaluation, newer_model.evaluations.get(job=job)]
    assert evaluations[0].snapshot_id != evaluations[1].snapshot_id

    response = editor_client.get(build_url("compare"), {"evaluation": [e.pk for e in evaluations]})
    assert response.context["is_same_test_set"]
    deltas = {row.name: cells[1].delta for row, cells in response.context["class_rows"]}
    assert deltas["carriageway"] == 0 and "road" not in deltas

    for offset, is_better in (-20, False), (5, True):
        evaluations[1].measures["miou"] = model_evaluation.measures["miou"] + offset
        evaluations[1].save()
        assert ("Make it active" in editor_client.get(build_url("home")).text) == is_better


def test_things_on_background_lead_with_mask_ap(editor_client, page_paths, model_evaluation):
    tally = Tally.from_json(model_evaluation.tally)
    tally.confusion[0, 0] = 1000
    tally.object_counts = Counter(
        {key: count for key, count in tally.object_counts.items() if ObjectKey(*key).is_thing}
    )
    tally.size_counts = Counter(
        {
            (is_thing, *rest): count
            for (is_thing, *rest), count in tally.size_counts.items()
            if is_thing
        }
    )
    model_evaluation.classes.append({"id": 0, "name": "background", "kind": "stuff"})
    model_evaluation.tally, model_evaluation.created = tally.as_json(), timezone.now()
    model_evaluation.save()
    for name in "home", "models", "evaluation":
        html = editor_client.get(page_paths[name]).text
        assert html.index("Mask AP") < html.index("Keep rate"), name
        assert "Per-pixel" not in html, name
    assert "too small to judge by: 4 images" in html


@pytest.mark.parametrize("image_format", ["HEIF", "AVIF"])
def test_phone_photo_is_uploaded_previewed_and_deleted(editor_client, trained_model, image_format):
    buffer = io.BytesIO()
    Image.fromarray(generate(0, IMAGE_SHAPE)[0]).save(buffer, image_format)
    file = SimpleUploadedFile("photo", buffer.getvalue())
    editor_client.post(build_url("send"), {"model": trained_model.pk, "photos": [file]})
    parse = Parse.objects.get()
    preview = fetch_image(editor_client, build_url("upload-preview", parse.pk))
    assert preview.shape == (*IMAGE_SHAPE, 3)
    editor_client.post(build_url("delete-uploads", parse=parse.pk))
    assert not Parse.objects.exists()


def test_job_cards_offer_batch_deletion_and_import_undo(editor_client, page_paths):
    editor_client.post(page_paths["parse-many"], {"photos": "test", "min_score": 0})
    job_id = BatchParse.objects.get().job_id
    editor_client.post(build_url("cancel", job_id))
    html = editor_client.get(page_paths["jobs"]).text
    assert build_url("delete-batch", job_id) in html and "Undo…" in html
    editor_client.post(build_url("delete-batch", job_id))
    assert not Job.objects.filter(pk=job_id).exists()


def test_viewer_allocates_no_full_size_label_map(editor_client, model_evaluation):
    labels = np.full((6000, 8000), model_evaluation.scene_classes[0].id, np.uint16)
    columns = serialize_parse(ParseResult(tuple(model_evaluation.scene_classes), labels, []))
    parse = Parse.objects.create(model=model_evaluation.model, origin="upload", **columns)
    tracemalloc.start()
    try:
        assert editor_client.get(build_url("upload", parse.pk)).status_code == 200
        assert tracemalloc.get_traced_memory()[1] < labels.size
    finally:
        tracemalloc.stop()

"""The scene viewer, for a dataset image, an evaluated image or a parsed upload."""

from collections.abc import Sequence
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from datasets import versions
from datasets.class_mapping import ClassMapping
from datasets.masks.mask import Shape
from datasets.models import Image
from datasets.scene import Scene, SceneClass
from datasets.selectors import get_versions
from datasets.services import delete_images
from datasets.snapshots import load_snapshot
from datasets.storage.annotations import load_scenes
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from parsing.dashboard import viewer_data
from parsing.dashboard.actions import get_user, redirect_after_post
from parsing.dashboard.forms import PARSE_FORMAT_CHOICES
from parsing.dashboard.links import build_url
from parsing.dashboard.pagination import ItemNavigation, get_query_ids
from parsing.dashboard.selectors import find_active_model_parse
from parsing.dashboard.views.viewer_lists import (
    build_evaluated_list_context,
    build_image_list_context,
)
from parsing.engine.metrics import Details
from parsing.models import EvaluatedImage, Exemplar, Parse
from parsing.selectors import load_explanation, load_parse_result
from parsing.services.parses import start_explanation

MAX_RETRIEVED_IMAGES = 12


def show_image(request: HttpRequest, pk: int) -> HttpResponse:
    """Show the current annotation, or the earlier one numbered by the query's `version`."""
    image = get_object_or_404(Image.objects.select_related("dataset"), pk=pk)
    dataset, parse = image.dataset, find_active_model_parse(image)
    image_versions = list(get_versions(image))
    number = next(iter(get_query_ids(request.GET, "version")), image.version)
    digests = {version.number: version.annotation_id for version in image_versions}
    digests[image.version] = image.annotation_id
    if number not in digests:
        raise Http404
    mapping, digest = ClassMapping.from_dataset(dataset), digests[number]
    ground_truth = mapping.make_ground_truth(load_scenes([digest])[digest]) if digest else None
    class_ids = {scene_class.id for scene_class in mapping.classes}
    if (
        ground_truth
        and parse
        and any(c.id not in class_ids for c in load_parse_result(parse, max_side=1).classes)
    ):
        # A class was ignored after the parse, so its errors would be spurious.
        parse = None
    context = _build_image_context(image, ground_truth, mapping.classes, parse)
    scene_data = context["scene"]
    if ground_truth:
        ignored_classes = [row for row in mapping.all_classes if row.name in mapping.ignored_names]
        scene_data["classes"] |= viewer_data.serialize_classes(ignored_classes)
        scene_data["ground_truth"]["ignored_objects"] = viewer_data.serialize_ignored_objects(
            ground_truth, ignored_classes
        )
    if number == image.version and (
        source := scene_data.get("ground_truth" if digest else "parse")
    ):
        # Instance ids start at 1, as do ground-truth ids that follow a full-image ignore region.
        first_id = int(mapping.needs_ignore_region) if digest else 1
        for object_data in source["objects"]:
            object_data["review_index"] = object_data["id"] - first_id
    context |= build_image_list_context(request, image) | {
        "versions": image_versions,
        "shown_version_number": number,
        "can_parse": dataset.models.filter(active=True).exists(),
    }
    return _render_viewer(request, context)


def show_evaluated_image(request: HttpRequest, pk: int, image_pk: int) -> HttpResponse:
    rows = EvaluatedImage.objects.select_related("image__dataset", "parse", "evaluation")
    row = get_object_or_404(rows.defer("evaluation__tally"), evaluation=pk, image=image_pk)
    snapshot = load_snapshot(row.evaluation.snapshot_id)
    ground_truth = snapshot.load_scene(image_pk)
    context = _build_image_context(row.image, ground_truth, snapshot.classes, row.parse)
    scene_data, details = context["scene"], Details.from_json(row.tally["details"])
    # The snapshot has the names of its time.
    scene_data["classes"] |= viewer_data.serialize_classes(row.evaluation.scene_classes)
    viewer_data.add_match_statuses(scene_data["ground_truth"], scene_data["parse"], details)
    context |= build_evaluated_list_context(request, row) | {"evaluated_image": row}
    return _render_viewer(request, context)


@redirect_after_post
def restore_version(request: HttpRequest, pk: int, number: int) -> str:
    """The query's `base` is the version that was current when the page was rendered."""
    image = get_object_or_404(Image, pk=pk)
    base_version = next(iter(get_query_ids(request.GET, "base")), None)
    version = versions.restore_version(
        image, number, user=get_user(request), base_version=base_version
    )
    messages.success(request, f"Restored version {number} as version {version.number}.")
    return build_url("image", pk) + "#view=truth&panel=versions"


@redirect_after_post
def delete_image(request: HttpRequest, pk: int) -> str:
    image = get_object_or_404(Image, pk=pk)
    delete_images(Image.objects.filter(pk=pk))
    messages.success(request, f"Deleted {image}.")
    return build_url("images", image.dataset_id)


def show_upload(request: HttpRequest, pk: int) -> HttpResponse:
    """Previous and next links cover the query's `parse` ids, or all uploads if there are none."""
    uploads = Parse.objects.filter(origin=Parse.Origin.UPLOAD)
    parse = get_object_or_404(uploads.select_related("model__dataset"), pk=pk)
    if parse.result is None:
        return redirect(build_url("try", parse=pk))
    selected_ids = get_query_ids(request.GET, "parse")
    succeeded_uploads = uploads.exclude(uncertainty=None)
    if selected_ids:
        succeeded_uploads = succeeded_uploads.filter(pk__in=selected_ids).order_by("pk")
    context = _build_parse_context(parse, (parse.result["height"], parse.result["width"])) | {
        "name": parse.name,
        "dataset": parse.model.dataset,
        "photo_url": build_url("upload-preview", pk),
        "list_url": build_url("try", parse=selected_ids),
        "list_title": "Try it",
        "keeps_view": True,
        "navigation": ItemNavigation.from_ids(
            succeeded_uploads.values_list("pk", flat=True),
            pk,
            lambda parse_id: build_url("upload", parse_id, parse=selected_ids),
        ),
    }
    return _render_viewer(request, context)


def explain_parse(request: HttpRequest, pk: int) -> JsonResponse:
    """Return the explanation, `{"pending": true}` or `{"error": ...}`. A POST starts its job."""
    parse = get_object_or_404(Parse, pk=pk)
    if request.method == "POST":
        try:
            start_explanation(parse, user=get_user(request))
        except UserError as error:
            return JsonResponse({"error": str(error)})
    # Read the job first: if it has ended, the following read is certain to see its explanation.
    job = Job.objects.filter(kind="explain", params={"parse": pk}).first()
    parse.refresh_from_db(fields=["explanation"])
    if explanation := load_explanation(parse, viewer_data.MAX_GRID_SIZE):
        return JsonResponse(viewer_data.serialize_explanation(explanation))
    if job and not job.ended:
        return JsonResponse({"pending": True})
    return JsonResponse({"error": (job and job.error) or "The scores have not been computed."})


def redirect_to_exemplar(request: HttpRequest, pk: int, exemplar_index: int) -> HttpResponse:
    exemplar = get_object_or_404(Exemplar, model=pk, row=exemplar_index)
    if exemplar.image.deleted_at:
        return redirect(build_url("exemplar-crop", pk, exemplar_index))
    fragment = f"view=truth&object=truth-{exemplar.position}"
    return redirect(f"{build_url('image', exemplar.image_id)}#{fragment}")


def _render_viewer(request: HttpRequest, context: dict[str, Any]) -> HttpResponse:
    context = context | {"format_choices": PARSE_FORMAT_CHOICES}
    return render(request, "dashboard/viewer.html", context)


def _build_image_context(
    image: Image, ground_truth: Scene | None, classes: Sequence[SceneClass], parse: Parse | None
) -> dict[str, Any]:
    context = _build_parse_context(parse, image.shape)
    if ground_truth:
        context["scene"]["ground_truth"] = viewer_data.serialize_ground_truth(ground_truth, classes)
        context["scene"]["classes"] |= viewer_data.serialize_classes(classes)
    return context | {
        "name": image.name,
        "image": image,
        "dataset": image.dataset,
        "photo_url": reverse("datasets:preview", args=[image.pk]),
    }


def _build_parse_context(parse: Parse | None, image_shape: Shape) -> dict[str, Any]:
    height, width = viewer_data.compute_grid_shape(image_shape)
    scene_data: dict[str, Any] = {"width": width, "height": height, "classes": {}}
    if parse is None:
        return {"scene": scene_data}
    result = load_parse_result(parse, viewer_data.MAX_GRID_SIZE)
    scene_data["classes"] = viewer_data.serialize_classes(result.classes)
    scene_data["parse"] = viewer_data.serialize_parse(result)
    instances = scene_data["parse"]["objects"]
    for instance, exemplar_index in zip(instances, parse.exemplars, strict=True):
        if exemplar_index is not None:
            instance["exemplar"] = {
                "crop_url": build_url("exemplar-crop", parse.model_id, exemplar_index),
                "page_url": build_url("exemplar", parse.model_id, exemplar_index),
            }
    explain_jobs = Job.objects.filter_active().filter(kind="explain", params={"parse": parse.pk})
    photo_hashes = parse.retrieved[:MAX_RETRIEVED_IMAGES]
    images = Image.objects.filter(dataset__models=parse.model_id, sha256__in=photo_hashes)
    images_by_hash = {image.sha256: image for image in images}
    return {
        "scene": scene_data,
        "parse": parse,
        "is_explanation_started": bool(parse.explanation) or explain_jobs.exists(),
        "retrieved_images": [images_by_hash[key] for key in photo_hashes if key in images_by_hash],
    }

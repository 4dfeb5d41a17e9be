"""Overlay and crop images. A URL changes whenever its content does, so browsers may cache it."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from django.http import FileResponse, Http404, HttpRequest
from django.shortcuts import get_object_or_404
from django.views.decorators.cache import cache_control

from datasets import photo
from datasets.models import Image
from datasets.scene import Kind, Scene, SceneClass, SceneObject
from datasets.snapshots import load_snapshot
from datasets.storage.photo_files import THUMBNAIL_SIZE, get_preview
from ftsite.accounts.files import make_file_response
from ftsite.errors import UserError
from parsing.dashboard import thumbnails
from parsing.dashboard.pagination import get_query_ids
from parsing.dashboard.selectors import (
    find_occluded_index,
    get_model_summaries,
    get_parse_summaries,
    load_ground_truth,
)
from parsing.dashboard.viewer_data import compute_grid_shape
from parsing.engine.truth import UNLABELLED, draw_truth
from parsing.models import EvaluatedImage, Exemplar, Mistake, Parse
from parsing.services import parses

CACHE_MAX_AGE_SECONDS = 3600


def serve_as_image(view: Callable[..., bytes]) -> Callable[..., FileResponse]:
    """Decorate a `view` that returns PNG or JPEG bytes. The URL's suffix sets the content type."""

    @cache_control(private=True, max_age=CACHE_MAX_AGE_SECONDS)
    @wraps(view)
    def handle_request(request: HttpRequest, **kwargs: Any) -> FileResponse:
        try:
            return make_file_response(view(request, **kwargs), request.path.rpartition("/")[2])
        except UserError as error:
            raise Http404(str(error)) from error

    return handle_request


@serve_as_image
def get_ground_truth_overlay(request: HttpRequest, pk: int) -> bytes:
    selected_id = next(iter(get_query_ids(request.GET, "class")), None)
    _, scene, classes = _load_annotated_image(pk, selected_id)
    return thumbnails.render_ground_truth_overlay(scene, classes, THUMBNAIL_SIZE, selected_id)


@serve_as_image
def get_parse_overlay(request: HttpRequest, pk: int) -> bytes:
    parse = get_object_or_404(Parse.objects.only("labels").exclude(uncertainty=None), pk=pk)
    class_ids = thumbnails.decode_resized_label_map(bytes(parse.labels), THUMBNAIL_SIZE)
    return thumbnails.render_label_overlay(class_ids, segment_ids=class_ids)


@serve_as_image
def get_snapshot_overlay(request: HttpRequest, pk: int) -> bytes:
    """Return the ground truth of `EvaluatedImage` `pk` as it was when it was evaluated."""
    scene, classes = _load_snapshot_scene(_get_evaluated_image(pk))
    return thumbnails.render_ground_truth_overlay(scene, classes, THUMBNAIL_SIZE)


@serve_as_image
def get_error_overlay(request: HttpRequest, pk: int) -> bytes:
    """Mark the misclassified pixels, restricted to the query's `true` or `parsed` class.

    With both parameters, mark that cell of the confusion matrix, even on the diagonal.
    """
    evaluated_image = _get_evaluated_image(pk)
    scene, classes = _load_snapshot_scene(evaluated_image)
    grid_shape = compute_grid_shape(scene.shape)
    true_ids = thumbnails.map_to_class_ids(draw_truth(scene, classes, grid_shape).labels, classes)
    parsed_labels = thumbnails.decode_resized_label_map(
        bytes(evaluated_image.parse.labels), max(grid_shape)
    )
    parsed_ids = thumbnails.resize_label_map(parsed_labels, grid_shape)
    class_masks = [
        label_map == class_id
        for parameter, label_map in (("true", true_ids), ("parsed", parsed_ids))
        for class_id in get_query_ids(request.GET, parameter)[:1]
    ]
    error_mask = (true_ids != UNLABELLED) & ((true_ids != parsed_ids) | (len(class_masks) == 2))
    for class_mask in class_masks:
        error_mask &= class_mask
    return thumbnails.render_error_overlay(error_mask, THUMBNAIL_SIZE)


@serve_as_image
def get_objects_crop(request: HttpRequest, pk: int) -> bytes:
    image, scene, classes = _load_annotated_image(pk)
    return _crop_objects(image, scene, classes, get_query_ids(request.GET, "object")[:2])


@serve_as_image
def get_exemplar_crop(request: HttpRequest, pk: int, exemplar_index: int) -> bytes:
    exemplars = Exemplar.objects.select_related("image")
    exemplar = get_object_or_404(exemplars, model=pk, row=exemplar_index)
    snapshot = load_snapshot(get_model_summaries().get(pk=pk).snapshot_id)
    scene = snapshot.load_scene(exemplar.image_id)
    return _crop_objects(exemplar.image, scene, snapshot.classes, [exemplar.position])


@serve_as_image
def get_mistake_crop(request: HttpRequest, pk: int) -> bytes:
    mistake = get_object_or_404(Mistake, pk=pk)
    evaluated_image = _get_evaluated_image(mistake.evaluated_id)
    image = evaluated_image.image
    if mistake.position is None:
        # `load_parse_result` would also decode the label map at the photo's size.
        instance = (evaluated_image.parse.result or {})["instances"][(mistake.instance or 0) - 1]
        scene_class = SceneClass(mistake.class_id, instance["label"], Kind(instance["kind"]))
        scene_object = SceneObject(scene_class.name, rle=instance["segmentation"]["counts"])
        scene = Scene(image.width, image.height, [scene_object])
        return _crop_objects(image, scene, [scene_class], [0])
    object_indices = [mistake.position]
    if mistake.kind == Mistake.Kind.ORDER:
        object_indices.insert(0, find_occluded_index(mistake, evaluated_image.tally["details"]))
    return _crop_objects(image, *_load_snapshot_scene(evaluated_image), object_indices)


@serve_as_image
def get_upload(request: HttpRequest, pk: int, max_side: int) -> bytes:
    parse = get_object_or_404(get_parse_summaries(), pk=pk, origin=Parse.Origin.UPLOAD)
    return photo.create_thumbnail(parses.get_preview(parse), max_side)


def _load_annotated_image(
    pk: int, included_class_id: int | None = None
) -> tuple[Image, Scene, Sequence[SceneClass]]:
    image = get_object_or_404(Image.objects.select_related("dataset"), pk=pk)
    scene, classes = load_ground_truth(image, included_class_id)
    if scene is None:
        raise Http404
    return image, scene, classes


def _get_evaluated_image(pk: int) -> EvaluatedImage:
    rows = EvaluatedImage.objects.select_related("image", "parse", "evaluation")
    return get_object_or_404(rows.defer("evaluation__tally", "parse__explanation"), pk=pk)


def _load_snapshot_scene(evaluated_image: EvaluatedImage) -> tuple[Scene, Sequence[SceneClass]]:
    snapshot = load_snapshot(evaluated_image.evaluation.snapshot_id)
    return snapshot.load_scene(evaluated_image.image_id), snapshot.classes


def _crop_objects(
    image: Image, scene: Scene, classes: Sequence[SceneClass], object_indices: list[int]
) -> bytes:
    if not object_indices or max(object_indices) >= len(scene.objects):
        raise Http404
    pixels = photo.decode(get_preview(image.sha256)).pixels
    class_ids = {scene_class.name: scene_class.id for scene_class in classes}
    objects = [
        (scene.compute_mask(scene_object, pixels.shape[:2]), class_ids.get(scene_object.label, 0))
        for scene_object in (scene.objects[index] for index in object_indices)
    ]
    return thumbnails.render_crop(pixels, objects)

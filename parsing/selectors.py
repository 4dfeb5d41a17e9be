"""Read-only queries for trained models and parses."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from django.db.models import QuerySet

from datasets.class_mapping import ClassMapping
from datasets.models import Dataset, Image, Snapshot, Split
from datasets.scene import SceneClass
from datasets.snapshots import SnapshotImage, load_snapshot
from datasets.storage import photo_files
from ftsite import storage
from ftsite.errors import UserError
from parsing.checks.selectors import select_images_to_label
from parsing.class_resolution import (
    ClassResolution,
    compute_images_digest,
    deserialize_classes,
    rename_classes,
    resolve_classes,
)
from parsing.engine.structures.result import Explanation, ParseResult
from parsing.models import Evaluation, Parse, TrainedModel
from parsing.parse_output import build_result_json
from parsing.parse_serialization import (
    deserialize_classes_of_result,
    deserialize_explanation,
    deserialize_parse,
    remap_explanation,
)
from parsing.rendering import remap_label_map


class Comparison(NamedTuple):
    """Evaluations of a model's baseline and of the model, on the same photos and ground truth."""

    baseline: Evaluation
    evaluation: Evaluation


def get_active_model(dataset: Dataset) -> TrainedModel:
    return dataset.models.filter(active=True).first() or get_latest_model(dataset)


def get_latest_model(dataset: Dataset) -> TrainedModel:
    if model := dataset.models.first():
        return model
    message = f"Dataset '{dataset}' has no model yet. Train one first, with "
    raise UserError(message + "`train`.", api_message=message + "POST /api/v1/models/.")


def get_model_by_id(dataset: Dataset, model_id: int) -> TrainedModel:
    if model := dataset.models.filter(pk=model_id).first():
        return model
    get_latest_model(dataset)  # Raises a more specific error if the dataset has no model.
    valid_ids = ", ".join(map(str, dataset.models.values_list("pk", flat=True)))
    raise UserError(f"Dataset '{dataset}' has no model {model_id}. Its models are: {valid_ids}.")


def get_photo_hashes(snapshot_id: int) -> dict[int, str]:
    """Return the SHA-256 of each photo in the snapshot, by image id."""
    image_ids = Snapshot.objects.values_list("image_ids", flat=True).get(pk=snapshot_id)
    return dict(Image.with_deleted.filter(pk__in=image_ids).values_list("pk", "sha256"))


def get_training_photo_hashes(model: TrainedModel) -> set[str]:
    """Return the SHA-256 of every photo that `model` or one of its predecessors was trained on."""
    return {*get_photo_hashes(model.snapshot_id).values(), *model.earlier_photos}


def compute_snapshot_digest(snapshot_id: int, images: Iterable[SnapshotImage] | None = None) -> str:
    """Return `compute_images_digest` of the snapshot's `images` (default: all of them)."""
    snapshot = load_snapshot(snapshot_id)
    return compute_images_digest(
        snapshot.class_mapping,
        (
            (image.photo_hash, snapshot.annotation_ids[image.image_id], image.labels)
            for image in (snapshot.images if images is None else images)
        ),
    )


def find_comparison(model: TrainedModel) -> Comparison | None:
    """Return the latest comparable evaluations of `model` and its baseline, without overrides."""
    if model.baseline_id is None:
        return None
    baselines = Evaluation.objects.filter(model=model.baseline_id, changes={})
    comparable = model.evaluations.filter(images_digest__in=baselines.values("images_digest"))
    if evaluation := comparable.filter(changes={}).first():
        return Comparison(baselines.filter(images_digest=evaluation.images_digest)[0], evaluation)
    return None


def get_pending_images(dataset: Dataset) -> QuerySet[Image]:
    """Return the images that await an annotation. Nobody has reviewed a predicted one."""
    return dataset.images.filter(split__in=[Split.UNANNOTATED, Split.PREDICTED])


def get_uncertain_parses(model: TrainedModel) -> QuerySet[Parse]:
    """Return the model's parses of the pending images, by descending uncertainty."""
    return (
        model.parses.filter(origin=Parse.Origin.BATCH, changes={})
        .filter(image__in=get_pending_images(model.dataset))
        .defer("result", "labels", "explanation")
        .order_by("-uncertainty", "image_id")
    )


def select_suggestions(
    dataset: Dataset, model: TrainedModel | None, count: int | None = None
) -> dict[int, float | None]:
    """Return the uncertainty of up to `count` images by id, in the order to label them.

    With a `model`, the candidates are the pending images that it has parsed. Without one, they are
    all pending images, chosen for variety alone, and each uncertainty is None.
    """
    uncertainties: dict[int, Any]
    if model:
        uncertainties = dict(get_uncertain_parses(model).values_list("image", "uncertainty"))
    else:
        uncertainties = dict.fromkeys(get_pending_images(dataset).values_list("pk", flat=True))
    weights = uncertainties if model else dict.fromkeys(uncertainties, 1.0)
    image_ids = select_images_to_label(dataset, weights, count or len(weights)) if weights else []
    return {image_id: uncertainties[image_id] for image_id in image_ids}


def read_photo(parse: Parse) -> bytes:
    """Return the original bytes of the parse's photo."""
    if parse.upload:
        return storage.read_file(parse.upload)
    if parse.image_id:
        return photo_files.read_photo(parse.sha256)
    raise UserError(f"The photo '{parse.name}' is not stored: it was parsed in a batch.")


def get_evaluation(parse: Parse) -> Evaluation | None:
    """Return the evaluation that produced `parse`, if any."""
    return parse.evaluated.evaluation if parse.origin == Parse.Origin.EVALUATION else None


def load_stored_result(parse: Parse, max_side: int | None = None) -> ParseResult:
    """Return the result with the classes that it was stored with.

    `max_side` limits the size of its label map, which otherwise has the size of the photo.
    """
    if parse.result is None or parse.uncertainty is None:
        raise UserError(
            f"Parse {parse.pk} has no result: status is '{parse.status}', expected 'succeeded'."
        )
    columns = {
        "result": parse.result,
        "labels": bytes(parse.labels),
        "exemplars": parse.exemplars,
        "retrieved": parse.retrieved,
        "uncertainty": parse.uncertainty,
    }
    return deserialize_parse(columns, max_side)


def load_parse_result(parse: Parse, max_side: int | None = None) -> ParseResult:
    """Return `load_stored_result` with the dataset's current classes."""
    result = load_stored_result(parse, max_side)
    return _resolve_parse_classes(parse, result.classes).remap_parse(result)


def load_result_json(parse: Parse) -> dict[str, Any] | None:
    """Return the content of `STEM.json` with the current classes, or None if there is none yet."""
    if parse.result is None:
        return None
    resolution = _resolve_parse_classes(parse, deserialize_classes_of_result(parse.result))
    current_names = {current.id: current.name for current in resolution.classes}
    if current_names == {row["id"]: row["name"] for row in parse.result["classes"]}:
        return parse.result
    result = load_parse_result(parse, max_side=1)  # The label map is unused.
    return build_result_json(result, parse.options.get("polygons", False))


def load_label_map(parse: Parse) -> bytes:
    """Return the content of `STEM.png` with the current class ids. `parse` must have a result."""
    resolution = _resolve_parse_classes(parse, deserialize_classes_of_result(parse.result or {}))
    if all(stored_id == current_id for stored_id, current_id in resolution.id_map.items()):
        return bytes(parse.labels)
    return remap_label_map(bytes(parse.labels), resolution.id_map)


def load_explanation(parse: Parse, max_side: int | None = None) -> Explanation | None:
    """Return the explanation with the current classes, or None if it has not been computed."""
    if not parse.explanation:
        return None
    explanation = deserialize_explanation(bytes(parse.explanation), max_side)
    resolution = _resolve_parse_classes(parse, explanation.rounds[-1].classes)
    return remap_explanation(explanation, resolution.id_map, resolution.classes)


def _resolve_parse_classes(parse: Parse, stored_classes: Sequence[SceneClass]) -> ClassResolution:
    """An evaluation's parse is only renamed, because its class ids must match its tally."""
    mapping = ClassMapping.from_dataset(parse.model.dataset)
    if evaluation := get_evaluation(parse):
        classes = rename_classes(deserialize_classes(evaluation.classes), mapping)
        return ClassResolution(classes, {item.id: item.id for item in classes})
    return resolve_classes(stored_classes, mapping)

"""Read-only queries of review mode."""

from collections.abc import Collection

from datasets.class_mapping import ClassMapping
from datasets.models import Dataset, Image
from datasets.scene import Scene
from datasets.storage.annotations import load_scenes
from ftsite.errors import UserError
from parsing.class_resolution import resolve_classes
from parsing.dashboard.label_queue import list_label_queue
from parsing.models import Parse, TrainedModel
from parsing.review.payloads import MAX_UPCOMING_COUNT, Source
from parsing.selectors import load_stored_result


def load_source_scene(image: Image, source: Source) -> Scene:
    """Return the scene that `source` names, under today's class names. It may have no objects."""
    class_mapping = ClassMapping.from_dataset(image.dataset)
    if source.parse is not None:
        parse = Parse.objects.filter(pk=source.parse, sha256=image.sha256).first()
        if parse is None:
            raise UserError(f"Parse {source.parse} has been deleted. Reload the page.")
        # Unlike `load_parse_result`, this applies later merges to an evaluation's parse too.
        result = load_stored_result(parse, max_side=1)
        return resolve_classes(result.classes, class_mapping).remap_parse(result).to_scene()
    digest = image.annotation_id if source.version == image.version else None
    if source.version and source.version != image.version:
        if not (version := image.versions.filter(number=source.version).first()):
            raise UserError(f"Image {image.pk} has no version {source.version}.")
        digest = version.annotation_id
    if digest:
        return class_mapping.rename_objects(load_scenes([digest])[digest])
    return Scene(image.width, image.height, ordered=False)


def find_active_model_id(image: Image) -> int | None:
    models = TrainedModel.objects.filter(dataset=image.dataset_id, active=True)
    return models.values_list("pk", flat=True).first()


def list_upcoming_ids(dataset: Dataset, excluded_ids: Collection[int] = ()) -> list[int]:
    """Return the ids of the first images of Label next that are not in `excluded_ids`."""
    queue = list_label_queue(dataset, len(excluded_ids) + MAX_UPCOMING_COUNT)
    image_ids = [entry.image_id for entry in queue if entry.image_id not in excluded_ids]
    return image_ids[:MAX_UPCOMING_COUNT]

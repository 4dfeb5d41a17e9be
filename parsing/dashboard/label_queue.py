"""The order of "Label next": the photos that most deserve an annotation come first."""

from dataclasses import dataclass

from django.db.models import QuerySet

from datasets.models import Dataset
from parsing.checks.embeddings import get_unembedded_images
from parsing.checks.selectors import select_images_to_label
from parsing.models import Parse
from parsing.selectors import get_pending_images


@dataclass(frozen=True)
class QueuedImage:
    """`parse_id` and `uncertainty` are None if the active model has not parsed the image."""

    image_id: int
    parse_id: int | None = None
    uncertainty: float | None = None


def get_pending_parses(dataset: Dataset) -> QuerySet[Parse]:
    """Return the active model's parses of the pending images."""
    return Parse.objects.filter_unmodified().filter(
        model__dataset=dataset,
        model__active=True,
        origin=Parse.Origin.BATCH,
        image__in=get_pending_images(dataset),
    )


def count_unranked_images(dataset: Dataset, has_model: bool) -> int:
    """Return the number of pending images without a parse or, with no model, an embedding."""
    images = get_pending_images(dataset)
    if has_model:
        return images.exclude(pk__in=get_pending_parses(dataset).values("image")).count()
    return images.filter(pk__in=get_unembedded_images(dataset.pk)).count()


def list_label_queue(dataset: Dataset, count: int) -> list[QueuedImage]:
    """Return the first `count` pending images, weighing uncertainty and variety.

    An image without a parse has the mean uncertainty of the others, or 1 if none has a parse.
    """
    rows = get_pending_parses(dataset).values_list("image", "pk", "uncertainty")
    parsed = {row[0]: QueuedImage(*row) for row in rows}
    known = {image_id: entry.uncertainty or 0 for image_id, entry in parsed.items()}
    default = sum(known.values()) / len(known) if known else 1.0
    image_ids = get_pending_images(dataset).values_list("pk", flat=True)
    uncertainties = {image_id: known.get(image_id, default) for image_id in image_ids}
    return [
        parsed.get(image_id, QueuedImage(image_id))
        for image_id in select_images_to_label(dataset, uncertainties, count)
    ]

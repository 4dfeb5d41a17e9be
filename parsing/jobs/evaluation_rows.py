"""Store per-image results as rows, so that one query finds the images behind a metric."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from django.db import transaction

from parsing.engine.metrics import Tally
from parsing.models import Confusion, EvaluatedImage, Evaluation, Mistake, Parse


@dataclass(frozen=True)
class ImageResult:
    """An unsaved `row` with an unsaved `row.parse`, and the `tally` that `row.tally` serializes."""

    row: EvaluatedImage
    tally: Tally


@transaction.atomic
def save_image_results(evaluation: Evaluation, results: Sequence[ImageResult]) -> None:
    """Save the `results` of one batch. Idempotent, because a batch can be redelivered."""
    Evaluation.with_drafts.select_for_update(no_key=True).only("pk").get(pk=evaluation.pk)
    saved_rows = evaluation.images.filter(image__in=[result.row.image_id for result in results])
    saved_ids = set(saved_rows.values_list("image", flat=True))
    results = [result for result in results if result.row.image_id not in saved_ids]
    Parse.objects.bulk_create(result.row.parse for result in results)
    EvaluatedImage.objects.bulk_create(result.row for result in results)
    Confusion.objects.bulk_create(
        Confusion(
            evaluation=evaluation,
            evaluated=result.row,
            true=true_class_id,
            parsed=predicted_class_id,
            pixels=pixel_count,
        )
        for result in results
        for (true_class_id, predicted_class_id), pixel_count in result.tally.confusion.items()
    )
    Mistake.objects.bulk_create(row for result in results for row in _build_mistake_rows(result))


def _build_mistake_rows(result: ImageResult) -> Iterator[Mistake]:
    details = result.tally.details
    build_row = partial(Mistake, evaluation_id=result.row.evaluation_id, evaluated=result.row)
    for false_negative in details.missed:
        yield build_row(
            kind=Mistake.Kind.MISSED,
            class_id=false_negative.class_id,
            position=false_negative.position,
            area=false_negative.area,
            bbox=list(false_negative.bbox),
        )
    for false_positive in details.false:
        yield build_row(
            kind=Mistake.Kind.FALSE,
            class_id=false_positive.class_id,
            instance=false_positive.instance,
            score=false_positive.score,
            area=false_positive.area,
            bbox=list(false_positive.bbox),
        )
    class_id_by_index = {match.position: match.class_id for match in details.matches}
    for order_error in details.wrong_orders:
        yield build_row(
            kind=Mistake.Kind.ORDER,
            class_id=class_id_by_index[order_error.front],
            behind=class_id_by_index[order_error.back],
            position=order_error.front,
            instance=order_error.front_instance,
            area=order_error.bbox[2] * order_error.bbox[3],
            bbox=list(order_error.bbox),
        )

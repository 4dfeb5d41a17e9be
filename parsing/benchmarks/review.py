"""The latency of a click in review mode, from the service call to the outlines."""

from functools import partial

from datasets.models import Image
from ftsite.accounts.services import get_or_create_admin
from parsing.benchmarks import Metrics
from parsing.benchmarks.context import BenchmarkContext
from parsing.benchmarks.timing import measure_median_ms, time_call
from parsing.dashboard.viewer_data import compute_grid_shape
from parsing.review import services
from parsing.review.payloads import MAX_UPCOMING_COUNT, Click, SegmentRequest

CLICK_COUNT = 9


def run_benchmark(context: BenchmarkContext) -> Metrics:
    """Time clicks with idle workers, then while they prepare the upcoming photos.

    The preparation is real only if those photos' embeddings are not in the cache yet.
    """
    image, *upcoming_images = context.model.dataset.images.all()[: 1 + MAX_UPCOMING_COUNT]
    admin = get_or_create_admin()
    requests = _build_requests(image)
    answer_click = partial(services.segment_prompt, image, user=admin)
    first_photo_seconds = time_call(partial(services.prepare_images, image, [], admin))[1]
    click_ms = measure_median_ms(answer_click, requests)
    services.prepare_images(image, [upcoming.pk for upcoming in upcoming_images], admin)
    return {
        "first_photo_seconds": first_photo_seconds,
        "click_ms": click_ms,
        "click_while_preparing_ms": measure_median_ms(answer_click, requests),
    }


def _build_requests(image: Image) -> list[SegmentRequest]:
    """Return single clicks along the image's diagonal."""
    height, width = compute_grid_shape(image.shape)
    fractions = [(index + 0.5) / CLICK_COUNT for index in range(CLICK_COUNT)]
    return [SegmentRequest(points=[Click(x=width * f, y=height * f)]) for f in fractions]

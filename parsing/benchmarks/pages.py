"""The response time of each dashboard page, and the size of the image grid's thumbnails."""

import re
from functools import partial

from django.urls import reverse

from datasets.photo import read_header
from parsing.benchmarks import Metrics
from parsing.benchmarks.context import BenchmarkContext
from parsing.benchmarks.timing import measure_median_ms, time_call
from parsing.models import Evaluation, Mistake, TrainedModel

REQUESTS_PER_PAGE = 5


def run_benchmark(context: BenchmarkContext) -> Metrics:
    send_request, paths = context.client.send_request, _build_page_paths(context.model)
    rows: list[Metrics] = []
    for name, path in paths.items():
        body, cold_seconds = time_call(partial(send_request, path))
        rows.append(
            {
                "page": name,
                "first_ms": 1000 * cold_seconds,
                "warm_ms": measure_median_ms(send_request, [path] * REQUESTS_PER_PAGE),
                "kb": len(body) / 1e3,
            }
        )
    grid_html = send_request(paths["images"]).decode()
    thumbnail_paths = re.findall(r'<img[^>]* src="(/images/[^"]+)"', grid_html)
    thumbnails = [send_request(path) for path in thumbnail_paths]
    return {
        "pages": rows,
        "slowest_ms": max(row["warm_ms"] for row in rows),
        "grid_pictures": len(thumbnails),
        "grid_kb": sum(map(len, thumbnails)) / 1e3,
        "grid_longest_side": max(max(read_header(thumbnail).shape) for thumbnail in thumbnails),
    }


def _build_page_paths(model: TrainedModel) -> dict[str, str]:
    """Return each page's path by URL name, using the class and image with the most objects."""
    dataset = model.dataset
    largest_class = dataset.classes.order_by("-object_count")[0]
    annotated_images = dataset.images.filter(annotation__isnull=False)
    largest_image = annotated_images.order_by("-annotation__object_count")[0]
    url_args: dict[str, list[int]] = {name: [] for name in ("home", "jobs", "try")}
    for name in ("images", "classes", "overlaps", "models", "label-next", "tables"):
        url_args[name] = [dataset.pk]
    url_args |= {"class": [dataset.pk, largest_class.number], "image": [largest_image.pk]}
    if evaluation := model.evaluations.first():
        for name in ("evaluation", "confusion", "evaluated", *Mistake.Kind.values):
            url_args[name] = [evaluation.pk]
        url_args["evaluated-image"] = [evaluation.pk, evaluation.images.only("image")[0].image_id]
    paths = {name: reverse(f"dashboard:{name}", args=args) for name, args in url_args.items()}
    latest_ids = Evaluation.objects.filter(model__dataset=dataset).values_list("pk", flat=True)[:2]
    return paths | {"compare": reverse("dashboard:compare", query={"evaluation": list(latest_ids)})}

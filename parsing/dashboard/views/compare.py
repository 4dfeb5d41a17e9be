"""The comparison of several evaluations, with the oldest as the baseline."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from parsing.dashboard import charts
from parsing.dashboard.links import build_url
from parsing.dashboard.measures import get_column_measures, get_measure_selection
from parsing.dashboard.pagination import get_query_ids
from parsing.dashboard.selectors import (
    HEADLINE_MEASURE_COUNT,
    get_evaluation_details,
    get_evaluation_summaries,
)
from parsing.dashboard.views.evaluations import build_class_rows, load_tally
from parsing.engine.metrics import MEASURES
from parsing.models import EvaluatedImage, Evaluation

MAX_EVALUATIONS = 8
MAX_CHANGED_IMAGES = 6
CLASS_METRIC_TITLES = {
    "mask_ap": "Mask AP",
    "keep_rate": "Keep rate",
    "iou": "IoU",
    "rate": "Rate",
    "object_precision": "Object precision",
    "object_recall": "Object recall",
}


@dataclass(frozen=True)
class MetricCell:
    """A metric's `value`, its `delta` from the baseline's, and the `url` of its details."""

    value: float | None
    delta: float | None
    url: str


@dataclass(frozen=True)
class ChangedImage:
    """One photo in two evaluations. `delta` is the change in the ranking measure, in points."""

    baseline_row: EvaluatedImage
    compared_row: EvaluatedImage
    delta: float

    @property
    def rows(self) -> tuple[EvaluatedImage, EvaluatedImage]:
        return self.baseline_row, self.compared_row


def compare_evaluations(request: HttpRequest) -> HttpResponse:
    selected_ids = get_query_ids(request.GET, "evaluation")
    selected_rows = get_evaluation_details().filter(pk__in=selected_ids).order_by("pk")
    evaluations = list(selected_rows[:MAX_EVALUATIONS])
    choices_by_dataset = defaultdict(list)
    for evaluation in get_evaluation_summaries().order_by("model__dataset__name", "-pk"):
        choices_by_dataset[evaluation.model.dataset].append(evaluation)
    context: dict[str, Any] = {
        "selected_ids": selected_ids,
        "max_evaluations": MAX_EVALUATIONS,
        "choice_count": sum(map(len, choices_by_dataset.values())),
        "choice_groups": [
            (dataset, get_column_measures(choices[0])[:HEADLINE_MEASURE_COUNT], choices)
            for dataset, choices in choices_by_dataset.items()
        ],
    }
    if len(evaluations) > 1:
        baseline, *others = evaluations
        selection = get_measure_selection(others[-1])
        ranking_measure = next(iter(selection.leading), "miou")
        titles = {
            key: title for key, title in CLASS_METRIC_TITLES.items() if key not in selection.omitted
        }
        default_metric = ranking_measure if ranking_measure in titles else "iou"
        metric = name if (name := request.GET.get("by", "")) in titles else default_metric
        compared_ids = get_query_ids(request.GET, "with")
        compared = next((other for other in others if other.pk in compared_ids), others[-1])
        context |= {
            "evaluations": evaluations,
            "is_same_test_set": all(
                other.images_digest == baseline.images_digest for other in others
            ),
            "metric_rows": _build_metric_rows(evaluations, selection.leading + selection.secondary),
            "setting_rows": _find_differing_settings(evaluations),
            "class_metric": metric,
            "class_metric_titles": titles,
            "image_measure": ranking_measure,
            "compared_evaluation": compared,
            **_compare_classes(evaluations, metric),
            **_find_changed_images(baseline, compared, ranking_measure),
        }
    return render(request, "dashboard/compare.html", context)


def _build_cells(values: Sequence[float | None], urls: Iterable[str]) -> list[MetricCell]:
    baseline, *others = values
    deltas = [None if value is None or baseline is None else value - baseline for value in others]
    return list(map(MetricCell, values, [None, *deltas], urls, strict=True))


def _build_metric_rows(
    evaluations: list[Evaluation], names: Iterable[str]
) -> list[tuple[Any, list[MetricCell]]]:
    urls = [build_url("evaluation", evaluation.pk) for evaluation in evaluations]
    results = [evaluation.measures or {} for evaluation in evaluations]
    return [
        (MEASURES[name], _build_cells([result.get(name) for result in results], urls))
        for name in names
        if name != "instances"
    ]


def _find_differing_settings(evaluations: list[Evaluation]) -> list[tuple[str, list[object]]]:
    configs = [
        {
            "preset": evaluation.model.preset,
            "training images": evaluation.model.image_count,
            **evaluation.config.flatten(),
        }
        for evaluation in evaluations
    ]
    rows = ((key, [config[key] for config in configs]) for key in configs[0])
    return [(key, values) for key, values in rows if len(set(map(str, values))) > 1]


def _compare_classes(evaluations: list[Evaluation], metric: str) -> dict[str, Any]:
    """Classes are matched by their current names, since their ids differ between datasets."""
    tables = [
        {row["name"]: row for row in build_class_rows(evaluation, load_tally(evaluation))}
        for evaluation in evaluations
    ]
    list_urls = [build_url("evaluated", evaluation.pk) for evaluation in evaluations]
    class_rows = []
    for name, baseline_row in tables[0].items():
        matching_rows = [table.get(name) for table in tables]
        urls = (
            f"{url}?true={row['scene_class'].id}" if row else url
            for url, row in zip(list_urls, matching_rows, strict=True)
        )
        cells = _build_cells([row[metric] if row else None for row in matching_rows], urls)
        if any(cell.delta is not None for cell in cells):
            class_rows.append((baseline_row["scene_class"], cells))
    class_rows.sort(key=lambda row: -(row[1][-1].delta or 0))
    columns = {
        str(evaluation).capitalize(): [cells[index] for _, cells in class_rows]
        for index, evaluation in enumerate(evaluations[1:], 1)
    }
    delta_chart = charts.plot_grouped_bars(
        [scene_class for scene_class, _ in class_rows],
        {name: [cell.delta for cell in cells] for name, cells in columns.items()},
        {name: [cell.url for cell in cells] for name, cells in columns.items()},
        {"title": {"text": f"change in {CLASS_METRIC_TITLES[metric]} (points)"}},
    )
    return {"class_rows": class_rows, "delta_chart": delta_chart}


def _find_changed_images(
    baseline: Evaluation, compared: Evaluation, measure_name: str
) -> dict[str, list[ChangedImage]]:
    """Return the images whose measure rose and fell most. They are matched by hash."""
    baseline_rates = _get_rates_by_hash(baseline, measure_name)
    compared_rates = _get_rates_by_hash(compared, measure_name)
    changes = []
    for photo_hash in baseline_rates.keys() & compared_rates:
        baseline_pk, baseline_rate = baseline_rates[photo_hash]
        compared_pk, compared_rate = compared_rates[photo_hash]
        changes.append((compared_rate - baseline_rate, baseline_pk, compared_pk))
    changes.sort()
    groups = {
        "improvements": [change for change in changes[::-1][:MAX_CHANGED_IMAGES] if change[0] > 0],
        "regressions": [change for change in changes[:MAX_CHANGED_IMAGES] if change[0] < 0],
    }
    summaries = EvaluatedImage.objects.select_related("image").defer("tally", "round_tallies")
    rows = summaries.in_bulk([pk for group in groups.values() for _, *pks in group for pk in pks])
    return {
        name: [
            ChangedImage(rows[baseline_pk], rows[compared_pk], delta)
            for delta, baseline_pk, compared_pk in group
        ]
        for name, group in groups.items()
    }


def _get_rates_by_hash(evaluation: Evaluation, measure_name: str) -> dict[str, tuple[int, float]]:
    """Return (`EvaluatedImage` pk, the measure's value) by photo hash."""
    rows = evaluation.images.values_list("image__sha256", "pk", f"measures__{measure_name}")
    return {photo_hash: (pk, rate) for photo_hash, pk, rate in rows if rate is not None}

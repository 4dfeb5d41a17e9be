"""An evaluation's pages (metrics, confusion matrix, images, mistakes) and its downloads."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django.contrib import messages
from django.db.models import Count, F
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from datasets.formats.class_tables import escape_csv_cell
from datasets.scene import Kind
from ftsite.accounts.files import make_file_response
from parsing.dashboard import charts
from parsing.dashboard.actions import redirect_after_post
from parsing.dashboard.filters import SIZE_BIN_LABELS, EvaluatedImageFilterSet, MistakeFilterSet
from parsing.dashboard.links import build_url
from parsing.dashboard.measures import get_column_measures, get_measure_selection, get_value
from parsing.dashboard.pagination import SortOrder, get_page
from parsing.dashboard.selectors import find_occluded_index, get_evaluation_details
from parsing.dashboard.views.datasets import MAX_MATRIX_CLASSES, TILES_PER_PAGE
from parsing.engine.metrics import MEASURES, Tally
from parsing.engine.metrics.measures import ClassMeasures, Measure, ObjectMeasures
from parsing.models import Evaluation, Mistake
from parsing.services import evaluating


class ClassColumn(NamedTuple):
    title: str
    url_name: str
    class_parameter: str


IMAGES_PER_PAGE = 12
MAX_LISTED_CONFUSIONS = 12
CURVE_KINDS = {"all": None, "things": Kind.THING, "stuff": Kind.STUFF}
# The page that explains a measure. Any other opens the images, sorted by that measure.
URL_NAMES_BY_MEASURE = {
    "per_class": "confusion",
    "object_precision": "false",
    "object_recall": "missed",
    "order_accuracy": "order",
}
# The columns of the class table, and the page and parameter that each cell links to.
CLASS_COLUMNS = {
    "mask_ap": ClassColumn("Mask AP", "false", "class"),
    "keep_rate": ClassColumn("Keep rate", "evaluated", "true"),
    "rate": ClassColumn("Rate", "evaluated", "true"),
    "iou": ClassColumn("IoU", "evaluated", "true"),
    "object_precision": ClassColumn("Object P", "false", "class"),
    "object_recall": ClassColumn("Object R", "missed", "class"),
    "pixel_precision": ClassColumn("Pixel P", "evaluated", "parsed"),
    "pixel_recall": ClassColumn("Pixel R", "evaluated", "true"),
}


def load_evaluation_context(pk: int) -> tuple[Evaluation, dict[str, Any]]:
    """Return the evaluation and the context of `evaluation/base.html`."""
    evaluation = get_object_or_404(get_evaluation_details(), pk=pk)
    mistake_counts = evaluation.mistakes.order_by().values_list("kind").annotate(Count("pk"))
    return evaluation, {
        "evaluation": evaluation,
        "dataset": evaluation.model.dataset,
        "mistake_counts": dict(mistake_counts),
        "column_measures": get_column_measures(evaluation),
    }


def load_tally(evaluation: Evaluation) -> Tally:
    return Tally.from_json(evaluation.tally or {})


def build_class_rows(evaluation: Evaluation, tally: Tally) -> list[dict[str, Any]]:
    """Return each class's `ClassMeasures` fields and `scene_class`, by descending pixel count."""
    classes = {scene_class.id: scene_class for scene_class in evaluation.scene_classes}
    rows: list[dict[str, Any]] = [
        {
            "scene_class": classes[class_id],
            "name": classes[class_id].name.casefold(),
            **class_measures._asdict(),
        }
        for class_id, class_measures in tally.by_class().items()
    ]
    return sorted(rows, key=lambda row: -row["pixels"])


def show_summary(request: HttpRequest, pk: int) -> HttpResponse:
    evaluation, context = load_evaluation_context(pk)
    tally, selection = load_tally(evaluation), get_measure_selection(evaluation)
    class_rows = build_class_rows(evaluation, tally)
    columns = {key: column for key, column in CLASS_COLUMNS.items() if key not in selection.omitted}
    for row in class_rows:
        row["cells"] = [
            (row[key], build_url(url_name, pk, **{class_parameter: row["scene_class"].id}))
            for key, (_, url_name, class_parameter) in columns.items()
        ]
    chart_measure = "mask_ap" if selection.leading[:1] == ("mask_ap",) else "rate"
    chart_rows = [row for row in class_rows if row["pixels"] and row[chart_measure] is not None]
    sort_order = SortOrder.from_request(request, ("name", *ClassMeasures._fields), "-pixels")
    # With objects of one kind only, the curves of the kinds would repeat the overall one.
    has_both_kinds = all(row.objects for row in tally.by_kind().values())
    curve_kinds = CURVE_KINDS if has_both_kinds else {"all": None}
    curves = {name: tally.precision_recall(kind) for name, kind in curve_kinds.items()}
    curve_urls = {
        name: [build_url("false", pk, kind=kind or "", score=point.score) for point in curves[name]]
        for name, kind in curve_kinds.items()
    }
    context |= {
        "leading_metrics": _build_metric_links(evaluation, selection.leading),
        "secondary_metrics": _build_metric_links(evaluation, selection.secondary),
        "class_columns": columns,
        "chart_title": CLASS_COLUMNS[chart_measure].title,
        "class_rows": sort_order.sort_rows(class_rows),
        "sort_order": sort_order,
        "class_chart": charts.plot_class_percentages(
            [row["scene_class"] for row in chart_rows],
            [row[chart_measure] for row in chart_rows],
            [build_url("evaluated", pk, true=row["scene_class"].id) for row in chart_rows],
            CLASS_COLUMNS[chart_measure].title,
        ),
        "precision_recall_chart": charts.plot_precision_recall(curves, curve_urls),
        "object_groups": _build_object_groups(tally),
        "directory_rows": sorted(evaluation.folders.items()),
    }
    return render(request, "dashboard/evaluation/summary.html", context)


def _build_metric_links(
    evaluation: Evaluation, names: Iterable[str]
) -> list[tuple[Measure, float | None, str]]:
    """Return each measure with its value and the URL of the list that explains it."""
    return [
        (
            MEASURES[name],
            get_value(evaluation, name),
            build_url(URL_NAMES_BY_MEASURE[name], evaluation.pk)
            if name in URL_NAMES_BY_MEASURE
            else build_url("evaluated", evaluation.pk, sort=name),
        )
        for name in names
    ]


def _build_object_groups(tally: Tally) -> list[tuple[str, str, ObjectMeasures]]:
    """Return the title, mistake filter and measures of each non-empty kind and size of object."""
    groups = [(kind.value, f"kind={kind}", row) for kind, row in tally.by_kind().items()]
    # A tally of format 1 has absolute sizes only.
    groups += [
        (band.label, f"band={band.low}", row) for band, row in tally.by_relative_size().items()
    ] or [
        (f"{SIZE_BIN_LABELS[lower_edge]} pixels", f"size={lower_edge}", row)
        for lower_edge, row in tally.by_size().items()
    ]
    return [(title, query, row) for title, query, row in groups if row.objects or row.instances]


def show_confusion_matrix(request: HttpRequest, pk: int) -> HttpResponse:
    evaluation, context = load_evaluation_context(pk)
    tally = load_tally(evaluation)
    rows = {row["scene_class"].id: row for row in build_class_rows(evaluation, tally)}
    classes = [row["scene_class"] for row in rows.values()]
    visible_classes = classes if "all" in request.GET else classes[:MAX_MATRIX_CLASSES]
    percentages = {
        (true_id, parsed_id): 100 * pixel_count / rows[true_id]["pixels"]
        for (true_id, parsed_id), pixel_count in tally.confusion.items()
        if pixel_count
    }
    error_counts = Counter(
        {
            (true_id, parsed_id): tally.confusion[true_id, parsed_id]
            for true_id, parsed_id in percentages
            if true_id != parsed_id and parsed_id in rows
        }
    )
    url_template = build_url("evaluated", pk, true="ROW", parsed="COLUMN")
    context |= {
        "matrix_chart": charts.plot_class_matrix(
            visible_classes, percentages, ("true", "parsed as"), url_template
        ),
        "omitted_class_count": len(classes) - len(visible_classes),
        "largest_confusions": [
            (
                rows[true_id]["scene_class"],
                rows[parsed_id]["scene_class"],
                pixel_count,
                percentages[true_id, parsed_id],
            )
            for (true_id, parsed_id), pixel_count in error_counts.most_common(MAX_LISTED_CONFUSIONS)
        ],
    }
    return render(request, "dashboard/evaluation/confusion.html", context)


def list_images(request: HttpRequest, pk: int) -> HttpResponse:
    evaluation, context = load_evaluation_context(pk)
    filter_set = EvaluatedImageFilterSet(request.GET, evaluation)
    rows = filter_set.qs.select_related("image").defer("tally", "round_tallies")
    page = get_page(request, rows, IMAGES_PER_PAGE)
    context |= {
        "filter_form": filter_set.form,
        "page": page,
        "images": [row.image for row in page],
        "shown_measure": filter_set.sort_measure,
        "confusion_query": urlencode(filter_set.confusion_ids),
    }
    return render(request, "dashboard/evaluation/images.html", context)


def list_mistakes(request: HttpRequest, pk: int, kind: Mistake.Kind) -> HttpResponse:
    evaluation, context = load_evaluation_context(pk)
    filter_set = MistakeFilterSet(request.GET, evaluation, kind)
    page = get_page(request, filter_set.qs.annotate(image_id=F("evaluated__image")), TILES_PER_PAGE)
    row_ids = [mistake.evaluated_id for mistake in page if kind == Mistake.Kind.ORDER]
    details = dict(evaluation.images.filter(pk__in=row_ids).values_list("pk", "tally__details"))
    classes = {scene_class.id: scene_class for scene_class in filter_set.classes}
    context |= {
        "kind": kind,
        "filter_form": filter_set.form,
        "page": page,
        "tiles": [
            (
                mistake,
                classes[mistake.class_id],
                classes.get(mistake.behind),
                build_viewer_fragment(mistake, details),
            )
            for mistake in page
        ],
    }
    return render(request, "dashboard/evaluation/mistakes.html", context)


def build_viewer_fragment(mistake: Mistake, details_by_row: dict[int, dict[str, Any]]) -> str:
    """Return the URL fragment that selects the object of `mistake`, or its pair of objects."""
    if mistake.kind == Mistake.Kind.FALSE:
        return f"view=parse&object=parse-{mistake.instance}"
    fragment = f"view=truth&object=truth-{mistake.position}"
    if mistake.kind == Mistake.Kind.ORDER:
        back_index = find_occluded_index(mistake, details_by_row[mistake.evaluated_id])
        fragment += f"&pair=truth-{back_index}"
    return fragment


def download_csv(request: HttpRequest, pk: int) -> FileResponse:
    evaluation = get_object_or_404(Evaluation, pk=pk)
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(["id", "class", "kind", *ClassMeasures._fields])
    for row in build_class_rows(evaluation, load_tally(evaluation)):
        scene_class, values = row["scene_class"], (row[name] for name in ClassMeasures._fields)
        writer.writerow(
            [scene_class.id, escape_csv_cell(scene_class.name), scene_class.kind, *values]
        )
    # Without the byte order mark, Excel decodes non-ASCII names incorrectly.
    return make_file_response(buffer.getvalue().encode("utf-8-sig"), f"evaluation-{pk}.csv")


def download_json(request: HttpRequest, pk: int) -> FileResponse:
    evaluation = get_object_or_404(Evaluation, pk=pk)
    tally = load_tally(evaluation)
    content = {
        "evaluation": pk,
        "model": evaluation.model_id,
        "dataset": evaluation.model.dataset.name,
        "images": evaluation.image_count,
        "left_out": evaluation.left_out,
        "settings": evaluation.config.flatten(),
        "measures": evaluation.measures,
        "classes": [
            asdict(row["scene_class"]) | {name: row[name] for name in ClassMeasures._fields}
            for row in build_class_rows(evaluation, tally)
        ],
        "folders": evaluation.folders,
        "rounds": evaluation.rounds,
        "calibration": [score_band._asdict() for score_band in tally.calibration()],
        "confusion": [
            {"true": true_id, "parsed": parsed_id, "pixels": pixel_count}
            for (true_id, parsed_id), pixel_count in sorted(tally.confusion.items())
        ],
    }
    return make_file_response(json.dumps(content, indent=1).encode(), f"evaluation-{pk}.json")


@redirect_after_post
def delete_evaluation(request: HttpRequest, pk: int) -> str:
    evaluation = get_object_or_404(Evaluation, pk=pk)
    evaluating.delete_evaluation(evaluation)
    messages.success(request, f"Deleted evaluation {pk}.")
    return build_url("models", evaluation.model.dataset_id)

"""The active model's occlusion statistics: class co-occurrence and overlap histograms."""

from typing import Any

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render

from datasets.models import Dataset
from datasets.scene import SceneClass
from parsing.dashboard import charts
from parsing.dashboard.filters import ClassPairForm
from parsing.dashboard.links import build_url
from parsing.dashboard.selectors import find_overlap_examples
from parsing.dashboard.views.datasets import MAX_MATRIX_CLASSES, load_dataset_context
from parsing.engine.statistics import OVERLAP_BIN_COUNT
from parsing.models import ClassPair

MAX_EXAMPLES = 8

# Keyed by (back class id, front class id).
ClassPairs = dict[tuple[int, int], ClassPair]


def show_overlaps(request: HttpRequest, pk: int) -> HttpResponse:
    dataset, context = load_dataset_context(pk)
    if model := context["model"]:
        classes_by_id = {scene_class.id: scene_class for scene_class in model.scene_classes}
        model_classes = model.classes.exclude(class_id=0).order_by("-pixels")
        classes = [classes_by_id[key] for key in model_classes.values_list("class_id", flat=True)]
        pairs = {
            (pair.back, pair.front): pair for pair in model.pairs.exclude(back=0).exclude(front=0)
        }
        visible_classes = classes if "all" in request.GET else classes[:MAX_MATRIX_CLASSES]
        percentages = {
            class_ids: 100 * pair.co_occurrence
            for class_ids, pair in pairs.items()
            if pair.back != pair.front
        }
        url_template = build_url("overlaps", pk, back="ROW", front="COLUMN") + "#pair"
        form = ClassPairForm(_fill_default_pair(request.GET, pairs), classes)
        context |= {
            "filter_form": form,
            "has_overlaps": any(sum(pair.overlaps) for pair in pairs.values()),
            "matrix_chart": charts.plot_class_matrix(
                visible_classes, percentages, ("behind", "in front"), url_template
            ),
            "omitted_class_count": len(classes) - len(visible_classes),
        }
        if len(form.active_params) == 2:
            back_class, front_class = form.cleaned_data["back"], form.cleaned_data["front"]
            context |= _build_pair_context(dataset, back_class, front_class, pairs)
    return render(request, "dashboard/dataset/overlaps.html", context)


def _fill_default_pair(query: QueryDict, pairs: ClassPairs) -> QueryDict:
    """Return `query` with a missing `back` or `front` taken from the most frequent pair."""
    query = query.copy()
    matching_pairs = [
        pair
        for pair in pairs.values()
        if query.get("back", "") in ("", str(pair.back))
        and query.get("front", "") in ("", str(pair.front))
    ]
    if matching_pairs:
        default = max(
            matching_pairs, key=lambda pair: (pair.back != pair.front, sum(pair.overlaps))
        )
        query["back"], query["front"] = str(default.back), str(default.front)
    return query


def _build_pair_context(
    dataset: Dataset, first_class: SceneClass, second_class: SceneClass, pairs: ClassPairs
) -> dict[str, Any]:
    """Return the histogram and examples for each of the two occlusion orders."""
    examples = find_overlap_examples(dataset, first_class, second_class)
    orders, histograms = [], {}
    for back, front in dict.fromkeys([(first_class, second_class), (second_class, first_class)]):
        pair = pairs.get((back.id, front.id))
        bin_counts = pair.overlaps if pair else [0] * OVERLAP_BIN_COUNT
        histograms[f"{back.name} behind {front.name}"] = bin_counts
        orders.append(
            {
                "back": back,
                "front": front,
                "pair_count": sum(bin_counts),
                "examples": examples[back.id, front.id][:MAX_EXAMPLES],
            }
        )
    return {"orders": orders, "histogram_chart": charts.plot_overlap_histograms(histograms)}

"""A dataset's image and class pages."""

from typing import Any
from urllib.parse import urlencode

from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from datasets.models import Dataset, Split
from datasets.selectors import get_object_classes, get_split_counts
from datasets.services import start_export
from parsing.dashboard import charts
from parsing.dashboard.actions import get_user, redirect_after_post
from parsing.dashboard.filters import ImageFilterSet
from parsing.dashboard.forms import EXPORT_FORMAT_CHOICES
from parsing.dashboard.links import build_url
from parsing.dashboard.pagination import SortOrder, get_page
from parsing.dashboard.selectors import count_training_pixels
from parsing.models import Exemplar, ModelClass

TILES_PER_PAGE = 48
MAX_LEGEND_CLASSES = 36
MAX_MATRIX_CLASSES = 40
CLASS_SORT_KEYS = ("name", "kind", "objects", "images", "pixels")


def load_dataset_context(pk: int) -> tuple[Dataset, dict[str, Any]]:
    """Return the dataset and the context of `dataset/base.html`. `model` is its active model."""
    dataset = get_object_or_404(Dataset, pk=pk)
    split_counts = {split: count for split, count in get_split_counts(dataset).items() if count}
    return dataset, {
        "dataset": dataset,
        "split_counts": split_counts,
        "has_annotations": bool(split_counts.keys() - {Split.UNANNOTATED}),
        "model": dataset.models.defer("earlier_photos").filter(active=True).first(),
        "format_choices": EXPORT_FORMAT_CHOICES,
    }


def list_images(request: HttpRequest, pk: int) -> HttpResponse:
    dataset, context = load_dataset_context(pk)
    filter_set = ImageFilterSet(request.GET, dataset)
    by_frequency = sorted(filter_set.object_classes.values(), key=lambda row: -row.image_count)
    images = filter_set.qs.annotate(object_count=F("annotation__object_count"))
    overlay_params = {
        "version": dataset.changed.timestamp(),
        "class": filter_set.form.active_params.get("class", ""),
    }
    image_counts = filter_set.count_images_by_class(by_frequency[:MAX_LEGEND_CLASSES])
    context |= {
        "filter_form": filter_set.form,
        "page": get_page(request, images, TILES_PER_PAGE),
        "legend_classes": [(row, count) for row, count in image_counts.items() if count],
        "overlay_query": urlencode(overlay_params),
    }
    return render(request, "dashboard/dataset/images.html", context)


def list_classes(request: HttpRequest, pk: int) -> HttpResponse:
    dataset, context = load_dataset_context(pk)
    object_classes = list(get_object_classes(dataset).order_by("-object_count", "number"))
    model = context["model"]
    pixel_counts = count_training_pixels(model) if model else {}
    total_pixels = sum(pixel_counts.values()) or 1
    percentages = {class_id: 100 * count / total_pixels for class_id, count in pixel_counts.items()}
    rows: list[dict[str, Any]] = [
        {
            "object_class": object_class,
            "name": object_class.name.casefold(),
            "kind": object_class.kind,
            "objects": object_class.object_count,
            "images": object_class.image_count,
            "pixels": percentages.get(object_class.number),
            "url": build_url("class", pk, object_class.number),
        }
        for object_class in object_classes
    ]
    sort_order = SortOrder.from_request(request, CLASS_SORT_KEYS, "-objects")
    context |= {
        "rows": sort_order.sort_rows(rows),
        "sort_order": sort_order,
        "has_proposed_kinds": any(object_class.kind_proposed for object_class in object_classes),
        "object_count_chart": charts.plot_object_counts(
            [object_class.scene_class for object_class in object_classes],
            [row["objects"] for row in rows],
            [row["url"] for row in rows],
        ),
    }
    return render(request, "dashboard/dataset/classes.html", context)


def show_class(request: HttpRequest, pk: int, class_id: int) -> HttpResponse:
    dataset, context = load_dataset_context(pk)
    object_class = get_object_or_404(dataset.classes, number=class_id)
    model = context["model"]
    model_classes = ModelClass.objects.filter(model=model, class_id=class_id)
    prior = model_classes.values_list("prior", flat=True).first()
    exemplars = Exemplar.objects.filter(model=model, class_id=class_id, image__deleted_at=None)
    context |= {
        "object_class": object_class,
        "page": get_page(
            request, exemplars.select_related("image").order_by("row"), TILES_PER_PAGE
        ),
        "prior_chart": charts.plot_spatial_prior(prior) if prior else None,
    }
    return render(request, "dashboard/dataset/class.html", context)


@redirect_after_post
def export_dataset(request: HttpRequest, pk: int) -> str:
    dataset = get_object_or_404(Dataset, pk=pk)
    format_name, masks = request.POST.get("format", ""), request.POST.get(f"masks-{pk}")
    job = start_export(dataset, format_name, get_user(request), masks)
    return build_url("job", job.pk)

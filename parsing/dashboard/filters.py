"""Filter sets of the list pages. The viewer applies the same ones for previous and next links.

An invalid value filters nothing, and the page shows its validation error.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from django import forms
from django.db.models import (
    Count,
    F,
    FloatField,
    OrderBy,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    Sum,
)
from django.db.models.fields.json import KT
from django.db.models.functions import Cast
from django.http import QueryDict
from django_filters import CharFilter, ChoiceFilter, Filter, FilterSet

from datasets.models import GROUND_TRUTH_SPLITS, Dataset, ObjectClass, Split
from datasets.scene import Kind, SceneClass
from datasets.selectors import get_object_classes
from parsing.dashboard.measures import get_measure_selection
from parsing.engine.metrics import MEASURES, SIZE_BANDS, SIZE_BIN_EDGES
from parsing.models import Evaluation, Mistake

# The value of the `split` parameter that selects the images in a class's stored counts.
GROUND_TRUTH = "ground-truth"
# By the bin's lower edge, in pixels.
SIZE_BIN_LABELS = {low: f"{low:,} to {high - 1:,}" for low, high in pairwise(SIZE_BIN_EDGES)} | {
    SIZE_BIN_EDGES[-1]: f"{SIZE_BIN_EDGES[-1]:,} or more"
}
SIZE_BANDS_BY_VALUE = {str(band.low): band for band in SIZE_BANDS}
# The label and the ordering for each value of `sort` that is not the name of a measure.
IMAGE_ORDERINGS: dict[str, tuple[str, str | OrderBy]] = {
    "missed": ("most missed objects", "-missed"),
    "false": ("most false objects", "-false"),
    "order": ("most wrong orders", "-wrong_orders"),
}


class SceneClassField(forms.TypedChoiceField):
    """Cleans a class id to the `SceneClass` in `classes`, and an empty value to None."""

    def __init__(self, *, classes: Iterable[SceneClass], **kwargs: Any) -> None:
        sorted_classes = sorted(classes, key=lambda scene_class: scene_class.name.casefold())
        classes_by_id = {str(scene_class.id): scene_class for scene_class in sorted_classes}
        choices = [(class_id, scene_class.name) for class_id, scene_class in classes_by_id.items()]
        super().__init__(
            choices=[("", "any"), *choices],
            coerce=classes_by_id.__getitem__,
            empty_value=None,
            **kwargs,
        )


class SceneClassFilter(Filter):
    """The filter set supplies `extra["classes"]`."""

    field_class = SceneClassField


class FloatFilter(Filter):
    field_class = forms.FloatField


class FilterForm(forms.Form):
    @property
    def active_params(self) -> dict[str, Any]:
        """The valid, non-empty query parameters, which a link needs to preserve the filter."""
        self.is_valid()
        return {name: self.data[name] for name, value in self.cleaned_data.items() if value}


class ClassPairForm(FilterForm):
    def __init__(self, query: QueryDict, classes: list[SceneClass]) -> None:
        super().__init__(query)
        self.fields["back"] = SceneClassField(classes=classes, label="Behind", required=False)
        self.fields["front"] = SceneClassField(classes=classes, label="In front", required=False)


class DashboardFilterSet(FilterSet):
    class Meta:
        form = FilterForm

    @classmethod
    def get_filters(cls) -> dict[str, Filter]:
        """Expose the attribute `class_` as the parameter `class`, which is a Python keyword."""
        return {name.removesuffix("_"): value for name, value in super().get_filters().items()}


class ImageFilterSet(DashboardFilterSet):
    class_ = SceneClassFilter(label="Class", method="filter_by_class")
    split = ChoiceFilter(
        label="Split",
        method="filter_by_split",
        choices=[
            *((split, split) for split in Split.values),
            (GROUND_TRUTH, "train, val and test"),
        ],
        empty_label="any",
    )
    name = CharFilter(label="Name", lookup_expr="icontains", widget=forms.SearchInput)

    def __init__(self, query: QueryDict, dataset: Dataset) -> None:
        super().__init__(query, dataset.images.all())
        self.object_classes = {row.scene_class: row for row in get_object_classes(dataset)}
        self.filters["class"].extra["classes"] = self.object_classes

    def filter_by_class(self, images: QuerySet, _name: str, scene_class: SceneClass) -> QuerySet:
        return images.filter(_build_class_condition(self.object_classes[scene_class]))

    def filter_by_split(self, images: QuerySet, _name: str, split: str) -> QuerySet:
        return images.filter(split__in=GROUND_TRUTH_SPLITS if split == GROUND_TRUTH else [split])

    def count_images_by_class(self, object_classes: list[ObjectClass]) -> dict[ObjectClass, int]:
        """Return the size of the result if each of `object_classes` were the selected class."""
        self.is_valid()
        images = self.queryset
        for name in self.form.active_params.keys() - {"class"}:
            images = self.filters[name].filter(images, self.form.cleaned_data[name])
        counts = images.aggregate(
            **{
                f"class_{row.pk}": Count("pk", filter=_build_class_condition(row))
                for row in object_classes
            }
        )
        return {row: counts[f"class_{row.pk}"] for row in object_classes}


class EvaluatedImageFilterSet(DashboardFilterSet):
    true = SceneClassFilter(label="True class", method="defer_filter")
    parsed = SceneClassFilter(label="Parsed as", method="defer_filter")
    folder = ChoiceFilter(label="Folder", method="filter_by_directory", empty_label="any")
    name = CharFilter("image__name", "icontains", label="Name", widget=forms.SearchInput)
    sort = ChoiceFilter(label="First", method="defer_filter")

    def __init__(self, query: QueryDict, evaluation: Evaluation) -> None:
        super().__init__(query, evaluation.images.all())
        self.evaluation = evaluation
        classes = evaluation.scene_classes
        self.filters["true"].extra["classes"] = self.filters["parsed"].extra["classes"] = classes
        # The root directory's name is empty, which as a choice would mean "any".
        directories = [name or "/" for name in sorted(evaluation.folders)]
        self.filters["folder"].extra["choices"] = [(name, name) for name in directories]
        selection = get_measure_selection(evaluation)
        self.default_measure = next(iter(selection.leading), "miou")
        self.filters["sort"].extra["choices"] = [
            *((value, label) for value, (label, _) in IMAGE_ORDERINGS.items()),
            ("best", f"highest: {MEASURES[self.default_measure].title}"),
            *(
                (name, f"lowest: {MEASURES[name].title}")
                for name in selection.leading + selection.secondary
            ),
        ]
        self.filters["sort"].extra["empty_label"] = self._describe_default_order(query)

    @property
    def sort_measure(self) -> str:
        """The name of the measure in `sort`, or else of the one that ranks models."""
        sort_key = self.form.active_params.get("sort", "")
        return sort_key if sort_key in MEASURES else self.default_measure

    @property
    def confusion_ids(self) -> dict[str, int]:
        """The selected class id for each axis of the confusion matrix that has one."""
        params = self.form.active_params
        return {axis: int(params[axis]) for axis in ("true", "parsed") if axis in params}

    def filter_by_directory(self, images: QuerySet, _name: str, directory: str) -> QuerySet:
        return images.filter(folder=directory.strip("/"))

    def defer_filter(self, images: QuerySet, _name: str, _value: object) -> QuerySet:
        """`true`, `parsed` and `sort` depend on each other, so `filter_queryset` applies them."""
        return images

    def filter_queryset(self, queryset: QuerySet) -> QuerySet:
        images = super().filter_queryset(queryset)
        sort_key = self.form.cleaned_data.get("sort", "")
        value = Cast(KT(f"measures__{self.sort_measure}"), FloatField())
        ordering: str | OrderBy = OrderBy(value, descending=sort_key == "best", nulls_last=True)
        if sort_key in IMAGE_ORDERINGS:
            _, ordering = IMAGE_ORDERINGS[sort_key]
        if self.confusion_ids:
            cells = self.evaluation.cells.filter(**self.confusion_ids)
            images = images.filter(pk__in=cells.values("evaluated"))
            if not sort_key:
                images = images.annotate(pixel_count=self._sum_pixels(cells))
                ordering = F("pixel_count").desc(nulls_last=True)
        return images.order_by(ordering, "image_id")

    def _describe_default_order(self, query: QueryDict) -> str:
        class_ids = {str(scene_class.id) for scene_class in self.evaluation.scene_classes}
        if class_ids & {query.get("true"), query.get("parsed")}:
            return "most marked pixels"
        return f"lowest: {MEASURES[self.default_measure].title}"

    def _sum_pixels(self, cells: QuerySet) -> Subquery:
        """Sum an image's pixels in the selected cell, or off the diagonal in a row or column."""
        cells = cells if len(self.confusion_ids) == 2 else cells.exclude(true=F("parsed"))
        image_cells = cells.filter(evaluated=OuterRef("pk")).order_by().values("evaluated")
        return Subquery(image_cells.annotate(total=Sum("pixels")).values("total"))


class MistakeFilterSet(DashboardFilterSet):
    class_ = SceneClassFilter(label="Class", method="filter_by_class")
    kind = ChoiceFilter(
        label="Kind",
        method="filter_by_class_kind",
        choices=[(kind.value, kind.value) for kind in Kind],
        empty_label="any",
    )
    size = ChoiceFilter(
        label="Pixels", method="filter_by_size", choices=SIZE_BIN_LABELS, empty_label="any"
    )
    band = ChoiceFilter(
        label="Size",
        method="filter_by_size_band",
        choices=[(value, band.label) for value, band in SIZE_BANDS_BY_VALUE.items()],
        empty_label="any",
    )
    score = FloatFilter(label="Score from", lookup_expr="gte", min_value=0, max_value=1)

    def __init__(self, query: QueryDict, evaluation: Evaluation, mistake_kind: str) -> None:
        super().__init__(query, evaluation.mistakes.filter(kind=mistake_kind))
        self.classes = self.filters["class"].extra["classes"] = evaluation.scene_classes
        if mistake_kind != Mistake.Kind.FALSE:
            del self.filters["score"]
        if "size" not in query:  # Only the summary of a format 1 evaluation links to it.
            del self.filters["size"]

    def filter_by_class(self, mistakes: QuerySet, _name: str, scene_class: SceneClass) -> QuerySet:
        return mistakes.filter(Q(class_id=scene_class.id) | Q(behind=scene_class.id))

    def filter_by_class_kind(self, mistakes: QuerySet, _name: str, kind: str) -> QuerySet:
        class_ids = [scene_class.id for scene_class in self.classes if scene_class.kind == kind]
        return mistakes.filter(class_id__in=class_ids)

    def filter_by_size_band(self, mistakes: QuerySet, _name: str, value: str) -> QuerySet:
        band = SIZE_BANDS_BY_VALUE[value]
        photo_area = F("evaluated__image__width") * F("evaluated__image__height")
        mistakes = mistakes.alias(percent=100 * Cast("area", FloatField()) / photo_area)
        return mistakes.filter(percent__gte=band.low, percent__lt=band.high)

    def filter_by_size(self, mistakes: QuerySet, _name: str, lower_edge: str) -> QuerySet:
        mistakes = mistakes.filter(area__gte=int(lower_edge))
        upper_edge = next((edge for edge in SIZE_BIN_EDGES if edge > int(lower_edge)), None)
        return mistakes if upper_edge is None else mistakes.filter(area__lt=upper_edge)


def _build_class_condition(object_class: ObjectClass) -> Q:
    """Match the images of any split whose annotation contains `object_class`."""
    return Q(annotation__label_counts__has_any_keys=object_class.aliases)

"""The list that the scene viewer was opened from: its breadcrumb and previous and next links."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from django.http import HttpRequest, QueryDict
from django.utils.http import url_has_allowed_host_and_scheme

from datasets.models import Image
from parsing.dashboard.filters import EvaluatedImageFilterSet, ImageFilterSet, MistakeFilterSet
from parsing.dashboard.label_queue import get_pending_images, list_label_queue
from parsing.dashboard.links import build_url
from parsing.dashboard.pagination import ItemNavigation, get_query_ids
from parsing.dashboard.views.evaluations import build_viewer_fragment
from parsing.models import EvaluatedImage, Mistake

MISTAKE_LIST_TITLES = {
    Mistake.Kind.MISSED: "Missed objects",
    Mistake.Kind.FALSE: "False objects",
    Mistake.Kind.ORDER: "Wrong orders",
}


def get_back_url(request: HttpRequest) -> str | None:
    """Return the query's `back` if it is a path on this site."""
    url = request.GET.get("back", "")
    return url if url.startswith("/") and url_has_allowed_host_and_scheme(url, None) else None


def build_image_list_context(request: HttpRequest, image: Image) -> dict[str, Any]:
    """The list is `back`, Label next if the query has `ranked`, or else the filtered images."""
    if back_url := get_back_url(request):
        return _build_context(back_url, "Back to the list", ItemNavigation())
    dataset = image.dataset
    query: dict[str, Any] = {"ranked": 1}
    image_ids: Iterable[int]
    if "ranked" in request.GET:
        queue = list_label_queue(dataset, get_pending_images(dataset).count())
        image_ids = [entry.image_id for entry in queue]
        list_url, list_title = build_url("label-next", dataset.pk), "Label next"
    else:
        filter_set = ImageFilterSet(request.GET, dataset)
        query, image_ids = filter_set.form.active_params, filter_set.qs.values_list("pk", flat=True)
        list_url, list_title = build_url("images", dataset.pk, **query), "Images"
    navigation = ItemNavigation.from_ids(
        image_ids, image.pk, lambda image_id: build_url("image", image_id, **query)
    )
    return _build_context(list_url, list_title, navigation)


def build_evaluated_list_context(request: HttpRequest, row: EvaluatedImage) -> dict[str, Any]:
    """The list is `back`, which may be a list of mistakes, or else the filtered images."""
    pk = row.evaluation_id
    if back_url := get_back_url(request):
        for kind, title in MISTAKE_LIST_TITLES.items():
            if urlsplit(back_url).path == build_url(kind, pk):
                navigation = _navigate_mistakes(request, row, kind, back_url)
                return _build_context(back_url, title, navigation, keeps_view=False)
        return _build_context(back_url, "Back to the list", ItemNavigation())
    filter_set = EvaluatedImageFilterSet(request.GET, row.evaluation)
    query = filter_set.form.active_params
    navigation = ItemNavigation.from_ids(
        filter_set.qs.values_list("image", flat=True),
        row.image_id,
        lambda image_id: build_url("evaluated-image", pk, image_id, **query),
    )
    return _build_context(build_url("evaluated", pk, **query), f"Evaluation {pk}", navigation)


def _navigate_mistakes(
    request: HttpRequest, row: EvaluatedImage, kind: Mistake.Kind, list_url: str
) -> ItemNavigation:
    """Return the position of the query's `mistake` in the filtered list at `list_url`."""
    mistakes = MistakeFilterSet(QueryDict(urlsplit(list_url).query), row.evaluation, kind).qs

    def build_mistake_url(mistake_id: int) -> str:
        mistake = Mistake.objects.select_related("evaluated").get(pk=mistake_id)
        evaluated = mistake.evaluated
        ids = row.evaluation_id, evaluated.image_id
        url = build_url("evaluated-image", *ids, back=list_url, mistake=mistake_id)
        return f"{url}#{build_viewer_fragment(mistake, {evaluated.pk: evaluated.tally['details']})}"

    current_id = next(iter(get_query_ids(request.GET, "mistake")), 0)
    mistake_ids = mistakes.values_list("pk", flat=True)
    return ItemNavigation.from_ids(mistake_ids, current_id, build_mistake_url)


def _build_context(
    url: str, title: str, navigation: ItemNavigation, keeps_view: bool = True
) -> dict[str, Any]:
    """With `keeps_view`, the scripts add the current view to the previous and next links."""
    return {
        "list_url": url,
        "list_title": title,
        "navigation": navigation,
        "keeps_view": keeps_view,
    }

"""Template filters and tags for metrics, class labels, charts and links."""

from collections.abc import Iterable, Mapping
from itertools import zip_longest
from statistics import median
from typing import Any

from django import template
from django.template.context import RequestContext
from django.utils.html import format_html, json_script
from django.utils.safestring import SafeString

from datasets.models import Image
from datasets.palette import get_css_colour
from datasets.scene import SceneClass
from datasets.text_formatting import format_count
from ftsite.jobs.models import Job
from ftsite.jobs.progress_display import format_duration
from parsing.dashboard.charts import Figure
from parsing.dashboard.job_cards import build_job_cards
from parsing.dashboard.links import reverse_cached
from parsing.dashboard.pagination import SortOrder
from parsing.engine.metrics.measures import MEASURES, Measure

register = template.Library()
register.filter(format_duration)
register.filter(format_count)
# Replaces `{% url %}` in loops and partials.
register.simple_tag(reverse_cached)


@register.filter
def format_metric(value: float | None) -> str:
    """Format an int as a count, a float to one decimal place, and None as "n/a"."""
    if value is None:
        return "n/a"
    return f"{value:,}" if isinstance(value, int) else f"{value:.1f}"


@register.filter
def format_delta(delta: float | None) -> SafeString:
    """Format a difference with its sign, so that colour is not the only indicator."""
    if delta is None:
        return SafeString("")
    delta = round(delta, 1)
    css_class, sign = (
        ("text-success", "+") if delta > 0 else ("text-danger", "−") if delta else ("muted", "±")
    )
    return format_html('<span class="{}">{}{}</span>', css_class, sign, f"{abs(delta):.1f}")


@register.filter
def format_overrides(overrides: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in overrides.items())


@register.filter
def get_measure(name: str) -> Measure:
    return MEASURES[name]


@register.filter
def get_item(mapping: Mapping[str, Any], key: str) -> Any:
    """Return None for a missing `key`, such as a measure that an older evaluation lacks."""
    return mapping.get(key)


@register.filter
def get_basename(path: str) -> str:
    return path.rpartition("/")[2]


@register.filter
def compute_aspect_ratio(images: Iterable[Image]) -> float:
    """Return the median width / height of `images`, clipped to the range that suits a tile."""
    aspect_ratio = median([image.width / image.height for image in images] or [1.5])
    return round(min(max(aspect_ratio, 0.7), 2.4), 3)


@register.filter
def zip_cells(left_cells: Iterable[str], right_cells: Iterable[str]) -> list[tuple[str, str]]:
    return list(zip_longest(left_cells, right_cells, fillvalue=""))


@register.filter
def render_class_label(scene_class: SceneClass) -> SafeString:
    """Render the class name with a colour swatch: round for a thing, square for stuff."""
    return format_html(
        '<span class="class-label" title="{name}">'
        '<i class="swatch {}" style="--class-color: {}"></i>'
        '<span class="truncate">{name}</span></span>',
        scene_class.kind,
        get_css_colour(scene_class.id),
        name=scene_class.name,
    )


@register.inclusion_tag("dashboard/partials/job_cards.html", takes_context=True)
def render_job_cards(context: RequestContext, jobs: Iterable[Job]) -> dict[str, Any]:
    return {"cards": build_job_cards(list(jobs)), "perms": context["perms"]}


@register.simple_tag
def render_chart(figure: Figure, description: str) -> SafeString:
    return format_html(
        '<div class="scrollable"><div class="chart" role="img" aria-label="{}"'
        ' style="height: {}px; min-width: {}px">{}</div></div>',
        description,
        figure["layout"]["height"],
        figure.get("min_width", 0),
        json_script(figure),
    )


@register.simple_tag(takes_context=True)
def render_sort_header(
    context: RequestContext, sort_order: SortOrder, key: str, title: str
) -> SafeString:
    """Render a column header that links to the table sorted by `key`."""
    query = context.request.GET.copy()
    is_current = sort_order.key == key
    link_is_descending = not sort_order.is_descending if is_current else key != "name"
    query["sort"] = f"-{key}" if link_is_descending else key
    direction = "descending" if sort_order.is_descending else "ascending"
    return format_html(
        '<th scope="col" class="{}"{}><a href="?{}#classes">{}</a></th>',
        "" if key in ("name", "kind") else "numeric",
        format_html(' aria-sort="{}"', direction) if is_current else "",
        query.urlencode(),
        title,
    )


@register.simple_tag
def render_meter(percentage: float | None, url: str) -> SafeString:
    """Render a table cell with a bar of length `percentage` that links to `url`."""
    return format_html(
        '<td class="numeric meter" style="--percent: {}%"><a href="{}">{}</a></td>',
        round(percentage or 0),
        url,
        format_metric(percentage),
    )


@register.simple_tag(takes_context=True)
def render_tab(
    context: RequestContext,
    title: str,
    url_name: str,
    pk: int,
    child_url_name: str = "",
    count: int = 0,
) -> SafeString:
    """Render a tab link, marked as current on the pages `url_name` and `child_url_name`.

    A name without a namespace is one of the dashboard's.
    """
    view_name = url_name if ":" in url_name else f"dashboard:{url_name}"
    match = context.request.resolver_match
    is_current = match and match.view_name in (view_name, f"dashboard:{child_url_name}")
    return format_html(
        '<a href="{}"{}>{}{}</a>',
        reverse_cached(view_name, pk),
        SafeString(' aria-current="page"') if is_current else "",
        title,
        format_html(' <span class="badge">{}</span>', format_metric(count)) if count else "",
    )

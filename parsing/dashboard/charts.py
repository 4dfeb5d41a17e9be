"""Plotly figures as JSON-serializable dicts, rendered by `charts.js`. Independent of Django.

A class's axis coordinate is its index, and its name is only tick text, so classes with similar
names are never merged. A trace's `meta` holds the URLs that a click opens.
"""

import html
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from datasets.palette import get_css_colour
from datasets.scene import Kind, SceneClass
from parsing.engine.metrics.measures import CurvePoint

Figure = dict[str, Any]

MAX_TICK_LENGTH = 18
PIXELS_PER_CLASS = 16
# Limits the bar width of a chart with few classes.
MIN_BAR_SLOTS = 6
FILL_PATTERNS = ("", "/", ".", "x", "\\", "-")
DASH_STYLES = ("solid", "dash", "dot")


def plot_object_counts(
    classes: Sequence[SceneClass], object_counts: Sequence[int], urls: Sequence[str]
) -> Figure:
    trace = _build_class_trace(classes, object_counts, urls) | {
        "hovertemplate": "%{hovertext}: %{y:,}<extra></extra>"
    }
    y_axis = {"title": {"text": "objects"}, "type": "log", "dtick": 1}
    return _build_bar_figure(classes, [trace], y_axis)


def plot_class_percentages(
    classes: Sequence[SceneClass],
    percentages: Sequence[float | None],
    urls: Sequence[str],
    axis_title: str,
) -> Figure:
    trace = _build_class_trace(classes, percentages, urls)
    return _build_bar_figure(classes, [trace], build_percent_axis(axis_title))


def plot_grouped_bars(
    classes: Sequence[SceneClass],
    values_by_series: Mapping[str, Sequence[float | None]],
    urls_by_series: Mapping[str, Sequence[str]],
    y_axis: dict,
) -> Figure:
    """Return a figure with one bar per class and series, as in the paper's Figure 10."""
    traces = [
        {
            "type": "bar",
            "name": _escape_text(series_name),
            "y": list(values),
            "hovertext": [_escape_text(scene_class.name) for scene_class in classes],
            "hovertemplate": "%{hovertext}: %{y:.1f}",
            "marker": _build_pattern_marker(FILL_PATTERNS[index % len(FILL_PATTERNS)]),
            "meta": {"urls": list(urls_by_series[series_name])},
        }
        for index, (series_name, values) in enumerate(values_by_series.items())
    ]
    return _build_bar_figure(classes, traces, y_axis, showlegend=True)


def plot_class_matrix(
    classes: Sequence[SceneClass],
    percentages: Mapping[Any, float],
    axis_titles: tuple[str, str],
    url_template: str,
) -> Figure:
    """Return a heatmap of `percentages`, which is keyed by (row class id, column class id).

    A click opens `url_template` with ROW and COLUMN replaced by those ids.
    """
    row_title, column_title = axis_titles
    class_ids = [scene_class.id for scene_class in classes]
    cells = [[percentages.get((row, column)) for column in class_ids] for row in class_ids]
    trace = {
        "type": "heatmap",
        # The square root keeps a confusion of a few percent visible beside the diagonal.
        "z": [[cell and round(cell**0.5, 2) for cell in row] for row in cells],
        "customdata": [[cell and float(f"{cell:.3g}") for cell in row] for row in cells],
        "zmin": 0,
        "zmax": 10,
        "xgap": 1,
        "ygap": 1,
        "hoverongaps": False,
        "hovertemplate": f"{row_title}: %{{y}}<br>{column_title}: %{{x}}<br>%{{customdata}}%",
        "name": "",
        "colorbar": {
            "tickvals": [0, 1, 10**0.5, 5, 50**0.5, 10],
            "ticktext": ["0", "1", "10", "25", "50", "100"],
            "title": {"text": "%"},
            "thickness": 10,
            "outlinewidth": 0,
            "len": 260,
            "lenmode": "pixels",
        },
        "meta": {"url_template": url_template, "class_ids": class_ids},
    }
    axis = _build_class_axis(classes) | {"showgrid": False, "zeroline": False}
    layout = {
        "height": 170 + max(PIXELS_PER_CLASS * len(classes), min(30 * len(classes), 480)),
        "yaxis": axis | {"title": {"text": row_title}, "autorange": "reversed"},
        "xaxis": axis | {"title": {"text": column_title}, "tickangle": -90, "side": "top"},
    }
    return {"data": [trace], "layout": layout, "min_width": 200 + 14 * len(classes)}


def plot_precision_recall(
    curves: Mapping[str, Sequence[CurvePoint]], urls_by_curve: Mapping[str, Sequence[str]]
) -> Figure:
    traces = [
        {
            "name": name,
            "mode": "lines+markers",
            "x": [point.recall for point in points],
            "y": [point.precision for point in points],
            "customdata": [point.score for point in points],
            "line": {"dash": dash_style},
            "marker": {"size": 3},
            "hovertemplate": "score %{customdata} or more<br>precision %{y:.1f}, recall %{x:.1f}",
            "meta": {"urls": list(urls_by_curve[name])},
        }
        for (name, points), dash_style in zip(curves.items(), DASH_STYLES, strict=False)
    ]
    layout = {
        "height": 420,
        "showlegend": True,
        "xaxis": build_percent_axis("object recall"),
        "yaxis": build_percent_axis("object precision"),
    }
    return {"data": traces, "layout": layout}


def plot_overlap_histograms(histograms: Mapping[str, Sequence[int]]) -> Figure:
    """Each histogram counts the object pairs in equal bins of overlap score over [0, 1]."""
    traces = [
        {
            "type": "bar",
            "name": _escape_text(name),
            "x": ((np.arange(len(bin_counts)) + 0.5) / len(bin_counts)).tolist(),
            "y": list(bin_counts),
            "marker": _build_pattern_marker(pattern),
            "hovertemplate": "%{y:,} pairs<extra></extra>",
        }
        for (name, bin_counts), pattern in zip(histograms.items(), FILL_PATTERNS, strict=False)
    ]
    layout = {
        "height": 280,
        "showlegend": True,
        "xaxis": {"title": {"text": "overlap (fraction of the smaller object)"}, "range": [0, 1]},
        "yaxis": {"title": {"text": "pairs of objects"}, "rangemode": "nonnegative"},
    }
    return {"data": traces, "layout": layout}


def plot_spatial_prior(probabilities: Sequence[float]) -> Figure:
    """`probabilities` is a square grid in row-major order."""
    grid_size = round(len(probabilities) ** 0.5)
    trace = {
        "type": "heatmap",
        "z": (100 * np.reshape(probabilities, (grid_size, grid_size))).round(2).tolist(),
        "zsmooth": "best",
        "hovertemplate": "%{z:.1f}%<extra></extra>",
        "colorbar": {"thickness": 10, "outlinewidth": 0, "ticksuffix": "%"},
    }
    axes = {"xaxis": {"visible": False}, "yaxis": {"visible": False, "autorange": "reversed"}}
    return {"data": [trace], "layout": {"height": 240, **axes}}


def build_percent_axis(title: str) -> dict[str, Any]:
    return {"title": {"text": f"{title} (%)"}, "range": [0, 102]}


def _escape_text(text: str) -> str:
    """Plotly interprets HTML tags and entities in any text that it displays."""
    return html.escape(text, quote=False)


def _build_class_axis(classes: Sequence[SceneClass]) -> dict[str, Any]:
    tick_labels = (
        name if len(name) <= MAX_TICK_LENGTH else name[: MAX_TICK_LENGTH - 1] + "…"
        for name in (scene_class.name for scene_class in classes)
    )
    return {"tickvals": list(range(len(classes))), "ticktext": list(map(_escape_text, tick_labels))}


def _build_pattern_marker(pattern: str) -> dict[str, Any]:
    return {"pattern": {"shape": pattern, "fillmode": "overlay", "size": 5}}


def _build_bar_figure(
    classes: Sequence[SceneClass], traces: list[dict], y_axis: dict, **layout: object
) -> Figure:
    """`min_width` makes a wide figure scroll horizontally, so its tick labels do not overlap."""
    x_axis = _build_class_axis(classes) | {
        "tickangle": -60,
        "range": [-0.7, max(len(classes), MIN_BAR_SLOTS) - 0.3],
    }
    return {
        "data": traces,
        "layout": {"height": 360, "xaxis": x_axis, "yaxis": y_axis, "bargap": 0.22, **layout},
        "min_width": 60 + PIXELS_PER_CLASS * len(classes) * max(len(traces) - 1, 1),
    }


def _build_class_trace(
    classes: Sequence[SceneClass], values: Sequence[float | None], urls: Sequence[str]
) -> dict:
    """Return a bar trace in the classes' palette colours, with stuff classes hatched."""
    return {
        "type": "bar",
        "y": list(values),
        "hovertext": [
            f"{_escape_text(scene_class.name)} ({scene_class.kind})" for scene_class in classes
        ],
        "hovertemplate": "%{hovertext}: %{y:,.4~r}<extra></extra>",
        "marker": {
            "color": [get_css_colour(scene_class.id) for scene_class in classes],
            "pattern": {
                "shape": ["/" if scene_class.kind == Kind.STUFF else "" for scene_class in classes],
                "fillmode": "overlay",
                "fgcolor": "#ffffff",
                "fgopacity": 0.55,
                "size": 6,
            },
        },
        "meta": {"urls": list(urls)},
    }

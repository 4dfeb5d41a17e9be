"""The paper's tables and its Figure 10, from a dataset's stored evaluations."""

import shlex

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from parsing.dashboard import charts
from parsing.dashboard.links import build_url
from parsing.dashboard.views.datasets import load_dataset_context
from parsing.dashboard.views.evaluations import build_class_rows, load_tally
from parsing.models import Evaluation
from parsing.tables.selectors import get_figure_10_evaluations, get_tables


def show_tables(request: HttpRequest, pk: int) -> HttpResponse:
    dataset, context = load_dataset_context(pk)
    tables, evaluations_by_term = get_tables(dataset), get_figure_10_evaluations(dataset)
    context |= {
        "tables": tables,
        "quoted_name": shlex.quote(dataset.name),
        "has_evaluations": any(row.evaluation for table in tables for row in table.rows),
        "figure_10": _plot_rates_by_term(evaluations_by_term) if evaluations_by_term else None,
    }
    return render(request, "dashboard/dataset/tables.html", context)


def _plot_rates_by_term(evaluations_by_term: dict[str, Evaluation]) -> charts.Figure:
    rows_by_term = {
        term: build_class_rows(evaluation, load_tally(evaluation))
        for term, evaluation in evaluations_by_term.items()
    }
    classes = [row["scene_class"] for row in next(iter(rows_by_term.values())) if row["pixels"]]
    class_ids = [scene_class.id for scene_class in classes]
    rates_by_term, urls_by_term = {}, {}
    for term, evaluation in evaluations_by_term.items():
        rates = {row["scene_class"].id: row["rate"] for row in rows_by_term[term]}
        rates_by_term[term] = [rates.get(class_id) for class_id in class_ids]
        urls_by_term[term] = [
            build_url("evaluated", evaluation.pk, true=class_id) for class_id in class_ids
        ]
    y_axis = charts.build_percent_axis("per-class rate")
    return charts.plot_grouped_bars(classes, rates_by_term, urls_by_term, y_axis)

"""Command output for a model or an evaluation: the `--json` object and its text form."""

import shlex
from collections.abc import Iterable
from typing import Any

from datasets.text_formatting import format_count
from parsing.models import Evaluation, TrainedModel


def build_model_report(model_id: int) -> dict[str, Any]:
    model = TrainedModel.objects.get(pk=model_id)
    return {
        "model": model.pk,
        "dataset": model.dataset.name,
        "active": model.active,
        "images": model.image_count,
        "derived_masks": model.derived_mask_count,
    }


def format_model_report(report: dict[str, Any]) -> str:
    model_id, dataset = report["model"], shlex.quote(report["dataset"])
    summary = f"Model {model_id} was trained on {format_count(report['images'], 'image')}."
    if report["derived_masks"]:
        summary += f" SAM derived {format_count(report['derived_masks'], 'mask')} from boxes."
    if report["active"]:
        return f"{summary} It is the active model of {dataset}."
    return f"{summary} It is not the active model; to use it, run `activate {dataset} {model_id}`."


def build_evaluation_report(evaluation_id: int) -> dict[str, Any]:
    from parsing.engine.metrics import MEASURES

    evaluation = Evaluation.objects.get(pk=evaluation_id)
    selection = evaluation.measure_selection
    return {
        "evaluation": evaluation.pk,
        "model": evaluation.model_id,
        "dataset": evaluation.model.dataset.name,
        "images": evaluation.image_count,
        "left_out": evaluation.left_out,
        "warning": evaluation.size_warning,
        "leading_measures": selection.leading,
        "secondary_measures": selection.secondary,
        **{name: (evaluation.measures or {}).get(name) for name in MEASURES},
        **({"rounds": evaluation.rounds} if evaluation.by_round else {}),
    }


def format_evaluation_report(report: dict[str, Any]) -> str:
    rounds = {f"round {index}": row for index, row in enumerate(report.get("rounds", []))}
    return _format_measures(f"Model {report['model']}", report, {"final": report} | rounds, True)


def build_comparison_report(model: TrainedModel) -> dict[str, Any] | None:
    """Return the evaluation reports of `selectors.find_comparison`, by its field names."""
    from parsing.selectors import find_comparison

    if not (comparison := find_comparison(model)):
        return None
    return {name: build_evaluation_report(row.pk) for name, row in comparison._asdict().items()}


def format_comparison_report(report: dict[str, Any], show_secondary: bool = False) -> str:
    old, new = report["baseline"], report["evaluation"]
    changes = {
        name: f"{new[name] - old[name]:+,.{0 if isinstance(new[name], int) else 1}f}"
        for name in (*new["leading_measures"], *new["secondary_measures"])
        if old[name] is not None
    }
    columns = {f"model {old['model']}": old, f"model {new['model']}": new, "change": changes}
    subject = f"Models {old['model']} and {new['model']}"
    return _format_measures(subject, new, columns, show_secondary)


def _format_measures(
    subject: str, report: dict[str, Any], columns: dict[str, dict[str, Any]], show_secondary: bool
) -> str:
    """Return a table of the measures that apply to `report`, with `columns` by heading."""
    from parsing.engine.metrics import MEASURES

    lines = [f"{subject} on {format_count(report['images'], 'test image')}, in percent:"]
    title_width = max(len(measure.title) for measure in MEASURES.values())

    def format_row(title: str, values: Iterable[float | str | None]) -> str:
        return f"  {title:{title_width}}" + "".join(
            f"{_format_cell(value):>11}" for value in values
        )

    def format_rows(names: Iterable[str]) -> list[str]:
        return [
            format_row(MEASURES[name].title, (column.get(name) for column in columns.values()))
            for name in names
        ]

    if len(columns) > 1:
        lines.append(format_row("", columns))
    lines += format_rows(report["leading_measures"])
    if show_secondary:
        lines += ["", *format_rows(report["secondary_measures"])]
    if report["left_out"]:
        lines.append(f"Excluded {format_count(report['left_out'], 'image')} used in training.")
    if report["warning"]:
        lines.append(report["warning"])
    return "\n".join(lines)


def _format_cell(value: float | str | None) -> str:
    if value is None or isinstance(value, str):
        return value or "n/a"
    return f"{value:,}" if isinstance(value, int) else f"{value:.1f}"

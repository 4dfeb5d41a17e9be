"""The measures that pages show for an evaluation, and the ranking of evaluations by them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from parsing.engine.metrics import MeasureSelection
from parsing.models import Evaluation, TrainedModel
from parsing.selectors import find_comparison

# Variants of `mask_ap`, which only an evaluation's summary and the comparison have room for.
AP_VARIANTS = ("mask_ap50", "mask_ap75")


@dataclass(frozen=True)
class ModelComparison:
    """Two models' evaluations on the same test images."""

    old: Evaluation
    new: Evaluation

    @property
    def rows(self) -> list[tuple[str, float | None, float | None, float | None]]:
        """(measure name, old value, new value, difference) for each column measure."""
        rows = []
        for name in get_column_measures(self.new):
            old_value, new_value = get_value(self.old, name), get_value(self.new, name)
            delta = None if old_value is None or new_value is None else new_value - old_value
            rows.append((name, old_value, new_value, delta))
        return rows


def get_value(evaluation: Evaluation, measure_name: str) -> float | None:
    return (evaluation.measures or {}).get(measure_name)


def get_measure_selection(evaluation: Evaluation) -> MeasureSelection:
    return _load_measure_selection(evaluation.pk, evaluation.created)


def get_column_measures(evaluation: Evaluation) -> list[str]:
    """Return the names of the measures for a table row. The first one ranks models."""
    return [name for name in get_measure_selection(evaluation).leading if name not in AP_VARIANTS]


def find_model_evaluation(model_id: int, evaluations: Sequence[Evaluation]) -> Evaluation | None:
    """Return the first of `evaluations` that is of this model and has no config overrides."""
    return next((row for row in evaluations if row.model_id == model_id and not row.changes), None)


def find_better_evaluation(
    baseline: Evaluation, evaluations: Sequence[Evaluation]
) -> Evaluation | None:
    """Return the best evaluation of another model on the same test images, if it beats `baseline`.

    Evaluations with config overrides are excluded, since activating a model does not apply them.
    """
    measure_names = get_column_measures(baseline)[:1]
    candidates = [
        row
        for row in evaluations
        if row.images_digest == baseline.images_digest and not row.changes
    ]
    best = max(
        [baseline, *candidates],
        key=lambda row: [get_value(row, name) or 0 for name in measure_names],
    )
    return best if best.model_id != baseline.model_id else None


def find_model_comparison(model: TrainedModel) -> ModelComparison | None:
    """Return the evaluations of `model` and its baseline on the same photos, if both exist."""
    comparison = find_comparison(model)
    return ModelComparison(comparison.baseline, comparison.evaluation) if comparison else None


@lru_cache(maxsize=1024)
def _load_measure_selection(evaluation_id: int, _created: datetime) -> MeasureSelection:
    """Cached, as an evaluation is immutable. `_created` tells apart ids that a restore reuses."""
    return Evaluation.objects.only("tally").get(pk=evaluation_id).measure_selection

"""Fill the tables from a dataset's stored evaluations."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from datasets.models import Dataset
from parsing.engine.config import Config
from parsing.models import Evaluation
from parsing.tables.layout import (
    ALL_ROWS,
    BASE_CONFIG,
    FIGURE_10,
    ROW_SETTING_KEYS,
    TABLES,
    Table,
    TableColumn,
    TableRow,
)


@dataclass(frozen=True)
class FilledRow:
    """`cells` and `paper_cells` have one string per column; with no evaluation, each cell is ""."""

    name: str
    evaluation: Evaluation | None
    cells: tuple[str, ...]
    paper_cells: tuple[str, ...]


@dataclass(frozen=True)
class FilledTable:
    """`changes` holds the settings that differ from `BASE_CONFIG` in every row."""

    number: int
    title: str
    columns: tuple[str, ...]
    rows: list[FilledRow]
    changes: dict[str, Any]


@dataclass(frozen=True)
class EvaluationGroup:
    """Comparable evaluations, and the `base_config` that each row's changes apply to."""

    base_config: Config
    evaluations_by_config: Mapping[Config, list[Evaluation]]

    @classmethod
    def from_evaluations(cls, base_config: Config, evaluations: list[Evaluation]) -> Self:
        evaluations_by_config = defaultdict(list)
        for evaluation in evaluations:
            evaluations_by_config[evaluation.config].append(evaluation)
        return cls(base_config, evaluations_by_config)

    def find_evaluation(self, row: TableRow) -> Evaluation | None:
        matches = self.evaluations_by_config.get(row.build_config(self.base_config), [])
        return next((match for match in matches if match.by_round or not row.round), None)

    def count_filled_rows(self) -> int:
        return sum(bool(self.find_evaluation(row)) for row in ALL_ROWS)

    def fill_table(self, table: Table) -> FilledTable:
        rows = []
        for row in table.rows:
            evaluation, measures = self.find_evaluation(row), None
            if evaluation:
                measures = evaluation.rounds[row.round] if row.round else evaluation.measures
            cells = tuple(_format_cell(column, measures, row) for column in table.columns)
            rows.append(FilledRow(row.name, evaluation, cells, row.paper_cells))
        defaults, settings = BASE_CONFIG.flatten(), self.base_config.flatten()
        changes = {key: value for key, value in settings.items() if value != defaults[key]}
        headings = tuple(column.heading for column in table.columns)
        return FilledTable(table.number, table.title, headings, rows, changes)


def get_tables(dataset: Dataset) -> list[FilledTable]:
    group = find_most_complete_group(dataset)
    return [group.fill_table(table) for table in TABLES]


def get_figure_10_evaluations(dataset: Dataset) -> dict[str, Evaluation]:
    """Return the evaluations whose per-class rates the paper's Figure 10 compares, by series."""
    group = find_most_complete_group(dataset)
    return {
        name: evaluation
        for name, row in FIGURE_10.items()
        if (evaluation := group.find_evaluation(row))
    }


def find_most_complete_group(dataset: Dataset) -> EvaluationGroup:
    """Return the group that fills the most rows; ties go to the latest.

    A group's evaluations share one training snapshot and one test snapshot.
    """
    evaluations = Evaluation.objects.filter(
        model__dataset=dataset, model__settings__evidence="classic", model__updated=False
    )
    by_snapshots: dict[tuple[int, int], list[Evaluation]] = defaultdict(list)
    for evaluation in evaluations.select_related("model"):
        by_snapshots[evaluation.model.snapshot_id, evaluation.snapshot_id].append(evaluation)
    groups = [
        EvaluationGroup.from_evaluations(base_config, members)
        for members in by_snapshots.values()
        for base_config in _list_base_configs(members)
    ]
    empty_group = EvaluationGroup(BASE_CONFIG, {})
    return max(groups, key=EvaluationGroup.count_filled_rows, default=empty_group)


def _list_base_configs(evaluations: list[Evaluation]) -> list[Config]:
    """Return the distinct model configs, with `ROW_SETTING_KEYS` reset to `BASE_CONFIG`."""
    defaults = {
        key: value for key, value in BASE_CONFIG.flatten().items() if key in ROW_SETTING_KEYS
    }
    configs = (evaluation.model.config.changed(defaults) for evaluation in evaluations)
    return list(dict.fromkeys(configs))


def _format_cell(column: TableColumn, measures: Mapping[str, Any] | None, row: TableRow) -> str:
    is_pixel_column = column.measures[0].startswith("per_")
    if not measures or not (is_pixel_column or row.changes["instances.rounds"]):
        return ""
    return " / ".join(_format_measure(measures[name], name) for name in column.measures)


def _format_measure(value: float | None, name: str) -> str:
    return "n/a" if value is None else f"{value:.{0 if name == 'instances' else 1}f}"

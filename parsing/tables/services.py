"""Train the models and run the evaluations that the tables are missing."""

from collections.abc import Callable, Mapping, Sequence

from datasets.models import Dataset
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from parsing.engine.config import Config
from parsing.models import Evaluation, TrainedModel
from parsing.services import evaluating, training
from parsing.tables.layout import BASE_CONFIG, ROW_SETTING_KEYS, Table, TableRow
from parsing.tables.selectors import EvaluationGroup, FilledTable

type JobWaiter = Callable[[str, Job], Job]
"""Takes a description and a job, waits for the job to succeed, and returns it."""


def fill_tables(
    dataset: Dataset,
    tables: Sequence[Table],
    changes: Mapping[str, object],
    wait_for_job: JobWaiter,
) -> list[FilledTable]:
    """Return `tables` filled in. Stored results are reused, so a second call resumes the first."""
    for key in changes.keys() & (ROW_SETTING_KEYS | {"evidence"}):
        raise UserError(f"Cannot override '{key}': each table row sets it. Remove it from --set.")
    base_config = BASE_CONFIG.changed(changes)
    # Train the full model first, because a dataset's first model becomes its active model.
    _ensure_model(dataset, base_config, "The full model", wait_for_job)
    evaluations = [
        _ensure_evaluation(
            dataset, base_config, row, f"Table {table.number}, {row.name}", wait_for_job
        )
        for table in tables
        for row in table.rows
    ]
    group = EvaluationGroup.from_evaluations(base_config, evaluations)
    return [group.fill_table(table) for table in tables]


def _ensure_model(
    dataset: Dataset, config: Config, description: str, wait_for_job: JobWaiter
) -> TrainedModel:
    if model := training.find_model(dataset, config):
        return model
    job = training.start_training(dataset, preset="paper", changes=config.flatten(), compare=False)
    return dataset.models.get(pk=wait_for_job(description, job).result["model"])


def _ensure_evaluation(
    dataset: Dataset, base_config: Config, row: TableRow, description: str, wait_for_job: JobWaiter
) -> Evaluation:
    model = _ensure_model(
        dataset, row.build_training_config(base_config), description, wait_for_job
    )
    changes, by_round = row.inference_changes, bool(row.round)
    if evaluation := evaluating.find_evaluation(model, changes, by_round):
        return evaluation
    job = evaluating.start_evaluation(model, changes=changes, by_round=by_round)
    return model.evaluations.get(pk=wait_for_job(description, job).result["evaluation"])

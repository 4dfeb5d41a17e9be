"""Train, update, activate and delete models."""

from collections.abc import Mapping

from django.contrib.auth.models import User
from django.db import transaction

from datasets.models import Dataset, Snapshot, Split
from datasets.snapshots import create_snapshot, load_snapshot
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import cancel_job, submit_job
from parsing import selectors
from parsing.engine.config import PRESETS, Config
from parsing.models import TrainedModel


class DuplicateTraining(UserError):
    """`model` already is the result of the requested training."""

    def __init__(self, model: TrainedModel) -> None:
        super().__init__(
            f"Model {model.pk} was already trained on the same images with the same settings."
            " Use it, or change a setting such as `seed`."
        )
        self.model = model


def start_training(
    dataset: Dataset,
    *,
    preset: str = "default",
    changes: Mapping[str, object] | None = None,
    activate: bool = False,
    compare: bool = True,
    user: User | None = None,
) -> Job:
    """Submit a job that trains on the current training set, with `changes` applied to `preset`.

    With `compare`, the job finally queues `evaluating.start_comparison`, and its result lists those
    jobs as `comparison_jobs`. Raises `DuplicateTraining` if the model exists.
    """
    if preset not in PRESETS:
        raise UserError(f"Unknown preset '{preset}'. The presets are: {', '.join(PRESETS)}.")
    config = PRESETS[preset].changed(changes or {})
    snapshot = _create_training_snapshot(dataset)
    return _submit_training(snapshot, preset, config, None, activate, compare, user)


def start_update(
    model: TrainedModel, *, activate: bool = False, compare: bool = True, user: User | None = None
) -> Job:
    """Submit a job that trains a new model incrementally from `model`, like `start_training`."""
    snapshot = _create_training_snapshot(model.dataset)
    if _is_trained_on(model, snapshot):
        raise UserError(
            f"The training images and classes of '{model.dataset}' have not changed since {model}"
            " was trained. Import more annotated photos, then update."
        )
    return _submit_training(snapshot, model.preset, model.config, model, activate, compare, user)


def find_model(dataset: Dataset, config: Config) -> TrainedModel | None:
    """Return a model trained from scratch on the current training set with `config`, or None."""
    return _find_duplicate(create_snapshot(dataset, Split.TRAIN), config, None)


def get_changed_settings(preset: str, config: Config) -> dict[str, object]:
    """Return the settings of `config` that differ from those of `preset`, by dotted key."""
    defaults = PRESETS[preset].flatten()
    return {key: value for key, value in config.flatten().items() if value != defaults[key]}


@transaction.atomic
def activate_model(model: TrainedModel) -> None:
    lock_dataset(model.dataset_id).models.filter(active=True).update(active=False)
    if not TrainedModel.objects.filter(pk=model.pk).update(active=True):
        raise UserError(f"Model {model.pk} has been deleted.")
    model.active = True


@transaction.atomic
def delete_model(model: TrainedModel) -> None:
    """Delete a model with its evaluations and parses, and cancel the jobs that use it."""
    other_models = lock_dataset(model.dataset_id).models.exclude(pk=model.pk)
    if other_models.exists() and not other_models.filter(active=True).exists():
        raise UserError(f"Model {model.pk} is the active one. Activate another before deleting it.")
    for job in Job.objects.filter_active().filter_by_resource(model.resource):
        cancel_job(job)
    model.delete()


def lock_dataset(dataset_id: int) -> Dataset:
    """Return the dataset, row-locked until commit to serialize changes to its set of models."""
    return Dataset.objects.select_for_update(no_key=True).get(pk=dataset_id)


def _create_training_snapshot(dataset: Dataset) -> Snapshot:
    snapshot = create_snapshot(dataset, Split.TRAIN)
    if not snapshot.size:
        raise UserError(
            f"Dataset '{dataset}' has no annotated training images. Import some, or move images"
            " to the train split in the admin."
        )
    classes = load_snapshot(snapshot.pk).classes
    if len(classes) < 2:
        description = f"only one class, '{classes[0].name}'" if classes else "no class"
        raise UserError(
            f"Dataset '{dataset}' has {description}; training needs at least two. Annotate another"
            " class, or in the admin make the pixels outside every object background."
        )
    return snapshot


def _is_trained_on(model: TrainedModel, snapshot: Snapshot) -> bool:
    """Return whether `snapshot` equals the training set of `model`, except for class names."""

    def describe_snapshot(snapshot_id: int) -> object:
        classes = [(item.id, item.kind) for item in load_snapshot(snapshot_id).classes]
        return classes, selectors.compute_snapshot_digest(snapshot_id)

    return model.snapshot_id == snapshot.pk or (
        model.image_count == snapshot.size
        and describe_snapshot(model.snapshot_id) == describe_snapshot(snapshot.pk)
    )


def _find_duplicate(
    snapshot: Snapshot, config: Config, previous_model: TrainedModel | None
) -> TrainedModel | None:
    candidates = snapshot.dataset.models.filter(
        settings=config.flatten(), previous=previous_model, updated=previous_model is not None
    )
    return next((model for model in candidates if _is_trained_on(model, snapshot)), None)


@transaction.atomic
def _submit_training(
    snapshot: Snapshot,
    preset: str,
    config: Config,
    previous_model: TrainedModel | None,
    activate: bool,
    compare: bool,
    user: User | None,
) -> Job:
    config.crf.check_installed()
    dataset = lock_dataset(snapshot.dataset_id)
    params = {
        "dataset": dataset.pk,
        "snapshot": snapshot.pk,
        "settings": config.flatten(),
        "previous": previous_model.pk if previous_model else None,
    }
    # A repeated request, for example after a restart, returns the active job.
    active_jobs = Job.objects.filter_active().filter(kind="train", params__contains=params)
    if job := active_jobs.first():
        job.params["activate"] |= activate
        active_jobs.filter(pk=job.pk).update(params=job.params)
        return job
    if duplicate := _find_duplicate(snapshot, config, previous_model):
        raise DuplicateTraining(duplicate)
    if previous_model:
        title, resources = f"Update {previous_model} of {dataset}", previous_model.resources
    else:
        changes = [f"{key}={value}" for key, value in get_changed_settings(preset, config).items()]
        title = f"Train on {dataset} ({', '.join([preset, *changes])})"
        resources = [dataset.resource]
    params |= {"preset": preset, "activate": activate, "compare": compare}
    return submit_job("train", params, title=title, owner=user, uses=resources)

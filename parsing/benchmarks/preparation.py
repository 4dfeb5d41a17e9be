"""Produce the model to benchmark, with the same jobs that a user would run."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from datasets.generated.classes import long_tailed
from datasets.generated.collection import write_collection
from datasets.models import Dataset
from ftsite import storage
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from parsing.cache import CACHE_PREFIX
from parsing.models import TrainedModel
from parsing.services.evaluating import start_evaluation
from parsing.services.training import start_training

# The size of LM+SUN, the paper's largest dataset.
TRAIN_COUNT = 45_176
TEST_COUNT = 500
CLASS_COUNT = 232

IMAGE_SHAPE = (64, 96)


def require_cold_start() -> None:
    if Dataset.objects.exists() or any(storage.list_files(CACHE_PREFIX)):
        raise UserError(
            "Stored photos and cached features would shorten the timings. Set FT_HOME to a new "
            "directory, or pass --dataset to measure an existing model."
        )


@contextmanager
def generate_scaled_collection(scale: float) -> Iterator[Path]:
    """Yield a temporary zip of generated scenes, with `scale` times LM+SUN's image counts."""
    train_count, test_count = (max(2, round(scale * count)) for count in (TRAIN_COUNT, TEST_COUNT))
    with tempfile.TemporaryDirectory(dir=settings.FT_HOME) as directory:
        path, classes = Path(directory, "scale.zip"), long_tailed(CLASS_COUNT)
        yield write_collection(path, train_count, test_count, shape=IMAGE_SHAPE, classes=classes)


def train_and_evaluate(
    import_job: Job, preset: str, changes: Mapping[str, object], wait_for_job: Callable[[Job], Job]
) -> TrainedModel:
    """Wait for `import_job`, then train, evaluate and return a model of its dataset."""
    dataset = Dataset.objects.get(pk=wait_for_job(import_job).result["dataset_id"])
    training_job = wait_for_job(
        start_training(dataset, preset=preset, changes=changes, compare=False)
    )
    model = dataset.models.get(pk=training_job.result["model"])
    wait_for_job(start_evaluation(model))
    return model

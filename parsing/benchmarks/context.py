"""The inputs that all benchmark parts share: a trained model, test data and sample sizes."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property

from datasets.models import Split
from datasets.snapshots import create_snapshot
from datasets.storage.photo_files import read_photo
from ftsite.errors import UserError
from parsing.benchmarks.client import HttpClient, open_client
from parsing.benchmarks.memory import MemoryMonitor
from parsing.engine.structures.collection import Example
from parsing.jobs.training import create_examples
from parsing.models import TrainedModel
from parsing.services.evaluating import list_unseen_images

CORE_COUNT = len(os.sched_getaffinity(0))


@dataclass
class BenchmarkContext:
    """`memory_monitor` is set if this run trained `model`. `exit_stack` closes after the run."""

    model: TrainedModel
    memory_monitor: MemoryMonitor | None
    exit_stack: ExitStack
    photo_count: int
    request_count: int
    max_test_images: int | None
    training_set_sizes: Sequence[int]
    held_out_class_names: Sequence[str]

    @cached_property
    def test_examples(self) -> list[Example]:
        """The test images that the model was not trained on, sorted by photo hash."""
        dataset = self.model.dataset
        images = list_unseen_images(self.model, create_snapshot(dataset, Split.TEST).pk)
        if not images:
            raise UserError(f"Dataset '{dataset}' has no test image to benchmark with.")
        return create_examples(sorted(images, key=lambda image: image.photo_hash))

    @property
    def evaluation_examples(self) -> list[Example]:
        """The test images that accuracy is measured on."""
        return self.test_examples[: self.max_test_images]

    @cached_property
    def photo_files(self) -> list[bytes]:
        """The original bytes of the photos that every timing uses."""
        examples = self.test_examples[: self.photo_count]
        return [read_photo(example.photo_hash) for example in examples]

    @cached_property
    def client(self) -> HttpClient:
        return self.exit_stack.enter_context(open_client())

"""Support for training and evaluating in this process, without writing to the service."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from django.conf import settings

from datasets.photo import Photo
from datasets.scene import SceneClass
from parsing.benchmarks.context import BenchmarkContext
from parsing.cache import StorageCache
from parsing.engine.metrics import Tally, tally
from parsing.engine.store import Arrays, FolderStore
from parsing.engine.structures.result import ParseResult
from parsing.engine.truth import draw_truth


class OverlayStore(FolderStore):
    """Writes to `directory`. Reads fall back to the service's cache."""

    def __init__(self, directory: str) -> None:
        super().__init__(directory)
        self.fallback = StorageCache()

    def has(self, key: str) -> bool:
        return super().has(key) or self.fallback.has(key)

    def get(self, key: str) -> Arrays:
        return super().get(key) if super().has(key) else self.fallback.get(key)


@contextmanager
def open_temporary_store(*, cold: bool) -> Iterator[FolderStore]:
    """Yield a store that is deleted on exit. Unless `cold`, it also reads the service's cache."""
    with tempfile.TemporaryDirectory(dir=settings.FT_HOME) as directory:
        yield FolderStore(directory) if cold else OverlayStore(directory)


def evaluate_parser(
    context: BenchmarkContext,
    parse_photo: Callable[[Photo], ParseResult],
    classes: Sequence[SceneClass],
) -> Tally:
    """Return the total tally of `parse_photo` over `context.evaluation_examples`."""
    return Tally.total(
        tally(parse_photo(example.photo()), draw_truth(example.scene(), classes), classes)
        for example in context.evaluation_examples
    )

"""The duration of an incremental update, using test images as the added photos."""

from parsing.benchmarks import Metrics
from parsing.benchmarks.context import BenchmarkContext
from parsing.benchmarks.experiments import open_temporary_store
from parsing.benchmarks.jobs import get_elapsed_seconds
from parsing.benchmarks.timing import time_call
from parsing.engine.structures.collection import Collection
from parsing.engine.training import train
from parsing.jobs.model_cache import load_parser
from parsing.jobs.training import load_collection

ADDED_IMAGE_COUNT = 10


def run_benchmark(context: BenchmarkContext) -> Metrics:
    collection = load_collection(context.model.snapshot_id)
    added_examples = context.test_examples[:ADDED_IMAGE_COUNT]
    extended = Collection(collection.classes, [*collection.examples, *added_examples])
    parser, training_job = load_parser(context.model), context.model.job
    # Warm up: a running worker already has its libraries and the encoder loaded.
    parser.parse(added_examples[0].photo())
    with open_temporary_store(cold=False) as store:
        elapsed_seconds = time_call(lambda: train(extended, parser.config, store, parser.model))[1]
    return {
        "added_images": len(added_examples),
        "seconds": elapsed_seconds,
        "training_seconds": get_elapsed_seconds(training_job) if training_job else None,
    }

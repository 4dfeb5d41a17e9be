"""The learning curve: accuracy by training set size, with a linear probe as the baseline."""

from functools import partial

import numpy as np

from parsing.benchmarks import Metrics
from parsing.benchmarks.context import BenchmarkContext
from parsing.benchmarks.experiments import evaluate_parser, open_temporary_store
from parsing.benchmarks.linear_probe import LinearProbe
from parsing.benchmarks.timing import time_call
from parsing.engine.model import Model
from parsing.engine.pipeline import Parser
from parsing.engine.store import Store
from parsing.engine.structures.collection import Collection
from parsing.engine.training import train
from parsing.jobs.model_cache import load_parser
from parsing.jobs.training import load_collection

PIXEL_MEASURES = "per_pixel", "per_class", "miou"


def run_benchmark(context: BenchmarkContext) -> Metrics:
    """Train on nested random subsets. The last row of the curve is `context.model` itself."""
    collection, parser = load_collection(context.model.snapshot_id), load_parser(context.model)
    indices = np.random.default_rng(parser.config.seed).permutation(len(collection.examples))
    # Warm up: a running worker already has its libraries and the encoder loaded.
    parser.parse(context.test_examples[0].photo())
    rows = []
    for size in sorted(size for size in context.training_set_sizes if size < len(indices)):
        examples = [collection.examples[index] for index in indices[:size]]
        subset = Collection(collection.classes, examples)
        with open_temporary_store(cold=True) as store:
            model, training_seconds = time_call(partial(train, subset, parser.config, store))
            row = _evaluate_model(context, subset, model, store)
            rows.append(row | {"training_seconds": training_seconds})
    with open_temporary_store(cold=False) as store:
        row = _evaluate_model(context, collection, parser.model, store)
        rows.append(row | {"training_seconds": None})
    return {"test_images": len(context.evaluation_examples), "curve": rows}


def _evaluate_model(
    context: BenchmarkContext, collection: Collection, model: Model, store: Store
) -> Metrics:
    """Return the measures of `model` and of a linear probe trained on the same `collection`."""
    measures = evaluate_parser(context, Parser(model).parse, collection.classes).measures()
    row: Metrics = {"images": len(collection.examples)}
    row |= {name: measures[name] for name in (*PIXEL_MEASURES, "object_precision", "object_recall")}
    if model.config.evidence == "learned":
        probe = LinearProbe(collection, model, store)
        probe_measures = evaluate_parser(context, probe.parse_photo, collection.classes).measures()
        row |= {f"probe_{name}": probe_measures[name] for name in PIXEL_MEASURES}
    return row

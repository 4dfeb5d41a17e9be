"""A per-process LRU cache that keeps models and parsers loaded between jobs."""

from collections.abc import Mapping
from functools import lru_cache

from ftsite import storage
from ftsite.errors import UserError
from parsing.cache import StorageCache
from parsing.engine.config import Config
from parsing.engine.model import Model
from parsing.engine.pipeline import Parser
from parsing.models import TrainedModel

MAX_CACHED_MODELS = 2


def get_trained_model(model_id: int) -> TrainedModel:
    try:
        return TrainedModel.objects.get(pk=model_id)
    except TrainedModel.DoesNotExist:
        raise UserError(f"Model {model_id} has been deleted.") from None


def load_model(model: TrainedModel) -> Model:
    return _load_cached_model(model.file)


def load_parser(model: TrainedModel, changes: Mapping[str, object] | None = None) -> Parser:
    """Return the parser of `model`, with `changes` overriding its inference settings."""
    config = load_model(model).config.override_for_inference(changes) if changes else None
    return _load_cached_parser(model.file, config)


def create_caching_parser(model: TrainedModel, config: Config) -> Parser:
    """Return a parser that caches intermediate results, which related evaluations then reuse."""
    return Parser(load_model(model), config, StorageCache())


@lru_cache(MAX_CACHED_MODELS)
def _load_cached_model(storage_name: str) -> Model:
    return Model.from_bytes(storage.read_file(storage_name))


@lru_cache(MAX_CACHED_MODELS)
def _load_cached_parser(storage_name: str, config: Config | None) -> Parser:
    return Parser(_load_cached_model(storage_name), config)

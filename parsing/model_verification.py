"""Run a model once, to load its libraries or to check that an untrusted one works."""

import numpy as np

from datasets.photo import Photo
from ftsite.errors import UserError
from parsing.engine.model import Model
from parsing.engine.pipeline import Parser

NOISE_SHAPE = (96, 128)


def parse_noise(parser: Parser, thread_count: int | None = None) -> None:
    """Parse a small random image, which triggers JIT compilation and lazy initialization."""
    noise = np.random.default_rng(0).integers(0, 256, (*NOISE_SHAPE, 3), np.uint8)
    parser.parse(Photo(noise, NOISE_SHAPE), thread_count=thread_count)


def load_untrusted_parser(
    model: Model, changes: dict[str, str], thread_count: int | None = None
) -> Parser:
    """Return a parser of `model`. Raises `UserError` if its arrays do not fit the networks.

    With a `thread_count`, the model must also parse an image.
    """
    config = model.config.override_for_inference(changes)
    config.crf.check_installed()
    try:
        parser = Parser(model, config)
        if thread_count:
            parse_noise(parser, thread_count)
    except (LookupError, RuntimeError, ValueError, TypeError) as error:
        raise UserError(f"The model file is damaged: {error!r:.200}") from error
    return parser

"""Command-line arguments that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from datasets.selectors import get_dataset
from parsing.models import TrainedModel


def add_dataset_argument(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET", help="the dataset's name")


def add_model_option(parser: ArgumentParser, default_description: str = "the active one") -> None:
    parser.add_argument(
        "--model", type=int, metavar="ID", help=f"the model (default: {default_description})"
    )


def add_settings_option(parser: ArgumentParser, help: str) -> None:
    parser.add_argument(
        "--set", type=_parse_setting, action="append", default=[], metavar="KEY=VALUE", help=help
    )


def add_activate_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--activate", action="store_true", help="make the new model the default for parsing"
    )


def add_encoder_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--encoder",
        type=lambda name: str(Path(name).resolve()) if Path(name).is_dir() else name,
        metavar="NAME_OR_DIR",
        help="the location of a model file's encoder, if it is not facebook/dinov2-* on the hub",
    )


def get_selected_model(options: dict[str, Any], *, default_latest: bool = False) -> TrainedModel:
    """Return the model `options["model"]` of `options["dataset"]`, or its active or latest one."""
    from parsing import selectors

    dataset = get_dataset(options["dataset"])
    if options["model"] is not None:
        return selectors.get_model_by_id(dataset, options["model"])
    return (selectors.get_latest_model if default_latest else selectors.get_active_model)(dataset)


def _parse_setting(text: str) -> tuple[str, str]:
    key, separator, value = text.partition("=")
    if not separator:
        raise ArgumentTypeError(f"expected KEY=VALUE, such as crf.kind=none, got '{text}'")
    return key.strip(), value.strip()

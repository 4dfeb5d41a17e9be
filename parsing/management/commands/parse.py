from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from ftsite.errors import UserError
from parsing.management import arguments
from parsing.management.output_command import OutputCommand, get_parse_arguments


class Command(OutputCommand):
    help = "Parse photos into label maps, instances and overlays, or into pre-labels for a tool."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "dataset", metavar="DATASET", help="the dataset's name, or a file from `export_model`"
        )
        parser.add_argument(
            "paths",
            nargs="*",
            type=Path,
            metavar="IMAGE_OR_FOLDER",
            help="photos, directories or zips (default: the dataset's unannotated photos)",
        )
        self.add_output_options(
            parser,
            format_help="write this format instead of STEM.png, STEM.json and STEM.overlay.jpg",
            format_required=False,
        )
        parser.add_argument(
            "--polygons", action="store_true", help="add each instance's polygons to STEM.json"
        )
        arguments.add_model_option(parser)
        arguments.add_encoder_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        self.requires_services = not _is_model_file(options["dataset"])
        super().handle(*args, **options)

    def run_command(self, **options: Any) -> dict[str, Any]:
        from parsing import inputs

        if _is_model_file(options["dataset"]):
            return self.parse_with_file(Path(options["dataset"]).expanduser(), options)
        if options["encoder"]:
            raise UserError("--encoder applies only to a model file.")
        model, paths = arguments.get_selected_model(options), options["paths"]
        if paths:
            batch_inputs = inputs.collect_from_paths(paths, options["out"])
        else:
            batch_inputs = inputs.collect_from_dataset(model.dataset)
        return self.write_parses(model, batch_inputs, options)

    def parse_with_file(self, path: Path, options: dict[str, Any]) -> dict[str, Any]:
        from parsing.inputs import collect_from_paths
        from parsing.local_batch import parse_locally
        from parsing.model_file import ModelFile
        from parsing.parse_options import ParseOptions

        if not path.is_file():
            raise UserError(f"There is no model file at {path}.")
        if options["model"] is not None or not options["paths"]:
            raise UserError("With a model file, give the photos to parse and no --model.")
        model_file = ModelFile.from_bytes(path.read_bytes(), options["encoder"])
        parse_options = ParseOptions.from_arguments(
            model_file.resolution.classes, **get_parse_arguments(options)
        )
        batch_inputs = collect_from_paths(options["paths"], options["out"])
        result = parse_locally(model_file, batch_inputs, parse_options)
        return self.extract_result(result | {"model": str(path), "dataset": None}, options["out"])


def _is_model_file(argument: str) -> bool:
    """Return whether `argument` has the extension of a model file, or starts like one.

    A safetensors file starts with an 8-byte length and a JSON object. Any other file may merely
    share its name with a dataset.
    """
    path = Path(argument).expanduser()
    if not path.is_file():
        return path.suffix == ".safetensors"
    with path.open("rb") as file:
        return path.suffix == ".safetensors" or file.read(10)[8:] == b'{"'

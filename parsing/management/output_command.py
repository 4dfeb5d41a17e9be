"""The base of `parse` and `export`: run a job and extract its download into `--out`."""

import os
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datasets.formats.writing import EXPORT_FORMATS, MASK_MODES
from datasets.text_formatting import format_count
from ftsite import commands, storage
from parsing.models import TrainedModel
from parsing.parse_options import SAM_MODES

if TYPE_CHECKING:
    from parsing.inputs import BatchInputs

MAX_LISTED_SKIPS = 20


class OutputCommand(commands.Command):
    requires_workers = True

    def add_output_options(
        self, parser: ArgumentParser, *, format_help: str, format_required: bool
    ) -> None:
        parser.add_argument(
            "--out",
            type=_parse_output_directory,
            required=True,
            metavar="DIR",
            help="the output directory",
        )
        parser.add_argument(
            "--format", choices=EXPORT_FORMATS, required=format_required, help=format_help
        )
        parser.add_argument(
            "--min-score",
            type=float,
            default=0,
            metavar="S",
            help="drop instances with a lower score, from 0 to 1",
        )
        parser.add_argument(
            "--classes",
            action="append",
            default=[],
            metavar="A,B",
            help="keep only these classes in the parses; all others become background",
        )
        parser.add_argument(
            "--masks",
            choices=MASK_MODES,
            help="amodal masks include occluded parts (default: like the annotations)",
        )
        parser.add_argument(
            "--sam", choices=SAM_MODES, help="refine edges with SAM (default: the model's setting)"
        )

    def write_parses(
        self, model: TrainedModel, batch_inputs: BatchInputs, options: dict[str, Any]
    ) -> dict[str, Any]:
        from parsing.services.batches import start_batch

        job = start_batch(model, batch_inputs, **get_parse_arguments(options))
        return self.extract_result(self.follow_job(job).result, options["out"])

    def extract_result(self, result: dict[str, Any], output_directory: Path) -> dict[str, Any]:
        """Extract and delete the zip `result["file"]`, and return the command's result."""
        from datasets.exporting.extraction import extract_download

        result = dict(result)
        storage_name = result.pop("file")
        try:
            files = extract_download(storage_name, output_directory)
        finally:
            storage.delete_file(storage_name)
        return result | {"out": str(output_directory), "files": len(files)}

    def format_result(self, result: dict[str, Any]) -> str:
        output_summary = f"{format_count(result['files'], 'file')} in {result['out']}"
        if "parsed" not in result:
            return f"Exported {format_count(result['images'], 'image')}: {output_summary}."
        photo_count = format_count(result["parsed"], "photo")
        lines = [f"Parsed {photo_count} with model {result['model']}: {output_summary}."]
        skipped = result["skipped"]
        lines += [
            f"Skipped {skip['file']}: {skip['reason']}" for skip in skipped[:MAX_LISTED_SKIPS]
        ]
        if len(skipped) > MAX_LISTED_SKIPS:
            lines.append(f"Skipped {len(skipped) - MAX_LISTED_SKIPS:,} more, which --json lists.")
        return "\n".join(lines)


def get_parse_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """Return the command's options that are arguments of `ParseOptions.from_arguments`."""
    names = "format", "min_score", "classes", "masks", "sam", "polygons"
    return {name: options[name] for name in names if name in options}


def _parse_output_directory(text: str) -> Path:
    """Return the absolute path. Check write access now, because the job can take hours."""
    directory = Path(text).expanduser().resolve()
    ancestor = next(path for path in (directory, *directory.parents) if os.access(path, os.F_OK))
    if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
        raise ArgumentTypeError(f"{ancestor} is not a writable directory")
    return directory

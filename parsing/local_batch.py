"""Parse photos with a model file in this process, without a database or a worker."""

import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from datasets.storage.uploads import UPLOAD_PREFIX
from datasets.storage.zip_files import open_zip_writer
from ftsite.errors import UserError
from parsing.inputs import BatchInputs, InputReader, InputReference, count_parsed_photos
from parsing.model_file import ModelFile, has_amodal_masks
from parsing.model_verification import load_untrusted_parser
from parsing.parse_options import ParseOptions
from parsing.parse_output import ParsedPhoto, ParseWriter, PhotoFile


def parse_locally(
    model_file: ModelFile, batch_inputs: BatchInputs, options: ParseOptions
) -> dict[str, Any]:
    """Return what a batch job's result holds: `file` (a zip in storage), `parsed` and `skipped`."""
    from rich.console import Console
    from rich.progress import track

    references = batch_inputs.assign_output_names(is_export=bool(options.format))
    reader, writer = InputReader(references), ParseWriter(model_file.resolution.classes, options)
    parser = load_untrusted_parser(model_file.model, options.config_changes)
    is_amodal = has_amodal_masks(model_file.model)
    failures: list[dict[str, str]] = []

    def parse_photos(references: Iterable[InputReference]) -> Iterator[ParsedPhoto]:
        for reference in references:
            try:
                file = PhotoFile(reference.name, reader.read_photo(reference))
                photo = file.photo
            except UserError as error:
                failures.append({"file": reference.display_name, "reason": str(error)})
                continue
            parse = model_file.resolution.remap_parse(parser.parse(photo))
            yield file, options.filter_parse(parse, is_amodal)

    storage_name, console = f"{UPLOAD_PREFIX}/{uuid.uuid4().hex}.zip", Console(stderr=True)
    with open_zip_writer(storage_name, compress=False) as sink:
        progress = track(references, "Parsing", console=console, disable=not console.is_terminal)
        fragment = writer.write_batch(parse_photos(progress), sink)
        parsed_count = count_parsed_photos(references, failures)
        writer.finish(lambda: [fragment], sink)
    reader.delete_uploads()
    return {
        "file": storage_name,
        "parsed": parsed_count,
        "skipped": batch_inputs.skipped + failures,
    }

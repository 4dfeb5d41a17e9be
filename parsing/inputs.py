"""Collect the inputs of a batch from directories, zips, uploads, a dataset or existing parses."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from django.core.files.uploadedfile import UploadedFile

from datasets.formats import limits
from datasets.formats.file_source import FileSource, open_source
from datasets.formats.writing import make_unique_names, make_unique_stems
from datasets.models import Dataset, Split
from datasets.photo import FORMAT_NAMES, check_new_image
from datasets.storage import uploads
from datasets.text_formatting import format_truncated_list
from ftsite.errors import UserError
from parsing.models import Parse

OVERLAY_SUFFIX = ".overlay.jpg"
OUTPUT_SUFFIXES = (OVERLAY_SUFFIX, ".png", ".json")
UNSUPPORTED_FILE_MESSAGE = f"The file extension is not that of a {FORMAT_NAMES} photo."


class InputReference(NamedTuple):
    """A reference to one photo. `BatchParse.inputs` stores it as a list: keep the field order.

    Output file names derive from `name`; reports use `display_name`. The photo is the dataset
    image `image_id`, the photo of the parse `parse_id`, or else the file `member` of the directory
    or zip at `location` (see `datasets.storage.uploads`). If `member` is empty, `location` is the
    photo itself.
    """

    name: str
    display_name: str
    image_id: int | None = None
    parse_id: int | None = None
    location: str = ""
    member: str = ""


@dataclass
class BatchInputs:
    """The photos to parse, and in `skipped` the `file` and `reason` of each known to be invalid."""

    references: list[InputReference] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)

    def assign_output_names(self, is_export: bool) -> list[InputReference]:
        """Return `references` with unique, safe names. Raises `UserError` if there are none."""
        if not self.references:
            message = f"There is no photo to parse. Give {FORMAT_NAMES} files."
            if skipped_files := [record["file"] for record in self.skipped]:
                message += f" Skipped: {format_truncated_list(skipped_files, 3)}."
            raise UserError(message)
        make_unique = make_unique_names if is_export else make_unique_stems
        names = make_unique([reference.name for reference in self.references])
        return [
            reference._replace(name=name)
            for reference, name in zip(self.references, names, strict=True)
        ]


class InputReader:
    """Reads the references that have a `location`, and keeps their zip files open."""

    def __init__(self, references: Iterable[InputReference]) -> None:
        locations = {reference.location for reference in references} - {""}
        self._local_copies = {location: uploads.LocalCopy(location) for location in locations}
        self._open_source = lru_cache(maxsize=4)(open_source)

    def read_photo(self, reference: InputReference) -> bytes:
        """Return the content of an image file. Raises `UserError` if it exceeds a limit."""
        data = self._read_file(reference)
        check_new_image(data)
        return data

    def _read_file(self, reference: InputReference) -> bytes:
        path = self._local_copies[reference.location].path
        if reference.member:
            return self._open_source(path).read_file(reference.member)
        try:
            limits.check_limit(path.stat().st_size, limits.MAX_FILE_BYTES, "file size")
            return path.read_bytes()
        except OSError as error:
            raise UserError(f"The file cannot be read: {error.strerror}.") from error

    def delete_uploads(self) -> None:
        for location in self._local_copies:
            uploads.delete_upload(location)


def collect_from_dataset(dataset: Dataset, split: str | None = Split.UNANNOTATED) -> BatchInputs:
    """Return the photos in `split`, or all of the dataset's if `split` is None."""
    images = dataset.images.filter(split=split) if split else dataset.images.all()
    references = [
        InputReference(name, name, image_id=pk) for pk, name in images.values_list("pk", "name")
    ]
    if not references:
        description = f"{split} photos" if split else "photos"
        raise UserError(
            f"Dataset '{dataset}' has no {description}. Import some into it, or choose others."
        )
    return BatchInputs(references)


def collect_from_parses(parse_ids: Iterable[int]) -> BatchInputs:
    """Return the photos of those `parse_ids` that have a result."""
    parses = Parse.objects.filter(pk__in=parse_ids, uncertainty__isnull=False).order_by("id")
    return BatchInputs(
        [InputReference(name, name, parse_id=pk) for pk, name in parses.values_list("pk", "name")]
    )


def collect_from_uploads(files: Sequence[UploadedFile]) -> BatchInputs:
    """Store and return `files`: one zip, or individual photos whose names may be duplicates."""
    names = [file.name or "photo" for file in files]
    if len(files) == 1 and names[0].lower().endswith(".zip"):
        location = uploads.save_upload(files)
        try:
            return _collect_from_source(open_source(uploads.LocalCopy(location).path), location, "")
        except UserError:
            uploads.delete_upload(location)
            raise
    for index, file in enumerate(files):
        file.name = f"{index}.upload"
    location = uploads.save_upload(files)
    return BatchInputs(
        [
            InputReference(name, name, location=location, member=f"{index}.upload")
            for index, name in enumerate(names)
        ]
    )


def collect_from_paths(paths: Sequence[Path], output_directory: Path) -> BatchInputs:
    """Return the photos at local `paths` (photos, directories or zips), minus previous outputs."""
    unique_paths = {path.resolve(): path for path in paths}.values()
    inputs_by_path = {
        path: _collect_from_path(path, output_directory.resolve()) for path in unique_paths
    }
    stem_counts = Counter(
        stem
        for inputs in inputs_by_path.values()
        for stem in set(map(_fold_stem, inputs.references))
    )
    has_collision = max(stem_counts.values(), default=0) > 1
    merged = BatchInputs()
    for path, inputs in inputs_by_path.items():
        # If a stem occurs under several paths, each path gets its own output subdirectory.
        subdirectory = _get_subdirectory_name(path) if has_collision else ""
        merged.references += [
            reference._replace(name=str(PurePosixPath(subdirectory, reference.name)))
            for reference in inputs.references
        ]
        merged.skipped += inputs.skipped
    return merged


def count_parsed_photos(references: list[InputReference], failures: list[dict[str, str]]) -> int:
    """Return the number of `references` that were parsed. Raises `UserError` if it is 0."""
    if len(failures) == len(references):
        messages = [f"{failure['file']}: {failure['reason']}" for failure in failures]
        raise UserError(f"No photo could be read. {format_truncated_list(messages, 3)}")
    return len(references) - len(failures)


def _collect_from_path(path: Path, output_directory: Path) -> BatchInputs:
    display_path = _sanitize_path(path)
    if not path.exists():
        raise UserError(f"There is no photo, directory or zip at {display_path}.")
    if not _is_container(path):
        location = uploads.share_with_workers(path)
        reference = InputReference(_sanitize_path(path.name), display_path, location=location)
        return BatchInputs([reference])
    source, root = open_source(path), path.resolve()
    outputs = set(_find_previous_outputs(source.names))
    if root in output_directory.parents:
        outputs.update(name for name in source.names if output_directory in (root / name).parents)
    return _collect_from_source(source, uploads.share_with_workers(path), display_path, outputs)


def _collect_from_source(
    source: FileSource, location: str, display_path: str, excluded_names: Container[str] = ()
) -> BatchInputs:
    skipped = [{"file": record.file, "reason": record.reason} for record in source.skip_log]
    inputs, image_names = BatchInputs([], skipped), set(source.image_names)
    for name in (name for name in source.names if name not in excluded_names):
        display_name = str(PurePosixPath(display_path, name))
        if name in image_names:
            reference = InputReference(name, display_name, location=location, member=name)
            inputs.references.append(reference)
        else:
            skipped.append({"file": display_name, "reason": UNSUPPORTED_FILE_MESSAGE})
    return inputs


def _find_previous_outputs(names: Sequence[str]) -> Iterator[str]:
    """Yield the `names` whose stem occurs with every one of `OUTPUT_SUFFIXES`."""
    existing_names = set(names)
    for name in names:
        if name.endswith(OVERLAY_SUFFIX):
            outputs = [name.removesuffix(OVERLAY_SUFFIX) + suffix for suffix in OUTPUT_SUFFIXES]
            if existing_names.issuperset(outputs):
                yield from outputs


def _get_subdirectory_name(path: Path) -> str:
    """Return the name of a directory or zip, or that of a photo's parent directory."""
    container_name = path.resolve().name.removesuffix(".zip") if _is_container(path) else ""
    return container_name or path.resolve().parent.name


def _is_container(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".zip"


def _fold_stem(reference: InputReference) -> str:
    return reference.name.rpartition(".")[0].casefold()


def _sanitize_path(path: Path | str) -> str:
    """Return `path` as valid UTF-8 text, with `?` for each undecodable byte."""
    return str(path).encode(errors="replace").decode()

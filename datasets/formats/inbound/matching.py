"""Matching of annotations to photos, and of photos to splits."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from posixpath import basename, splitext

from datasets import photo
from datasets.formats import syntax
from datasets.formats.class_names import sanitize_text
from datasets.formats.file_source import FileSource, get_stem, get_suffix
from datasets.formats.inbound import splits
from datasets.formats.inbound.path_resolver import PathResolver, normalize_path
from datasets.formats.inbound.raw_annotations import AnnotationEntry, ScanContext
from datasets.formats.report import SkipLog
from ftsite.errors import UserError

_OTHER_VOC_TASK_PATTERN = re.compile(r"ImageSets/(Main|Layout|Action)/")
_RENAME_SUFFIX_PATTERN = re.compile(r" \(\d+\)(?=\.\w+$)")


def match_photos(context: ScanContext, photo_names: list[str]) -> dict[str, AnnotationEntry]:
    """Return each annotated photo's entry, by name. An embedded photo is named after its file.

    A photo that is not in the collection is looked up in `context.known_photo_names`.
    """
    resolver, existing_names = PathResolver(photo_names), set(photo_names)
    known_resolver = PathResolver(context.known_photo_names)
    # A dataset stores a second photo with the name `a.jpg` as `a (2).jpg`.
    reused_names = {
        original: name
        for name in context.known_photo_names
        if (original := _RENAME_SUFFIX_PATTERN.sub("", name)) != name
    }

    def resolve_entry(entry: AnnotationEntry) -> str:
        if name := _resolve_photo(entry, resolver, context.skip_log):
            return name
        if entry.is_embedded:
            return _get_embedded_name(entry)
        path = normalize_path(entry.photo_path)
        if not (name := _resolve_photo(entry, known_resolver, context.skip_log)):
            missing_name = path if basename(path) else get_stem(entry.file)
            raise UserError(f"The image {missing_name} is not in the collection.")
        if name in reused_names:
            raise UserError(f"{name} and {reused_names[name]} match {path} equally well.")
        return name

    candidates_by_photo: defaultdict[str, list[AnnotationEntry]] = defaultdict(list)
    for entry in context.entries:
        with context.skip_log.catch_errors(entry.file, entry.object_name):
            candidates_by_photo[resolve_entry(entry)].append(entry)

    formats = list(dict.fromkeys(entry.format for entry in context.entries))
    entry_by_photo = {}
    for name, candidates in candidates_by_photo.items():
        components = set(name.split("/"))
        entry_by_photo[name], *duplicates = sorted(
            candidates,
            key=lambda entry: (
                not entry.labels and entry.format != "label-maps",
                entry.is_per_image and get_stem(entry.file).casefold() != get_stem(name).casefold(),
                formats.index(entry.format),
                entry.rank,
                -len(components & {*entry.file.split("/"), *entry.photo_path.split("/")}),
                entry.split is None,
                -len(entry.labels),
            ),
        )
        for entry in duplicates:
            with context.skip_log.catch_errors(entry.file, entry.object_name):
                # A copied annotation file retains the photo path of the original.
                embedded_name = _get_embedded_name(entry)
                if not entry.is_embedded or any(
                    embedded_name in names for names in (candidates_by_photo, entry_by_photo)
                ):
                    selected_file = entry_by_photo[name].file
                    raise UserError(f"{name} is also annotated in {selected_file}, which was read.")
                entry_by_photo[embedded_name] = entry
    for name, entry in entry_by_photo.items():
        entry.is_embedded &= name not in existing_names
    return entry_by_photo


def assign_splits(
    source: FileSource,
    photo_names: list[str],
    entry_by_photo: dict[str, AnnotationEntry],
    skip_log: SkipLog,
) -> dict[str, str]:
    """Return the split of each annotated photo that has one, by name.

    In order of precedence it comes from a split list, the annotation file or a directory name.
    """
    split_by_photo = {
        name: split
        for name, entry in entry_by_photo.items()
        if (
            split := entry.split
            or splits.find_directory_split(name)
            or splits.find_directory_split(entry.file)
        )
    }
    listed_splits = _read_split_lists(source, photo_names, entry_by_photo, skip_log)
    split_by_photo |= listed_splits
    if "test" in listed_splits.values() and "train" not in split_by_photo.values():
        return dict.fromkeys(entry_by_photo, "train") | split_by_photo
    return split_by_photo


def _read_split_lists(
    source: FileSource,
    photo_names: list[str],
    entry_by_photo: dict[str, AnnotationEntry],
    skip_log: SkipLog,
) -> dict[str, str]:
    """Return the split of each annotated photo in a list such as `train.txt`, by name."""
    split_by_file = {file: split for file in source.names if (split := splits.get_list_split(file))}
    if any("ImageSets/Segmentation/" in file for file in split_by_file):
        split_by_file = {
            file: split
            for file, split in split_by_file.items()
            if not _OTHER_VOC_TASK_PATTERN.search(file)
        }
    if not split_by_file:
        return {}
    photo_by_file = {
        entry.file: name for name, entry in entry_by_photo.items() if entry.is_per_image
    }
    resolvers = [PathResolver([*photo_names, *entry_by_photo]), PathResolver(photo_by_file)]
    listed_splits: dict[str, str] = {}
    # A photo in two lists gets the later split, so that no test photo is used for training.
    for file, split in sorted(split_by_file.items(), key=lambda pair: splits.SPLITS.index(pair[1])):
        with skip_log.catch_errors(file):
            lines = syntax.decode_text(source.read_file(file), file, skip_log).splitlines()
            for line in filter(None, map(sanitize_text, lines)):
                with skip_log.catch_errors(file, line):
                    resolved = _resolve_list_line(line, file, resolvers)
                    name = photo_by_file.get(resolved, resolved)
                    if name in entry_by_photo and listed_splits.setdefault(name, split) != split:
                        previous = listed_splits[name]
                        reason = f"The photo is also listed for {previous}; it is in {split}."
                        skip_log.add_entry(file, reason, line)
                        listed_splits[name] = split
    return listed_splits


def _resolve_photo(entry: AnnotationEntry, resolver: PathResolver, skip_log: SkipLog) -> str | None:
    """Return the photo of `entry`, or None. A sidecar's stem takes precedence over its content."""
    path = normalize_path(entry.photo_path)
    try:
        name = resolver.resolve_path(path, entry.file)
        if not name:
            name = _resolve_by_file_stem(entry, resolver)
        elif get_stem(entry.file).casefold() not in _get_sidecar_stems(name):
            with suppress(UserError):  # An ambiguous stem is weaker evidence than the path.
                name = _resolve_by_file_stem(entry, resolver) or name
        if not name:
            return None if entry.is_embedded else resolver.resolve_path_or_stem(path, entry.file)
    except UserError:
        if not entry.is_embedded:
            raise
        return None
    has_other_stem = get_stem(path).casefold() != get_stem(name).casefold()
    if entry.is_per_image and has_other_stem and get_suffix(path) in photo.SUFFIXES:
        reason = f"The file refers to {path}, but was matched to {name} by its own name."
        skip_log.add_entry(entry.file, reason)
    return name


def _get_sidecar_stems(photo_name: str) -> tuple[str, str]:
    """Return the case-folded stems of `a.json` and `a.jpg.json` for the photo `a.jpg`."""
    return get_stem(photo_name).casefold(), basename(photo_name).casefold()


def _get_embedded_name(entry: AnnotationEntry) -> str:
    suffix = get_suffix(entry.photo_path)
    return splitext(entry.file)[0] + (suffix if suffix in photo.SUFFIXES else ".jpg")


def _resolve_by_file_stem(entry: AnnotationEntry, resolver: PathResolver) -> str | None:
    """Return the photo that has the stem of a per-image annotation file, or None."""
    if not entry.is_per_image:
        return None
    path = splitext(entry.file)[0]
    name = resolver.resolve_stem(path, entry.file)
    return name or resolver.resolve_path(basename(path), entry.file)


def _resolve_list_line(line: str, file: str, resolvers: Iterable[PathResolver]) -> str:
    """Return the file that `line` of the split list `file` refers to, or "" for a comment."""
    # Some lists have a second column with the label map or a number.
    for path in dict.fromkeys([line.strip("\"',; "), re.split("[,; ]", line)[0]]):
        for resolver in resolvers:
            if name := resolver.resolve_path_or_stem(path, file):
                return name
    if line.startswith("#"):
        return ""
    raise UserError("The list names a photo that is not in the collection.")

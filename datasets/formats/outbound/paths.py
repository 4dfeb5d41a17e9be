"""The relative paths of exported files, generated from users' names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from posixpath import splitext

from datasets.formats.class_names import normalize_name, sanitize_text

# In bytes of UTF-8. These leave room below the limits in `relative_paths` for the directories,
# counters and suffixes that a format adds.
MAX_STEM_BYTES = 200
MAX_SUFFIX_BYTES = 10
MAX_NAME_BYTES = 600

_PHOTO_DIRECTORIES = ("images", "jpegimages", "default")


def make_unique_names(names: Iterable[str]) -> list[str]:
    """Return `make_unique_stems(names)`, without a photo directory such as `images` common to all.

    Exports add their own photo directory.
    """
    paths = [_sanitize_path(name).split("/") for name in names]
    if all(len(path) > 1 and normalize_name(path[0]) in _PHOTO_DIRECTORIES for path in paths):
        paths = [path[1:] for path in paths]
    return make_unique_stems(map("/".join, paths))


def make_unique_stems(names: Iterable[str]) -> list[str]:
    """Return valid export paths for `names` that are unique even ignoring case and extension."""
    split_paths = [splitext(_sanitize_path(name)) for name in names]
    used_keys = {normalize_name(base) for base, _ in split_paths}
    counters: defaultdict[str, int] = defaultdict(int)
    unique_paths = []
    for base, suffix in split_paths:
        key, name = normalize_name(base), base
        counters[key] += 1
        if counters[key] > 1:
            while normalize_name(name := f"{base}-{counters[key]}") in used_keys:
                counters[key] += 1
            used_keys.add(normalize_name(name))
        unique_paths.append(name + suffix)
    return unique_paths


def _sanitize_path(name: str) -> str:
    """Return `name` as a valid path. An over-long one loses its outermost directories."""
    components = list(filter(None, map(_sanitize_component, re.split(r"[/\\]", name))))
    path = components.pop() if components else "photo"
    while components and len(f"{components[-1]}/{path}".encode()) <= MAX_NAME_BYTES:
        path = f"{components.pop()}/{path}"
    return path


def _sanitize_component(component: str) -> str:
    stem, suffix = splitext(re.sub(r'[<>:"|?*]', "_", sanitize_text(component)).strip(". "))
    if len(suffix.encode()) > MAX_SUFFIX_BYTES:
        stem, suffix = stem + suffix, ""
    return (stem.encode()[:MAX_STEM_BYTES].decode(errors="ignore") + suffix).rstrip(". ")

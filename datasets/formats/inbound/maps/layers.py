"""Layouts with several binary masks per photo: one per class or one per object."""

import re
from collections import Counter
from dataclasses import dataclass
from posixpath import dirname

from datasets.formats.file_source import get_stem
from datasets.formats.inbound import splits
from datasets.formats.inbound.maps.files import MapFile
from datasets.formats.inbound.maps.paths import MAP_KEYWORD_PATTERN, split_words

_INSTANCE_ID_PATTERN = re.compile(r"\d+|[0-9a-f]{16,}|(mask|instance|obj|object)\d+", re.I)
_FILLER_WORDS = {"png", "jpg", "binary", "class", "classes", "ground", "instance", "instances"}


@dataclass(frozen=True)
class Layer:
    """A binary mask of the class `name`, or "" if unnamed. It may be a single object's mask."""

    map_file: MapFile
    name: str
    is_instance: bool


def find_layers(map_files: list[MapFile]) -> list[Layer]:
    """Return a layer per file if the paths name classes or number objects, else an empty list.

    The caller must check that the files are binary.
    """
    map_files = [map_file for map_file in map_files if map_file.photo_name]
    mask_counts = Counter(map_file.photo_name for map_file in map_files)
    has_several_masks = any(count > 1 for count in mask_counts.values())
    # A directory that the photo's path also has, or that all masks share, names no class.
    directories = [
        [
            directory
            for directory in dirname(map_file.path.name).split("/")
            if directory not in map_file.photo_name.split("/")
            and directory.lower() not in (map_file.path.key, _get_lower_stem(map_file))
        ]
        for map_file in map_files
    ]
    shared = set.intersection(*map(set, directories)) if directories else set()
    layers = []
    for map_file, own_directories in zip(map_files, directories, strict=True):
        tag_words = split_words(map_file.path.tag)
        words = [
            word
            for directory in own_directories
            if directory not in shared
            for word in split_words(directory)
            # "train" is a vehicle only beside other masks of the same photo.
            if mask_counts[map_file.photo_name] > 1 or not splits.parse_split_name(word)
        ]
        class_words = [word for word in tag_words if not _INSTANCE_ID_PATTERN.fullmatch(word)]
        name = "_".join(word for word in dict.fromkeys(words + class_words) if not _is_filler(word))
        layers.append(Layer(map_file, name, len(class_words) < len(tag_words)))
    names = {layer.name for layer in layers}
    if has_several_masks and any(layer.is_instance for layer in layers):
        return layers
    if "" in names or not (
        has_several_masks or len(names) > 1 or all(m.path.tag for m in map_files)
    ):
        return []
    # With one mask per photo, `batch1` and `batch2` are more probably not classes.
    return layers if has_several_masks or not re.search(r"\d", "".join(names)) else []


def _get_lower_stem(map_file: MapFile) -> str:
    return get_stem(map_file.photo_name).lower()


def _is_filler(word: str) -> bool:
    return word.lower() in _FILLER_WORDS or bool(MAP_KEYWORD_PATTERN.search(word.lower()))

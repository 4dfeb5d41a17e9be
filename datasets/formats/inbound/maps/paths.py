"""What an image's path says about its role (photo, label map or visualisation) and its photo."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from posixpath import basename, dirname, join

from datasets.formats.file_source import get_stem, get_suffix

LOSSLESS_SUFFIXES = (".png", ".tif", ".tiff", ".bmp")
MAP_KEYWORD_PATTERN = re.compile(
    r"label(?!l?ed|me|ing)|mask(?!ed)|annot(?!ated)|truth|trimap|segmentation|semantic|matte"
    r"|(?<![a-z])(gt(fine|coarse)?|segs?|ann|targets?|alpha)(?![a-z])"
)

_PHOTO_KEYWORD_PATTERN = re.compile(r"image|img|photo|picture")
_MAP_AFFIX_REGEX = r"gt(fine|coarse)?(_[a-z]+)?|(label|mask|seg|annot)[a-z]*(_?ids?)?"
_PHOTO_AFFIX_REGEX = r"leftimg8bit|image|img|photo|rgb|sat"
_PREFIX_PATTERN = re.compile(
    rf"^(?:(?P<map>gt|label|mask|seg)|{_PHOTO_AFFIX_REGEX})(?:[-_ ]|(?=\d))(?=.)"
)
_SUFFIX_PATTERN = re.compile(
    rf"(?<=.)[-_. ](?:(?P<map>{_MAP_AFFIX_REGEX}|l|m|lab)|{_PHOTO_AFFIX_REGEX}|jpe?g|png)$"
)
_ROLE_PATTERN = re.compile(rf"(?P<map>{_MAP_AFFIX_REGEX})(_viz)?|{_PHOTO_AFFIX_REGEX}")
_SEPARATOR_PATTERN = re.compile(r"[-_. ]+")


@dataclass(frozen=True)
class ImagePath:
    """The parts of the path `name`. A photo and the files derived from it have equal `key`s.

    `glob` is `name` with the key replaced by `*`: files that share it have the same role. `tag` is
    the text that tells several masks of one photo apart, such as "car" in `a_car.png`.
    """

    name: str
    key: str
    glob: str
    has_map_affix: bool
    tag: str = ""

    @cached_property
    def keyword_count(self) -> int:
        text = f"{dirname(self.name)}/{self.tag}".lower()
        return len(MAP_KEYWORD_PATTERN.findall(text)) + self.has_map_affix

    @cached_property
    def map_score(self) -> int:
        """A keyword score: positive for a label map's path and negative for a photo's."""
        photo_keywords = _PHOTO_KEYWORD_PATTERN.findall(dirname(self.name).lower())
        return 2 * self.keyword_count - len(photo_keywords)

    @property
    def is_lossless(self) -> bool:
        return get_suffix(self.name) in LOSSLESS_SUFFIXES


def parse_path(name: str) -> ImagePath:
    """Return the parts of `name`, without an affix such as `_mask` or `img_` in its key."""
    directory, stem = dirname(name), get_stem(name).lower()
    if role := _ROLE_PATTERN.fullmatch(stem):  # One directory per photo: `7/img.png`, `7/mask.png`.
        glob = join(dirname(directory), "*" if directory else "", basename(name))
        return ImagePath(name, f"{directory}/", glob, bool(role["map"]))
    suffix = _SUFFIX_PATTERN.search(stem)
    end = suffix.start() if suffix else len(stem)
    prefix = _PREFIX_PATTERN.match(stem[:end])
    start = prefix.end() if prefix else 0
    glob = join(directory, f"{stem[:start]}*{get_stem(name)[end:]}{get_suffix(name)}")
    has_map_affix = any(affix and affix["map"] for affix in (prefix, suffix))
    return ImagePath(name, stem[start:end], glob, has_map_affix)


def group_paths(names: Iterable[str], known_names: Iterable[str]) -> dict[str, list[ImagePath]]:
    """Return the paths by key, the most probable photo first.

    One of `known_names` is included only if no path with its key is already a probable photo.
    """
    groups: defaultdict[str, list[ImagePath]] = defaultdict(list)
    for path in map(parse_path, names):
        groups[path.key].append(path)
    orphan_keys = [
        key
        for key, paths in groups.items()
        if len(paths) == 1 or all(path.keyword_count and path.is_lossless for path in paths)
    ]
    known_paths = {path.key: path for path in map(parse_path, known_names)}
    photo_keys = groups.keys() | known_paths.keys()
    for key in orphan_keys:
        if key not in known_paths:
            for path in list(groups[key]):
                if tagged := _split_tag(path, photo_keys):
                    groups[key].remove(path)
                    groups[tagged.key].append(tagged)
    for key, path in known_paths.items():
        paths = groups.get(key, [])
        is_photo_present = len(paths) > 1 and not all(path.keyword_count for path in paths)
        if paths and not is_photo_present and all(other.name != path.name for other in paths):
            paths.append(path)
    return {
        key: sorted(paths, key=lambda path: (path.map_score, bool(path.tag)))
        for key, paths in groups.items()
        if paths
    }


def split_words(text: str) -> list[str]:
    return [word for word in _SEPARATOR_PATTERN.split(text) if word]


def _split_tag(path: ImagePath, keys: Container[str]) -> ImagePath | None:
    """Return `path` under one of `keys` that starts its stem or names a directory, or None."""
    stem, suffix = get_stem(path.name), get_suffix(path.name)
    for separator in reversed(list(_SEPARATOR_PATTERN.finditer(stem))):
        key = parse_path(stem[: separator.start()] + suffix).key
        if key in keys and key != path.key:
            tag = stem[separator.end() :]
            glob = join(dirname(path.name), f"*{separator[0]}{re.sub(r'\d+', '*', tag)}{suffix}")
            return replace(path, key=key, glob=glob, tag=tag)
    directories = path.name.split("/")[:-1]
    for depth in reversed(range(len(directories))):
        directory_key = "/".join([*directories[: depth + 1], ""])
        for key in (directory_key, parse_path(directories[depth] + suffix).key):
            if key in keys and key != path.key:
                glob = "/".join(
                    [*directories[:depth], "*", *directories[depth + 1 :], f"*{suffix}"]
                )
                return replace(path, key=key, glob=glob, tag=stem)
    return None

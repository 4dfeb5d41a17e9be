"""Recognition of split names in the names of lists, directories and annotation files."""

import re
from functools import lru_cache

SPLITS = ("train", "val", "test", "unused")

_SPLIT_REGEX = r"(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)"
_NOUN_REGEX = r"(?:set|split|list|data|images?|imgs?|labels?|masks?|annot|annotations?|coco)"
_NAME_PATTERN = re.compile(rf"(?:.*[-_. ])?{_SPLIT_REGEX}(?:[-_ ]?\d{{4}}|[-_ ]?{_NOUN_REGEX}\d?)?")
_LIST_FILE_PATTERN = re.compile(rf"(?:{_SPLIT_REGEX}(?:[-_ ]?{_NOUN_REGEX}\d?)?|(unused))\.txt")


@lru_cache(maxsize=4096)
def parse_split_name(name: str) -> str | None:
    """Return the split in a `name` such as `Validation` or `instances_val2017`, or None."""
    name = name.strip().lower()
    if re.search(r"train[-_ ]?(val|test)", name):
        return None
    return _get_matched_split(_NAME_PATTERN.fullmatch(name))


def find_directory_split(path: str) -> str | None:
    """Return the split of the innermost directory in `path` that is named after one, or None."""
    return next(filter(None, map(parse_split_name, path.split("/")[-2::-1])), None)


def get_list_split(path: str) -> str | None:
    """Return the split if `path` is a split list such as `train.txt`, else None."""
    return _get_matched_split(_LIST_FILE_PATTERN.fullmatch(path.rpartition("/")[2].lower()))


def _get_matched_split(match: re.Match[str] | None) -> str | None:
    return match[match.lastindex or 0] if match else None

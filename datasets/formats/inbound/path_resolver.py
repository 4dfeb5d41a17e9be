"""Resolution of paths that were written on another machine or before the files were moved."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from datasets.formats.file_source import get_stem
from datasets.formats.inbound import splits
from ftsite.errors import UserError


class PathResolver:
    """Resolves only to one of `names`, so that no path or URL can escape the collection.

    `referrer` is the file that contains the path. An ambiguous path raises `UserError`.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self._by_basename: defaultdict[str, set[str]] = defaultdict(set)
        self._by_stem: defaultdict[str, set[str]] = defaultdict(set)
        self._by_directory_key: defaultdict[str, set[str]] = defaultdict(set)
        self._directories = {posixpath.dirname(name).casefold() for name in self._names}
        for name in self._names:
            self._by_basename[posixpath.basename(name).casefold()].add(name)
            self._by_stem[get_stem(name).casefold()].add(name)
            for key in _get_directory_keys(name):
                self._by_directory_key[key].add(name)

    def resolve_path(self, path: str, referrer: str) -> str | None:
        """Return the file that `path` refers to, or None."""
        path = normalize_path(path)
        exact_name = posixpath.normpath(posixpath.join(posixpath.dirname(referrer), path))
        if exact_name in self._names:
            return exact_name
        candidates = self._by_basename.get(posixpath.basename(path).casefold())
        return self._select_candidate(candidates, path, referrer)

    def resolve_stem(self, path: str, referrer: str) -> str | None:
        """Return the file that `path`, which has no extension, refers to, or None."""
        path = normalize_path(path)
        candidates = self._by_stem.get(posixpath.basename(path).casefold())
        return self._select_candidate(candidates, path, referrer)

    def resolve_path_or_stem(self, path: str, referrer: str) -> str | None:
        """Return the file for a `path` whose extension may be missing or incorrect, or None."""
        return (
            self.resolve_path(path, referrer)
            or self.resolve_stem(path, referrer)
            or self.resolve_stem(posixpath.splitext(path)[0], referrer)
        )

    def _select_candidate(
        self, candidates: set[str] | None, path: str, referrer: str
    ) -> str | None:
        if not candidates:
            return None
        split = splits.parse_split_name(get_stem(referrer))
        for key in [*_get_directory_keys(path), *_get_directory_keys(referrer), f"/{split}"]:
            candidates = candidates & self._by_directory_key.get(key, candidates) or candidates
        candidates = {
            name for name in candidates if not self._is_in_sibling_directory(name, path, referrer)
        }
        if len(candidates) < 2:
            return next(iter(candidates), None)
        basename = posixpath.basename(path)
        exact_matches = {
            name for name in candidates if basename in (get_stem(name), posixpath.basename(name))
        }
        best, *others = sorted(
            exact_matches or candidates, key=lambda name: (name.count("/"), name)
        )
        best_keys = set(_get_directory_keys(best))
        if all(best_keys < set(_get_directory_keys(other)) for other in others):
            return best
        raise UserError(f"{best} and {others[0]} match {path} equally well.")

    def _is_in_sibling_directory(self, name: str, path: str, referrer: str) -> bool:
        """Return whether `path` names an existing sibling of the directory of `name`."""
        requested = posixpath.basename(posixpath.dirname(path)).casefold()
        sibling = posixpath.join(posixpath.dirname(posixpath.dirname(name)).casefold(), requested)
        return (
            bool(requested)
            and requested not in _get_directory_keys(name)
            and sibling in self._directories
            and sibling != posixpath.dirname(referrer).casefold()
        )


def normalize_path(path: str) -> str:
    return unicodedata.normalize("NFC", path.strip().replace("\\", "/"))


def _get_directory_keys(path: str) -> list[str]:
    """Return the directory names in `path`, innermost first, and then its split as `/<split>`.

    The slash prevents a collision with a directory name.
    """
    split = splits.find_directory_split(path)
    return [*path.casefold().split("/")[-2::-1], *([f"/{split}"] if split else [])]

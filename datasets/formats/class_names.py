"""Normalisation of class names, choice of their canonical spelling, and reserved names."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from datasets.scene import BACKGROUND, Kind

IGNORE = "__ignore__"

_BACKGROUND_ALIASES = {BACKGROUND, "_background_", "__background__"}
_UNPRINTABLE_PATTERN = re.compile("[\x00-\x1f\x7f\u200b\ufeff\ufffe\uffff\ud800-\udfff]+")


@dataclass(frozen=True)
class NamedClass:
    """A class as the files define it. It is `listed` if a class table has it, used or not.

    It is `ignored` if an export's manifest excludes it from training and evaluation.
    """

    name: str
    id: int | None = None
    kind: Kind | None = None
    listed: bool = True
    ignored: bool = False


def sanitize_text(text: str) -> str:
    """Return `text` in NFC and stripped, with unprintable characters replaced by a space."""
    return unicodedata.normalize("NFC", _UNPRINTABLE_PATTERN.sub(" ", text)).strip()


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Return a comparison key that ignores case, surrounding whitespace and Unicode form."""
    casefolded = unicodedata.normalize("NFKC", sanitize_text(name)).casefold()
    key = unicodedata.normalize("NFKC", casefolded)
    return BACKGROUND if key in _BACKGROUND_ALIASES else key


def merge_classes(
    listed_classes: Iterable[NamedClass], label_counts: Counter[str]
) -> list[NamedClass]:
    """Return one class per normalised name, excluding the reserved names.

    The spelling is that of `listed_classes`, else the most frequent in `label_counts`.
    """
    classes: dict[str, NamedClass] = {}
    used_ids: set[int | None] = set()
    for listed_class in listed_classes:
        key = normalize_name(listed_class.name)
        merged = classes.get(key, NamedClass(sanitize_text(listed_class.name)))
        if merged.id is None and listed_class.id not in used_ids:
            merged = replace(merged, id=listed_class.id)
            used_ids.add(listed_class.id)
        classes[key] = replace(merged, kind=merged.kind or listed_class.kind)
    spelling_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for label, count in label_counts.items():
        spelling_counts[normalize_name(label)][sanitize_text(label)] += count
    for key, counts in sorted(spelling_counts.items()):
        classes.setdefault(key, NamedClass(counts.most_common(1)[0][0], listed=False))
    return [merged for key, merged in classes.items() if key not in ("", BACKGROUND, IGNORE)]

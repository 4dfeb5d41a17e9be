"""Classification of image files as label maps or photos, by path and then by pixel statistics."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from posixpath import basename, dirname, join, relpath

import numpy as np

from datasets.formats.file_source import FileSource, get_stem
from datasets.formats.inbound import pixel_maps
from datasets.formats.inbound.maps.paths import ImagePath, group_paths, parse_path
from datasets.formats.inbound.path_resolver import PathResolver, normalize_path
from datasets.formats.inbound.raw_annotations import ScanContext
from ftsite.errors import UserError

# A label map has few distinct values, and most pixels equal their horizontal neighbour.
MAX_DISTINCT_VALUES = 1024
MIN_EQUAL_NEIGHBOUR_FRACTION = 0.8
# In a JPEG, noise leaves most pixels in a few coarse colour bins.
MAX_LOSSY_BINS = 8
MIN_LOSSY_BIN_FRACTION = 0.8

_MAX_SUSPECT_VALUES = 32
_MAX_SUSPECT_GLOBS = 20
_AUXILIARY_MAP_PATTERN = re.compile(
    r"instance|object|watershed|(?<![a-z])(colou?r(ed)?|rgb|geo(labels)?)(?![a-z])", re.I
)
_VISUALIZATION_PATTERN = re.compile(
    r"visuali[sz]|overla[yi]|preview|(?<![a-z])(vi[sz]|blend(ed)?|thumb(nail)?s?)(?![a-z])", re.I
)


@dataclass(frozen=True)
class MapFile:
    """A label map. `photo_path` is relative to it; `photo_name` is "" if that is unresolved."""

    path: ImagePath
    photo_path: str
    photo_name: str


def find_label_maps(context: ScanContext) -> list[MapFile]:
    """Claim the label maps and visualisations, and return the maps that hold classes."""
    images = {name for name in context.source.image_names if name not in context.claimed_files}
    groups = group_paths(sorted(images), context.known_photo_names)
    _claim_visualizations(groups, images, context)
    paths_by_glob = defaultdict(list)
    for path in (path for paths in groups.values() for path in paths if path.name in images):
        paths_by_glob[path.glob].append(path)
    annotated_names = {basename(normalize_path(entry.photo_path)) for entry in context.entries}

    map_paths = [
        path
        for path in map(parse_path, context.get_unclaimed_files(".mat"))
        if path.keyword_count or path.key in groups
    ]
    for paths in paths_by_glob.values():
        pairs = (
            (path, other) for path in paths for other in groups[path.key][:2] if other is not path
        )
        # Classify the glob by one sample: the file whose counterpart is most likely a photo.
        sample, counterpart = min(
            pairs, key=lambda pair: (pair[1].map_score, bool(pair[1].tag)), default=(paths[0], None)
        )
        is_annotated = counterpart is None and basename(sample.name) in annotated_names
        if not is_annotated and _is_label_map(sample, counterpart, context.source):
            map_paths += paths
    mapped_keys = {path.key for path in map_paths}
    map_paths += [
        path
        for path in map(parse_path, context.get_unclaimed_files(".gif", ".npy"))
        if path.keyword_count and path.key in groups and path.key not in mapped_keys
    ]
    context.claimed_files.update(path.name for path in map_paths)

    photo_names = images - context.claimed_files
    resolvers = [PathResolver(photo_names), PathResolver(context.known_photo_names)]
    return [
        _resolve_map(path, groups.get(path.key, []), resolvers, context)
        for path in _select_class_maps(sorted(map_paths, key=lambda path: path.name), context)
    ]


def warn_of_suspect_photos(context: ScanContext, unannotated_names: Iterable[str]) -> None:
    """Add a warning for each glob of `unannotated_names` whose first file looks like a mask."""
    names_by_glob = defaultdict(list)
    for path in map(parse_path, unannotated_names):
        if path.is_lossless:
            names_by_glob[path.glob].append(path.name)
    for glob, names in islice(names_by_glob.items(), _MAX_SUSPECT_GLOBS):
        with suppress(UserError):
            pixel_map = pixel_maps.read_label_image(context.source.read_photo(names[0]))
            if _is_piecewise_constant(pixel_map) and (
                1 < len(pixel_maps.find_unique_values(pixel_map.values)) <= _MAX_SUSPECT_VALUES
            ):
                context.warnings.append(
                    f"The files {glob} ({len(names):,}) look like masks, but match no photo and "
                    "were read as photos. Give each mask its photo's stem, in a directory `masks`."
                )


def _claim_visualizations(
    groups: dict[str, list[ImagePath]], images: set[str], context: ScanContext
) -> None:
    """Claim the overlays of photos that are present, removing them from `groups` and `images`."""
    globs = set()
    for paths in groups.values():
        counts = [len(_VISUALIZATION_PATTERN.findall(path.name)) for path in paths]
        if counts[0] == min(counts) or not paths[counts.index(min(counts))].keyword_count:
            for path, count in zip(list(paths), counts, strict=True):
                if count > min(counts) and path.name in images:
                    paths.remove(path)
                    images.remove(path.name)
                    context.claimed_files.add(path.name)
                    globs.add(path.glob)
    for glob in sorted(globs):
        context.skip_log.add_entry(
            glob, "These files were skipped as visualisations of the photos."
        )


def _is_label_map(sample: ImagePath, counterpart: ImagePath | None, source: FileSource) -> bool:
    """Return whether `sample` is a label map, given another image with the same key."""
    score_margin = sample.map_score - (counterpart.map_score if counterpart else 0)
    has_map_path = score_margin > 0 and sample.keyword_count > 0
    if has_map_path and counterpart:
        return _has_map_content(source, sample, strict=False)
    if score_margin < 0 or (counterpart and counterpart.tag and not sample.tag):
        return False
    if not sample.is_lossless:
        return False
    if counterpart and counterpart.is_lossless and _has_map_content(source, counterpart):
        return False
    return bool(has_map_path or counterpart) and _has_map_content(source, sample)


def _has_map_content(source: FileSource, path: ImagePath, strict: bool = True) -> bool:
    """Return whether the image is piecewise constant and has few values.

    If not `strict`, either condition suffices for a lossless file, and an unreadable one passes.
    """
    with suppress(UserError):
        data = source.read_photo(path.name)
        # A photo with transparent corners has a binary alpha channel too.
        pixel_map = pixel_maps.read_image(data) if strict else pixel_maps.read_label_image(data)
        is_constant = _is_piecewise_constant(pixel_map)
        if pixel_map.is_lossy:
            return is_constant
        has_few_values = (
            not pixel_map.is_colour
            or len(pixel_maps.find_unique_values(pixel_map.values)) <= MAX_DISTINCT_VALUES
        )
        return is_constant and has_few_values if strict else is_constant or has_few_values
    return not strict and path.is_lossless


def _is_piecewise_constant(pixel_map: pixel_maps.PixelMap) -> bool:
    values = pixel_map.values
    transition_count = np.count_nonzero(values[:, 1:] != values[:, :-1])
    if transition_count <= (1 - MIN_EQUAL_NEIGHBOUR_FRACTION) * values.size:
        return True
    if not pixel_map.is_lossy or transition_count > MIN_EQUAL_NEIGHBOUR_FRACTION * values.size:
        return False
    bin_counts = np.sort(np.unique(values & 0xF0F0F0, return_counts=True)[1])
    return bool(bin_counts[-MAX_LOSSY_BINS:].sum() >= MIN_LOSSY_BIN_FRACTION * values.size)


def _select_class_maps(map_paths: list[ImagePath], context: ScanContext) -> list[ImagePath]:
    """Return `map_paths` without instance maps and colour copies that duplicate a class map."""
    counts = {path.glob: len(_AUXILIARY_MAP_PATTERN.findall(path.glob)) for path in map_paths}
    min_counts: dict[str, int] = {}
    for path in map_paths:
        min_counts[path.key] = min(counts[path.glob], min_counts.get(path.key, counts[path.glob]))
    redundant_globs = {path.glob for path in map_paths if counts[path.glob] > min_counts[path.key]}
    for glob in sorted(redundant_globs):
        reason = "These maps were skipped because the same photos have class maps."
        context.skip_log.add_entry(glob, reason)
    return [path for path in map_paths if path.glob not in redundant_globs]


def _resolve_map(
    path: ImagePath, group: list[ImagePath], resolvers: list[PathResolver], context: ScanContext
) -> MapFile:
    """Return `path` with its photo, which is one of the unclaimed files in `group`."""
    stems = [get_stem(other.name) for other in group if other.name not in context.claimed_files]
    own_stem = get_stem(path.name)
    # `img_1.jpg` and `1.jpg` have the same key, so prefer the stem that the map's own contains.
    stem = max(stems, key=lambda stem: len(stem) * (stem in own_stem), default=own_stem)
    photo_path = join(dirname(path.name), stem)
    with suppress(UserError):  # `matching` reports an ambiguous path.
        for resolver in resolvers:
            if photo_name := resolver.resolve_stem(photo_path, path.name):
                return MapFile(
                    path, relpath(f"/{photo_name}", f"/{dirname(path.name)}"), photo_name
                )
    return MapFile(path, photo_path, "")

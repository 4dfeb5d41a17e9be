"""The classes of generated scenes."""

from datasets.scene import Kind, SceneClass

STUFF = (
    "sky",
    "mountain",
    "sea",
    "grass",
    "road",
    "sidewalk",
    "building",
    "house",
    "tree",
    "fence",
)
THINGS = ("car", "bus", "person", "truck", "boat", "streetlight", "sign", "bench", "dog")

THING_COLOURS = {
    "red": "d9453d",
    "blue": "2f6fc4",
    "white": "f1efe8",
    "yellow": "f2bf3a",
    "teal": "1f9c96",
    "orange": "ee8433",
    "black": "2b2e38",
    "green": "4d9e4a",
    "pink": "ee8fae",
    "silver": "aeb5bf",
    "navy": "25386b",
    "cream": "f3dfae",
    "violet": "7e57c2",
    "brown": "84563a",
    "mint": "97dcbc",
    "maroon": "7d2a3a",
    "azure": "63b8ee",
    "olive": "7f8435",
    "coral": "f7836b",
    "lime": "aed63f",
    "slate": "5a6878",
    "lilac": "bda5e0",
    "ochre": "bf8a2a",
    "magenta": "c93a98",
    "pine": "1f5c46",
    "sand": "cdb591",
}


def _create_classes(thing_names: list[str]) -> tuple[SceneClass, ...]:
    kind_by_name = dict.fromkeys(STUFF, Kind.STUFF) | dict.fromkeys(thing_names, Kind.THING)
    return tuple(
        SceneClass(class_id, name, kind_by_name[name])
        for class_id, name in enumerate(kind_by_name, 1)
    )


CLASSES = _create_classes(list(THINGS))


def long_tailed(count: int) -> tuple[SceneClass, ...]:
    """Return `count` classes: the stuff classes, then things split by colour, as in "red car"."""
    thing_names = [
        f"{colour_name} {thing_name}" for colour_name in THING_COLOURS for thing_name in THINGS
    ]
    min_count, max_count = len(STUFF) + 1, len(STUFF) + len(thing_names)
    if not min_count <= count <= max_count:
        raise ValueError(f"count is {count}, expected {min_count} to {max_count} classes.")
    return _create_classes(thing_names[: count - len(STUFF)])

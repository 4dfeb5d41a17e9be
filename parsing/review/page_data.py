"""Serialization of a draft's source for review mode's scripts."""

from datasets.formats.class_names import IGNORE
from datasets.models import AnnotationVersion, Dataset, Image
from datasets.palette import get_css_colour
from datasets.scene import BACKGROUND, Kind, Scene
from parsing.dashboard.viewer_data import Json
from parsing.review.outlines import serialize_object_outline
from parsing.review.payloads import Source
from parsing.review.selectors import load_source_scene

NEW_CLASS_COLOUR_COUNT = 32
UNLISTED_CLASS_COLOUR = "#8a8f9e"


def serialize_source(image: Image, source: Source) -> Json:
    """Return the `objects` of `source`, back to front, and the `classes` that they can have."""
    scene = load_source_scene(image, source)
    objects = [
        serialize_object_outline(scene, scene_object)
        | {
            "class_name": scene_object.label,
            "score": scene_object.score,
            "is_ignore_region": scene_object.ignore and scene_object.label != IGNORE,
        }
        for scene_object in scene.objects
    ]
    return {"objects": objects, "classes": _serialize_classes(image.dataset, scene)}


def serialize_newer_version(image: Image, version: AnnotationVersion) -> Json:
    """Return the version that made a draft stale."""
    author = f" by {version.user}" if version.user else ""
    description = (
        f"Version {version.number} ({version.get_source_display()}) was saved{author} "
        f"on {version.created:%-d %B at %H:%M} UTC."
    )
    source_data = serialize_source(image, Source(version=version.number))
    return source_data | {"id": version.number, "description": description}


def list_new_class_colours(dataset: Dataset) -> list[str]:
    """Return the colours that the next classes of `dataset` will have."""
    first_id = dataset.last_class_number + 1
    return [get_css_colour(first_id + offset) for offset in range(NEW_CLASS_COLOUR_COUNT)]


def _serialize_classes(dataset: Dataset, scene: Scene) -> list[Json]:
    """Return the classes by id, so that digit keys are stable, then the scene's other labels."""
    classes = {
        row.name: {
            "name": row.name,
            "kind": row.kind,
            "color": get_css_colour(0 if row.name == BACKGROUND else row.number),
            "aliases": row.aliases,
            "is_ignored": row.ignored,
            "is_choosable": True,
        }
        for row in dataset.classes.all()
    }
    for label in {scene_object.label for scene_object in scene.objects} - classes.keys():
        classes[label] = {
            "name": label,
            "title": "ignore region" if label == IGNORE else label,
            "kind": Kind.STUFF if label in (BACKGROUND, IGNORE) else Kind.THING,
            "color": UNLISTED_CLASS_COLOUR,
            "is_ignored": label == IGNORE,
            "is_choosable": False,
        }
    return list(classes.values())

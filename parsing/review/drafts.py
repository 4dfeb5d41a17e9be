"""Conversion of a draft to a scene. Independent of Django."""

from dataclasses import replace

from datasets.formats.class_names import IGNORE
from datasets.masks import rle
from datasets.masks.mask import Shape
from datasets.scene import Scene, SceneObject
from ftsite.errors import UserError
from parsing.review.payloads import Draft, DraftObject


def build_scene(draft: Draft, source: Scene) -> Scene:
    """Return `draft` as a scene. An order that was inferred stays so until it is edited."""
    objects = [build_object(draft_object, source) for draft_object in draft.objects]
    return replace(source, objects=objects, ordered=source.ordered or draft.is_reordered)


def build_object(draft_object: DraftObject, source: Scene) -> SceneObject:
    """Return the object. Whatever `draft_object` does not set is taken from `source`."""
    index, class_name = draft_object.source_index, draft_object.class_name
    if index is None and not draft_object.rle:
        raise UserError("An object needs a source_index or an rle.")
    if index is not None and index >= len(source.objects):
        raise UserError(f"source_index is {index}, expected less than {len(source.objects)}.")
    original = SceneObject(class_name) if index is None else source.objects[index]
    # A crowd region stays ignored under another class. A region with no class becomes an object.
    ignore = original.ignore and original.label != IGNORE
    scene_object = replace(original, label=class_name, ignore=ignore)
    if not draft_object.rle:
        return scene_object
    _validate_counts(draft_object.rle, source.shape)
    return replace(scene_object, polygons=(), rle=draft_object.rle, is_box=False)


def _validate_counts(counts: str, shape: Shape) -> None:
    is_terminated = not (ord(counts[-1]) - ord("0")) & 32
    if is_terminated:
        run_lengths, pixel_count = rle.decompress_counts(counts), shape[0] * shape[1]
        is_in_range = run_lengths.min() >= 0 and run_lengths.max() <= pixel_count
        if is_in_range and run_lengths.sum() == pixel_count:
            return
    raise UserError(f"rle does not encode a mask of {shape[1]}×{shape[0]} pixels.")

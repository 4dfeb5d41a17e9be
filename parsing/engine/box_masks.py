"""Derives training masks from box annotations with SAM. The annotations themselves never change."""

from dataclasses import replace
from functools import partial

import numpy as np

from datasets.masks import rle
from datasets.masks.mask import Mask
from datasets.scene import Kind, Scene
from ftsite.errors import UserError
from ftsite.jobs.stage import BatchContext, Stage
from parsing.engine.store import Arrays, Store, make_cache_key
from parsing.engine.structures.collection import Collection, Example

IMAGES_PER_BATCH = 8
HASH_SUFFIX = " derived"
SECONDS_PER_IMAGE = 3
# A SAM mask that fills less of its box has missed the object, so the box is kept.
MIN_FILL_FRACTION = 0.05


def has_box_annotations(collection: Collection) -> bool:
    """Return whether most things of a sample of `collection` were drawn as boxes."""
    thing_names = _list_thing_names(collection)
    is_box = [
        scene_object.is_box
        for example in collection.sample_examples()
        for scene_object in example.scene().objects
        if scene_object.label in thing_names and not scene_object.ignore
    ]
    return 2 * sum(is_box) > len(is_box)


class BoxMaskDeriver:
    """Stores one entry per image, which maps an object's index in its scene to a COCO RLE."""

    def __init__(self, collection: Collection, store: Store) -> None:
        self.collection, self.store = collection, store
        self.thing_names = _list_thing_names(collection)
        self.batches = collection.split_batches(IMAGES_PER_BATCH)

    def create_stage(self) -> Stage:
        seconds = SECONDS_PER_IMAGE * len(self.collection.examples)
        return Stage("Deriving masks from boxes", self._derive_batch, len(self.batches), seconds)

    def create_collection(self) -> Collection:
        """Return the collection with derived masks. Its scenes need the stage's output."""
        examples = [
            replace(
                example,
                annotation_hash=example.annotation_hash + HASH_SUFFIX,
                previous_annotation_hash=example.previous_annotation_hash
                and example.previous_annotation_hash + HASH_SUFFIX,
                scene=partial(self._load_scene, example),
            )
            for example in self.collection.examples
        ]
        return replace(self.collection, examples=examples)

    def count_masks(self) -> int:
        return sum(len(self._load_masks(example)) for example in self.collection.examples)

    def _make_key(self, example: Example) -> str:
        return make_cache_key(
            "box_masks", example.photo_hash, example.annotation_hash, sorted(self.thing_names)
        )

    def _load_masks(self, example: Example) -> dict[int, str]:
        arrays = self.store.get(self._make_key(example))
        return {int(index): counts.tobytes().decode() for index, counts in arrays.items()}

    def _load_scene(self, example: Example) -> Scene:
        scene = example.scene()
        objects = list(scene.objects)
        for index, counts in self._load_masks(example).items():
            objects[index] = replace(objects[index], polygons=(), rle=counts, is_box=False)
        return replace(scene, objects=objects)

    def _derive_batch(self, batch_context: BatchContext) -> None:
        from parsing.engine import device

        device.set_thread_count(batch_context.thread_count)
        for index in batch_context.iterate_with_progress(self.batches[batch_context.batch_index]):
            example = self.collection.examples[index]
            if not self.store.has(key := self._make_key(example)):
                self.store.put(key, self._derive_masks(example))

    def _derive_masks(self, example: Example) -> Arrays:
        from parsing.engine.sam import Prompt, crop_logits, load_sam

        scene = example.scene()
        box_masks = {
            index: mask
            for index, scene_object in enumerate(scene.objects)
            if scene_object.is_box
            and scene_object.label in self.thing_names
            and not scene_object.ignore
            if (mask := scene.compute_mask(scene_object)).area
        }
        if not box_masks:
            return {}
        try:
            sam = load_sam()
        except UserError as error:
            raise UserError(
                f"{error} With instances.sam=off, boxes are learned as masks."
            ) from error
        pixels, arrays = example.photo().pixels, {}
        embedding, scale = sam.embed_image(pixels), pixels.shape[0] / scene.height
        for index, box_mask in box_masks.items():
            top, left, bottom, right = (scale * edge for edge in box_mask.box)
            prompt = Prompt(box=(left, top, right, bottom))
            [[logits]] = sam.decode_prompts(embedding, [prompt], multimask=False).logits
            is_inside = box_mask.pixels & (crop_logits(logits, box_mask.box, scene.shape) > 0)
            if is_inside.sum() >= MIN_FILL_FRACTION * box_mask.area:
                counts = rle.encode(
                    Mask.from_array(is_inside, box_mask.top, box_mask.left), scene.shape
                )
                arrays[str(index)] = np.frombuffer(counts.encode(), np.uint8)
        return arrays


def _list_thing_names(collection: Collection) -> set[str]:
    return {
        scene_class.name for scene_class in collection.classes if scene_class.kind == Kind.THING
    }

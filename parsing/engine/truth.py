"""Ground truth: an annotated scene rasterised for training and evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from datasets.masks.mask import Mask, Shape
from datasets.scene import BACKGROUND, Scene, SceneClass

# Sentinel in `GroundTruth.labels`.
UNLABELLED = -1
# Sentinels in `GroundTruth.object_indices`.
NO_OBJECT = -1
IGNORED = -2
# The total size of the masks that one `GroundTruth` keeps in memory.
MAX_RETAINED_MASK_BYTES = 256 * 2**20


class _DeferredMask(Mask):
    """A copy of `mask` that calls `rasterize` on each access to `pixels`, to bound memory."""

    def __init__(self, mask: Mask, rasterize: Callable[[], Mask]) -> None:
        vars(self).update(top=mask.top, left=mask.left, box=mask.box, area=mask.area)
        self._rasterize = rasterize

    @property
    def pixels(self) -> NDArray[np.bool_]:
        return self._rasterize().pixels


@dataclass(frozen=True, eq=False)
class GroundTruthObject:
    """The label and amodal mask of `Scene.objects[scene_index]`."""

    scene_index: int
    label: int
    mask: Mask


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """A scene on a grid of (h, w) cells.

    Attributes:
        objects: the objects, back to front.
        labels: (h, w) visible label, or `UNLABELLED`.
        object_indices: (h, w) index of the visible object in `objects`, `NO_OBJECT`, or `IGNORED`
            where an ignore region is visible.
        is_ordered: whether the depth order was annotated, not inferred.
    """

    objects: list[GroundTruthObject]
    labels: NDArray[np.int16]
    object_indices: NDArray[np.int32]
    is_ordered: bool


def draw_truth(
    scene: Scene, classes: Sequence[SceneClass], shape: Shape | None = None
) -> GroundTruth:
    """Return `scene` rasterised at `shape` (default: its own), with labels that index `classes`.

    Objects with an empty mask are dropped. Those of a class not in `classes` become ignore regions.
    """
    shape = shape or scene.shape
    label_by_name = {scene_class.name: label for label, scene_class in enumerate(classes)}
    objects: list[GroundTruthObject] = []
    object_indices = np.full(shape, NO_OBJECT, np.int32)
    mask_bytes = 0
    for scene_index, scene_object in enumerate(scene.objects):
        mask = scene.compute_mask(scene_object, shape)
        if scene_object.label == BACKGROUND and not scene_object.ignore:
            mask.paint(object_indices, NO_OBJECT)
        elif scene_object.ignore or scene_object.label not in label_by_name:
            mask.paint(object_indices, IGNORED)
        elif mask.area:
            mask.paint(object_indices, len(objects))
            mask_bytes += mask.pixels.nbytes
            if mask_bytes > MAX_RETAINED_MASK_BYTES:
                mask = _DeferredMask(mask, partial(scene.compute_mask, scene_object, shape))
            objects.append(GroundTruthObject(scene_index, label_by_name[scene_object.label], mask))
    # IGNORED (-2) and NO_OBJECT (-1) index the last two entries of the lookup table.
    background_label = label_by_name.get(BACKGROUND, UNLABELLED)
    label_table = np.array(
        [*(scene_object.label for scene_object in objects), UNLABELLED, background_label], np.int16
    )
    return GroundTruth(objects, label_table[object_indices], object_indices, scene.ordered)

"""The result of parsing a photo, at its original size and with the dataset's class ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datasets.masks.mask import Shape
from datasets.scene import Scene, SceneClass, SceneObject


@dataclass(frozen=True)
class Instance:
    """One predicted object. Its id is its 1-based index in `ParseResult.instances`.

    Attributes:
        category: the predicted class.
        score: confidence in [0, 1].
        depth: depth layer; 0 is the farthest.
        bbox: x, y, width and height of the amodal mask, in pixels.
        rle: the amodal mask, as COCO compressed counts.
        occludes: ids of the instances that this one occludes.
        exemplar_index: the matching row of `Model.exemplars`, if any.
    """

    category: SceneClass
    score: float
    depth: int
    bbox: tuple[int, int, int, int]
    rle: str
    occludes: tuple[int, ...] = ()
    exemplar_index: int | None = None


@dataclass(frozen=True, eq=False)
class Explanation:
    """The intermediate results of one parse.

    Attributes:
        rounds: the result after each round of alternation. The first has the initial label map
            and no instances.
        class_ids: (k,) class id of each channel of `scores`.
        scores: (k, h, w) visible-class probability on the evidence grid, scaled to 0-255.
    """

    rounds: Sequence[ParseResult]
    class_ids: tuple[int, ...]
    scores: NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class ParseResult:
    """The label map and the ordered instances of one photo.

    Attributes:
        classes: the model's classes.
        labels: (height, width) class id of each pixel.
        instances: the predicted objects, back to front.
        retrieved_hashes: photo hashes of training images, by decreasing similarity.
        uncertainty: in [0, 1]. Photos with the highest values are the most useful to annotate.
        explanation: the intermediate results, if requested.
    """

    classes: tuple[SceneClass, ...]
    labels: NDArray[np.uint16]
    instances: Sequence[Instance]
    retrieved_hashes: Sequence[str] = ()
    uncertainty: float = 0.0
    explanation: Explanation | None = None

    @property
    def shape(self) -> Shape:
        return self.labels.shape[0], self.labels.shape[1]

    def to_scene(self) -> Scene:
        """Return the instances as a scene of scored objects."""
        objects = [
            SceneObject(instance.category.name, rle=instance.rle, score=instance.score)
            for instance in self.instances
        ]
        return Scene(self.shape[1], self.shape[0], objects)

    def as_json(self) -> dict[str, Any]:
        """Return the content of the `STEM.json` output file."""
        return {
            "width": self.shape[1],
            "height": self.shape[0],
            "classes": [
                {"id": scene_class.id, "name": scene_class.name} for scene_class in self.classes
            ],
            "instances": [
                {
                    "id": instance_id,
                    "label": instance.category.name,
                    "kind": instance.category.kind.value,
                    "score": round(instance.score, 4),
                    "depth": instance.depth,
                    "bbox": list(instance.bbox),
                    "segmentation": {"size": list(self.shape), "counts": instance.rle},
                    "occludes": list(instance.occludes),
                }
                for instance_id, instance in enumerate(self.instances, 1)
            ],
        }

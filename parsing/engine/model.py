"""A trained model and its file format: one safetensors file with all that inference needs."""

import json
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from datasets.scene import Kind, SceneClass
from ftsite.errors import UserError
from parsing.engine.config import Config
from parsing.engine.statistics import Statistics
from parsing.engine.store import (
    Arrays,
    add_prefix,
    deserialize_arrays,
    export_fields,
    import_fields,
    select_prefix,
    serialize_arrays,
)

FORMAT_VERSION = 2

# Field name -> key in the model file.
_EXEMPLAR_KEYS = {
    "image_index": "image",
    "object_index": "position",
    "label": "label",
    "box": "box",
}


@dataclass(frozen=True, eq=False)
class Exemplars:
    """The n training objects that a model references, one row each.

    Attributes:
        image_index: (n,) index into `Model.photo_hashes`.
        object_index: (n,) index into that image's `Scene.objects`.
        label: (n,) index into `Model.classes`.
        box: (n, 4) top, left, bottom, right, as fractions of the image size.
    """

    image_index: NDArray[np.int32]
    object_index: NDArray[np.int32]
    label: NDArray[np.int32]
    box: NDArray[np.float32]

    def to_arrays(self) -> Arrays:
        return export_fields(self, _EXEMPLAR_KEYS)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Exemplars:
        return cls(**import_fields(arrays, _EXEMPLAR_KEYS))


@dataclass(frozen=True, eq=False)
class Model:
    """A trained model.

    `photo_hashes` identifies the training images, in training order. The evidence source defines
    the keys of `weights`. Config keys are stored under their public names.
    """

    config: Config
    classes: tuple[SceneClass, ...]
    photo_hashes: tuple[str, ...]
    statistics: Statistics
    exemplars: Exemplars
    weights: Arrays
    derived_mask_count: int = 0
    """The number of training masks that SAM derived from box annotations."""

    def to_bytes(self) -> bytes:
        """Return the content of the model file."""
        metadata = {
            "format": FORMAT_VERSION,
            "config": self.config.model_dump(mode="json"),
            "classes": [
                {"id": scene_class.id, "name": scene_class.name, "kind": scene_class.kind}
                for scene_class in self.classes
            ],
            "images": self.photo_hashes,
            "derived_masks": self.derived_mask_count,
        }
        return serialize_arrays(
            {"about": np.frombuffer(json.dumps(metadata).encode(), np.uint8)}
            | add_prefix("statistics", self.statistics.to_arrays())
            | add_prefix("exemplars", self.exemplars.to_arrays())
            | add_prefix("weights", self.weights)
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Model:
        """Load a model file. Raises `UserError` if its format is newer than `FORMAT_VERSION`."""
        arrays = deserialize_arrays(data)
        metadata = json.loads(arrays["about"].tobytes())
        if metadata["format"] > FORMAT_VERSION:
            raise UserError(
                f"The model file has format version {metadata['format']}, expected at most"
                f" {FORMAT_VERSION}. Upgrade to a newer Finding Things to load it."
            )
        return cls(
            config=Config.model_validate(metadata["config"]),
            classes=tuple(
                SceneClass(row["id"], row["name"], Kind(row["kind"])) for row in metadata["classes"]
            ),
            photo_hashes=tuple(metadata["images"]),
            statistics=Statistics.from_arrays(select_prefix("statistics", arrays)),
            exemplars=Exemplars.from_arrays(select_prefix("exemplars", arrays)),
            weights=select_prefix("weights", arrays),
            derived_mask_count=metadata.get("derived_masks", 0),
        )

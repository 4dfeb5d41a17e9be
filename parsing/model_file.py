"""The portable model file: a model, with the names that its classes had when it was exported.

It is a safetensors file, so it holds only arrays and JSON. The one field that can refer to anything
outside the file is the encoder's name, which `ModelFile.from_bytes` restricts.
"""

import json
import re
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, Field, StringConstraints
from safetensors import SafetensorError

from datasets.formats.class_names import normalize_name, sanitize_text
from datasets.scene import BACKGROUND, SceneClass
from ftsite.errors import UserError
from parsing.class_resolution import ClassResolution
from parsing.engine.config import PRESETS
from parsing.engine.model import Model
from parsing.engine.store import deserialize_arrays, serialize_arrays

MODEL_FILE_SUFFIX = ".safetensors"
MAX_MODEL_FILE_BYTES = 4 * 2**30
MAX_CLASS_ID = 65_534
TRUSTED_ENCODER_PATTERN = re.compile(r"facebook/dinov2(-with-registers)?-(small|base|large|giant)")
# Masks are amodal by default if the training set has this many overlapping pairs per object. Pairs
# in the first overlap bin do not count: hand-drawn outlines of adjacent objects overlap slightly.
MIN_AMODAL_OVERLAP_RATE = 0.02

_LOAD_ERRORS = (SafetensorError, ValueError, LookupError, TypeError, AttributeError, RecursionError)

type Sha256 = Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]


class ExportMetadata(BaseModel):
    """The key "export" of the file's metadata. The field names are part of the file format."""

    preset: str = "default"
    classes: list[SceneClass]
    class_map: list[tuple[int, int]]
    earlier_photos: list[Sha256] = Field(default_factory=list)


@dataclass(frozen=True)
class ModelFile:
    """`resolution` maps the classes of `model` to those of its parses."""

    model: Model
    resolution: ClassResolution
    preset: str
    photo_hashes: list[str]

    @classmethod
    def from_bytes(cls, data: bytes, encoder: str | None = None) -> Self:
        """Validate and load an untrusted file. The user's `encoder` replaces the one it names."""
        try:
            metadata = json.loads(deserialize_arrays(data)["about"].tobytes())
            model = Model.from_bytes(data)
            export = ExportMetadata.model_validate(metadata["export"])
            resolution = ClassResolution(tuple(export.classes), dict(export.class_map))
            _validate_classes(model, resolution)
            hashes = [*model.photo_hashes, *export.earlier_photos]
            export = ExportMetadata.model_validate(dict(export) | {"earlier_photos": hashes})
        except _LOAD_ERRORS as error:
            detail = str(error).partition("\n")[0]
            raise UserError(
                f"The file is not an exported model, or it is damaged: {detail}"
            ) from error
        if encoder:
            model = replace(model, config=model.config.changed({"learned.encoder": encoder}))
        elif not TRUSTED_ENCODER_PATTERN.fullmatch(name := model.config.learned.encoder):
            message = f"The model file names the encoder {name!r}, expected facebook/dinov2-*."
            raise UserError(
                f"{message} If you trust it, pass it to the command as --encoder.",
                api_message=message,
            )
        preset = export.preset if export.preset in PRESETS else "default"
        return cls(model, resolution, preset, export.earlier_photos)


def add_export_metadata(data: bytes, export: ExportMetadata) -> bytes:
    """Return the stored model file `data` as a portable one."""
    arrays = deserialize_arrays(data)
    metadata = json.loads(arrays["about"].tobytes()) | {"export": export.model_dump(mode="json")}
    return serialize_arrays(
        arrays | {"about": np.frombuffer(json.dumps(metadata).encode(), np.uint8)}
    )


def has_amodal_masks(model: Model) -> bool:
    """Return whether the model's training annotations overlap enough to be amodal."""
    pairs = model.statistics.list_class_pairs()
    overlap_count = sum(sum(pair.overlap_counts[1:]) for pair in pairs)
    return overlap_count > MIN_AMODAL_OVERLAP_RATE * len(model.exemplars.label)


def _validate_classes(model: Model, resolution: ClassResolution) -> None:
    for classes in (model.classes, resolution.classes):
        if len({item.id for item in classes}) != len(classes):
            raise ValueError("a class id is repeated")
        for item in classes:
            if not 0 <= item.id <= MAX_CLASS_ID or (item.id == 0 and item.name != BACKGROUND):
                raise ValueError(f"class {item.name!r} has the invalid id {item.id}")
            if item.name != sanitize_text(item.name) or not normalize_name(item.name):
                raise ValueError(f"{item.name!r} is not a valid class name")
    if resolution.id_map.keys() != {item.id for item in model.classes} or (
        {*resolution.id_map.values()} != {item.id for item in resolution.classes}
    ):
        raise ValueError("the class map does not match the classes")
    if len(model.statistics.pixel_counts) != len(model.classes):
        raise ValueError("the statistics do not match the classes")

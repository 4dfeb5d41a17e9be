"""Digests that identify an exported prediction when it is imported unchanged.

A digest covers classes, masks and order, and is independent of the serialisation. It stays valid
when a tool saves the file again, and any edit to a pixel, a class or the order invalidates it.
`prediction_matching` recognises a prediction that has lost its digest or was converted.
"""

import hashlib
import json
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from posixpath import basename, dirname, join

import numpy as np
import tomli_w

from datasets.formats import syntax
from datasets.formats.class_names import normalize_name
from datasets.formats.file_source import FileSource
from datasets.masks.mask import Mask
from datasets.scene import Scene, SceneObject

MANIFEST_NAME = "findthings.toml"
SOFTWARE_NAME = "Finding Things"

_MANIFEST_HEADER = "# Written by Finding Things, and read again when this folder is imported.\n"


@dataclass(frozen=True)
class ExportManifest:
    """The file at the root of an export.

    `digests` maps a photo's path to a copy of its digest, for tools that drop unknown metadata.
    `ignored_classes` are the names of the classes excluded from training and evaluation.
    """

    background: bool | None = None
    digests: dict[str, str] = field(default_factory=dict)
    ignored_classes: list[str] = field(default_factory=list)

    @classmethod
    def from_bytes(cls, data: bytes) -> ExportManifest:
        fields = tomllib.loads(syntax.decode_text(data))
        digests = {path: str(digest) for path, digest in fields.get("predictions", {}).items()}
        background = bool(fields["background"]) if "background" in fields else None
        return cls(background, digests, list(map(str, fields.get("ignored_classes", []))))

    def to_bytes(self) -> bytes:
        fields: dict[str, object] = {"version": 1, "predictions": self.digests}
        if self.background is not None:  # TOML has no null.
            fields["background"] = self.background
        if self.ignored_classes:
            fields["ignored_classes"] = self.ignored_classes
        return (_MANIFEST_HEADER + tomli_w.dumps(fields)).encode()


def find_export_files(source: FileSource, file_name: str) -> set[str]:
    """Return the files named `file_name` that are beside an export's manifest."""
    manifests = [name for name in source.names if basename(name) == MANIFEST_NAME]
    return {join(dirname(name), file_name) for name in manifests}.intersection(source.names)


def compute_scene_digest(scene: Scene) -> str:
    return compute_digest(
        (scene_object.label, scene.compute_mask(round_vertices(scene_object)))
        for scene_object in scene.objects
    )


def round_vertices(scene_object: SceneObject) -> SceneObject:
    """Return the object with integer vertices, which undoes a tool's rounding of exported ones."""
    return replace(scene_object, polygons=tuple(map(np.rint, scene_object.polygons)))


def compute_digest(labelled_masks: Iterable[tuple[str, Mask]]) -> str:
    """Return "p" and 16 hex digits of the SHA-256 of the (label, mask) pairs, in their order."""
    hasher = hashlib.sha256()
    for label, mask in labelled_masks:
        hasher.update(json.dumps([normalize_name(label), *map(int, mask.box)]).encode())
        hasher.update(np.packbits(mask.pixels).tobytes())
    # The prefix stops tools from parsing an all-digit digest as a number.
    return f"p{hasher.hexdigest()[:16]}"

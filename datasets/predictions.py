"""The registry of exported predictions, which identifies them when a tool returns them unedited.

It is keyed by the photo's content, so it depends on no file name or metadata. The exception is a
frame that CVAT's auto-annotation passes as decoded pixels, which is keyed by its name and size.
"""

import hashlib
from collections.abc import Collection
from dataclasses import replace

from datasets.formats.file_source import get_stem
from datasets.formats.prediction_matching import create_fingerprint, restrict_fingerprint
from datasets.masks.mask import Shape
from datasets.models import ExportedPrediction
from datasets.scene import Scene


def record_prediction(photo_sha256: str, fingerprint: str, dataset_id: int | None = None) -> None:
    """Record a fingerprint for the users who can see `dataset_id`. A repeat has no effect."""
    row = ExportedPrediction(
        digest=hashlib.sha256(f"{photo_sha256} {fingerprint} {dataset_id}".encode()).hexdigest(),
        dataset_id=dataset_id,
        photo_sha256=photo_sha256,
        fingerprint=fingerprint,
    )
    ExportedPrediction.objects.bulk_create([row], ignore_conflicts=True)


def get_fingerprints(photo_sha256: str) -> list[str]:
    rows = ExportedPrediction.objects.filter(photo_sha256=photo_sha256)
    return list(rows.values_list("fingerprint", flat=True))


def record_frame_prediction(frame_name: str, scene: Scene, dataset_id: int) -> None:
    key = _compute_frame_key(frame_name, scene.shape)
    record_prediction(key, create_fingerprint(scene), dataset_id)


def get_frame_fingerprints(name: str, shape: Shape, class_names: Collection[str]) -> list[str]:
    """Return the predictions for frames of that file name and shape, limited to `class_names`.

    Auto-annotation drops the shapes whose label the task lacks, so their absence is not an edit.
    """
    fingerprints = get_fingerprints(_compute_frame_key(name, shape))
    restricted = (restrict_fingerprint(fingerprint, class_names) for fingerprint in fingerprints)
    return [fingerprint for fingerprint in restricted if fingerprint]


def _compute_frame_key(name: str, shape: Shape) -> str:
    """Return a value for `photo_sha256`. Exports change a frame's directory and suffix."""
    return hashlib.sha256(f"frame {shape[0]} {shape[1]} {get_stem(name)}".encode()).hexdigest()


def remove_scores(scene: Scene) -> Scene:
    """Return `scene` without scores, which would identify it as a prediction."""
    objects = [item if item.score is None else replace(item, score=None) for item in scene.objects]
    return replace(scene, objects=objects)

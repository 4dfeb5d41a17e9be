"""Conversion of read photos and annotations into staged rows and per-batch findings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from datasets.formats.class_names import normalize_name, sanitize_text
from datasets.formats.kind_inference import KindStatistics
from datasets.formats.prediction_matching import is_unedited_prediction
from datasets.formats.reading import ImportItem
from datasets.formats.report import SkipRecord
from datasets.importing.request import ImportOptions
from datasets.models import StagedImage
from datasets.patch_budget import compute_min_patch_area
from datasets.predictions import get_fingerprints, get_frame_fingerprints, remove_scores
from datasets.scene import Scene
from datasets.storage.annotations import SerializedScene, serialize_scene


@dataclass
class Findings:
    """What was observed while reading. Batches store it as JSON, and the publish stage sums it.

    Attributes:
        small_objects: By class alias, the names of the images with an object that is too small
            for the encoder, once per object.
        warnings: The names of the images that each warning applies to.
        tiles: Contact sheet tiles, as base64 JPEG files.
    """

    skip_records: list[dict[str, str]] = field(default_factory=list)
    kind_statistics: KindStatistics = field(default_factory=KindStatistics)
    object_count: int = 0
    ignore_region_count: int = 0
    small_objects: defaultdict[str, Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    warnings: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    tiles: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return {
            "skipped": self.skip_records,
            "kinds": self.kind_statistics.totals,
            "objects": self.object_count,
            "ignore_regions": self.ignore_region_count,
            "small_objects": self.small_objects,
            "warnings": self.warnings,
            "tiles": self.tiles,
        }

    def add_json(self, data: dict[str, Any]) -> None:
        """Add a batch's findings. One read before an upgrade has only the first three keys."""
        self.skip_records += data["skipped"]
        self.kind_statistics.add_totals(data["kinds"])
        self.ignore_region_count += data["ignore_regions"]
        self.object_count += data.get("objects", len(data["kinds"]))
        for alias, counts in data.get("small_objects", {}).items():
            self.small_objects[alias].update(counts)
        for warning, names in data.get("warnings", {}).items():
            self.warnings[warning] += names
        self.tiles += data.get("tiles", [])

    def add_scene(self, name: str, item: ImportItem, scene: Scene) -> None:
        self.kind_statistics.add_item(item, scene)
        min_area = compute_min_patch_area(scene.shape)
        for scene_object, area in zip(scene.objects, item.areas, strict=True):
            if scene_object.ignore:
                self.ignore_region_count += 1
                continue
            self.object_count += 1
            if area < min_area:
                self.small_objects[normalize_name(scene_object.label)][name] += 1


@dataclass
class StagedBatch:
    """The unsaved rows and findings of one batch. Photo bytes are not retained.

    `class_names` are the classes that the imported files declare or use.
    """

    options: ImportOptions
    class_names: Sequence[str] = ()
    is_own_export: bool = False
    images: list[StagedImage] = field(default_factory=list)
    scenes: list[SerializedScene] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)

    def add_item(self, item: ImportItem, sha256: str, perceptual_hash: int | None) -> None:
        empty_frames = self.options.empty_frames
        image = StagedImage(
            name=sanitize_text(item.name),
            sha256=sha256,
            height=item.shape[0],
            width=item.shape[1],
            perceptual_hash=perceptual_hash,
            stated_split=item.split or "",
            prediction=False,
            is_reviewed=item.is_reviewed if empty_frames == "auto" else empty_frames == "negative",
            has_stated_order=item.is_order_from_file or item.has_stated_layers,
            is_label_map=item.is_label_map and self.is_own_export,
        )
        self.images.append(image)
        for warning in dict.fromkeys(item.warnings):
            self.findings.warnings[warning].append(image.name)
        if (scene := item.scene) is None:
            return
        image.is_empty = not scene.objects
        # An export lists ground truth under a split. It may be a prediction that a user accepted.
        is_ground_truth = self.is_own_export and item.split and item.mark_matches is None
        fingerprints = get_fingerprints(sha256)
        fingerprints += get_frame_fingerprints(item.name, scene.shape, self.class_names)
        image.prediction = not self.options.accept_predictions and (
            item.is_prediction
            or is_unedited_prediction(
                scene,
                [] if is_ground_truth else fingerprints,
                mark_matches=item.mark_matches,
                is_label_map=item.is_label_map,
            )
        )
        serialized_scene = serialize_scene(
            scene if image.prediction else remove_scores(scene), item.covered_area
        )
        self.scenes.append(serialized_scene)
        image.annotation_id = serialized_scene.annotation.digest
        self.findings.add_scene(image.name, item, scene)


def serialize_skip_records(records: Iterable[SkipRecord]) -> list[dict[str, str]]:
    """Return `records` as JSON objects, without characters invalid in PostgreSQL or a terminal."""
    return [
        {
            "file": sanitize_text(record.file),
            "reason": sanitize_text(record.reason),
            "object": sanitize_text(record.object),
        }
        for record in records
    ]

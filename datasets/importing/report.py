"""The result of an import job."""

from dataclasses import dataclass, field
from typing import Any

from datasets.models import Split
from datasets.text_formatting import format_count

# The keys are stored in `Job.result` and returned by the API and `--json`. They must not change.
FIELDS_BY_JSON_KEY = {
    "dataset": "dataset_name",
    "dataset_id": "dataset_id",
    "dry_run": "dry_run",
    "format": "format",
    "images": "image_count",
    "objects": "object_count",
    "classes": "class_names",
    "splits": "split_counts",
    "background": "background",
    "coverage": "coverage",
    "added": "added_count",
    "replaced": "replaced_count",
    "unchanged": "unchanged_count",
    "ignore_regions": "ignore_region_count",
    "skipped": "skip_records",
    "notes": "notes",
    "id": "import_id",
    "warnings": "warnings",
    "replaced_images": "replaced_names",
    "empty_frames": "empty_frame_count",
    "negative_examples": "negative_example_count",
    "superseded": "superseded_count",
    "contact_sheet": "contact_sheet",
}


@dataclass(frozen=True)
class ImportReport:
    """The fields from `image_count` to `coverage` describe the whole dataset after the import.

    The added, replaced and unchanged counts sum to the number of images read. `skip_records`
    gives the `file`, `object` and `reason` of each input that was skipped or looks invalid.
    `notes` describes the automatic decisions, and `warnings` what is probably not as intended.
    `contact_sheet` is a storage name. Reports stored by format 1 lack the fields with defaults.
    """

    dataset_name: str
    dataset_id: int | None
    dry_run: bool
    format: str | None
    image_count: int
    object_count: int
    class_names: list[str]
    split_counts: dict[str, int]
    background: bool
    coverage: float
    added_count: int
    replaced_count: int
    unchanged_count: int
    ignore_region_count: int
    skip_records: list[dict[str, str]]
    notes: list[str]
    import_id: int | None = None
    warnings: list[str] = field(default_factory=list)
    replaced_names: list[str] = field(default_factory=list)
    empty_frame_count: int = 0
    negative_example_count: int = 0
    superseded_count: int = 0
    contact_sheet: str | None = None

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> ImportReport:
        return cls(**{name: data[key] for key, name in FIELDS_BY_JSON_KEY.items() if key in data})

    def to_json(self) -> dict[str, Any]:
        return {key: getattr(self, field_name) for key, field_name in FIELDS_BY_JSON_KEY.items()}

    @property
    def summary(self) -> list[str]:
        """The lines of text that precede the notes."""
        splits = ", ".join(
            f"{self.split_counts[split]:,} {split}" for split in Split if self.split_counts[split]
        )
        verb = "would hold" if self.dry_run else "holds"
        images = format_count(self.image_count, "image") + (f" ({splits})" if splits else "")
        objects = format_count(self.object_count, "object")
        classes = format_count(len(self.class_names), "class", "es")
        return [
            *(["Dry run: nothing was imported."] if self.dry_run else []),
            f"Dataset {self.dataset_name} {verb} {images} with {objects} of {classes}.",
            f"Read as {self.format or 'photos alone'}: {self.added_count:,} added, "
            f"{self.replaced_count:,} with a changed annotation, "
            f"{self.unchanged_count:,} unchanged.",
        ]

"""The serialisable unit of work of an import, which any process can execute."""

import json
import zlib
from dataclasses import dataclass, field
from typing import Any

# Field name -> JSON key. Serialised batches are stored in the database, so the keys are fixed.
_TASK_KEYS = {
    "photo_name": "photo",
    "split": "split",
    "file": "file",
    "format": "format",
    "payload": "payload",
    "is_embedded": "embedded",
    "exported_digest": "mark",
    "is_known_photo": "known",
}
_BATCH_KEYS = {
    "survey_id": "survey",
    "order": "order",
    "class_names": "classes",
    "shared_data": "shared",
}


@dataclass
class ReadTask:
    """One photo to read, with its annotation's `file`, `format` and `payload` if it has one.

    `is_embedded` is true if the annotation contains the only copy of the photo. `exported_digest`
    is the photo's prediction digest in the export manifest, if any. If `is_known_photo`, the photo
    is in the target dataset and not in the collection.
    """

    photo_name: str
    split: str | None = None
    file: str = ""
    format: str = ""
    payload: Any = None
    is_embedded: bool = False
    exported_digest: str = ""
    is_known_photo: bool = False


@dataclass
class ReadBatch:
    """Tasks and their context. `class_names` holds the canonical spelling of each class."""

    survey_id: str
    order: str
    class_names: list[str]
    shared_data: dict[str, Any]
    tasks: list[ReadTask] = field(default_factory=list)

    def to_bytes(self) -> bytes:
        """Return the batch as zlib-compressed JSON."""
        stored = {key: getattr(self, name) for name, key in _BATCH_KEYS.items()}
        stored["tasks"] = [
            {key: getattr(task, name) for name, key in _TASK_KEYS.items()} for task in self.tasks
        ]
        return zlib.compress(json.dumps(stored).encode(), 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> ReadBatch:
        stored = json.loads(zlib.decompress(data))
        tasks = [
            ReadTask(**{name: task[key] for name, key in _TASK_KEYS.items() if key in task})
            for task in stored["tasks"]
        ]
        return cls(**{name: stored[key] for name, key in _BATCH_KEYS.items()}, tasks=tasks)

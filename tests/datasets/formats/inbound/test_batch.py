import json
import zlib

from datasets.formats.inbound.batch import ReadBatch, ReadTask

STORED_TASK = {
    "photo": "a.jpg",
    "split": "val",
    "file": "a.json",
    "format": "labelme-json",
    "payload": [1],
    "embedded": True,
    "mark": "p0123456789abcdef",
}
STORED_BATCH = {
    "survey": "f00d",
    "order": "auto",
    "classes": ["car"],
    "shared": {"key": 2},
    "tasks": [STORED_TASK],
}
TASK = ReadTask("a.jpg", "val", "a.json", "labelme-json", [1], True, "p0123456789abcdef")
BATCH = ReadBatch("f00d", "auto", ["car"], {"key": 2}, [TASK])


def test_from_bytes_reads_stored_keys():
    assert ReadBatch.from_bytes(zlib.compress(json.dumps(STORED_BATCH).encode())) == BATCH


def test_to_bytes_writes_stored_keys():
    expected = STORED_BATCH | {"tasks": [STORED_TASK | {"known": False}]}
    assert json.loads(zlib.decompress(BATCH.to_bytes())) == expected

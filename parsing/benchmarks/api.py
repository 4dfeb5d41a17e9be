"""The round-trip latency of a warm parse through the API."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median
from typing import Any

from django.core.files.base import ContentFile
from django.test.client import BOUNDARY, MULTIPART_CONTENT, encode_multipart
from django.urls import reverse

from datasets import photo
from ftsite.api.job_submission import MAX_WAIT_SECONDS
from ftsite.errors import UserError
from parsing.benchmarks import Metrics
from parsing.benchmarks.context import CORE_COUNT, BenchmarkContext
from parsing.benchmarks.timing import time_call
from parsing.jobs.model_cache import load_parser
from parsing.models import Parse
from parsing.services.parses import delete_parse


class ParseSession:
    """Submits photos to the API and records the resulting `parse_ids`."""

    def __init__(self, context: BenchmarkContext) -> None:
        self.client, self.model_id = context.client, context.model.pk
        self.parse_ids: list[int] = []

    def submit_photo(self, data: bytes, wait_seconds: int = 0) -> dict[str, Any]:
        """POST the photo `data` and return the parse's JSON."""
        fields = {"model": self.model_id, "image": ContentFile(data, "photo")}
        body = encode_multipart(BOUNDARY, fields)
        path = f"{reverse('parse-list')}?wait={wait_seconds}"
        parse = json.loads(self.client.send_request(path, body, MULTIPART_CONTENT))
        self.parse_ids.append(parse["id"])
        return parse

    def wait_for_parse(self, parse: dict[str, Any]) -> None:
        while parse["status"] in ("queued", "running"):
            path = f"{reverse('parse-detail', args=[parse['id']])}?wait={MAX_WAIT_SECONDS}"
            parse = json.loads(self.client.send_request(path))
        if parse["status"] != "succeeded":
            raise UserError(
                f"Parse {parse['id']} has status '{parse['status']}', expected 'succeeded'. "
                f"{parse['error']}"
            )

    def parse_photo(self, data: bytes) -> None:
        self.wait_for_parse(self.submit_photo(data, MAX_WAIT_SECONDS))


@contextmanager
def open_parse_session(context: BenchmarkContext) -> Iterator[ParseSession]:
    """Yield a session whose parses are deleted on exit."""
    session = ParseSession(context)
    try:
        yield session
    finally:
        for row in Parse.objects.filter(pk__in=session.parse_ids).select_related("job"):
            delete_parse(row)


def time_engine_parse(context: BenchmarkContext, data: bytes) -> float:
    """Return the seconds that decoding and parsing the photo `data` take in this process."""
    parser = load_parser(context.model)
    return time_call(lambda: parser.parse(photo.decode(data), thread_count=CORE_COUNT))[1]


def run_benchmark(context: BenchmarkContext) -> Metrics:
    """Interleave engine and API timings, so that a change in system load affects both equally."""
    with open_parse_session(context) as session:
        _warm_up, *timings = [
            (time_engine_parse(context, data), time_call(partial(session.parse_photo, data))[1])
            for data in (context.photo_files[0], *context.photo_files)
        ]
    return {
        "round_trip_ms": 1000 * median(api for _, api in timings),
        "added_ms": 1000 * median(api - engine for engine, api in timings),
    }

"""A client of the REST API. It needs only `requests`, so this file can be copied on its own."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict, Unpack

import requests

WAIT_SECONDS = 30
# To connect, and between two bytes of a response.
TIMEOUT_SECONDS = (10, 300)
MAX_ATTEMPTS = 5
MIN_POLL_INTERVAL_SECONDS = 0.2

type PathLike = str | os.PathLike[str]
type Settings = Mapping[str, str | float | bool]
type Record = dict[str, Any]


class ParseOptions(TypedDict, total=False):
    """`model` defaults to the dataset's active model. The others are the options of `parse`."""

    model: int
    format: str
    min_score: float
    classes: Sequence[str]
    masks: Literal["visible", "amodal"]
    sam: Literal["auto", "on", "off"]
    polygons: bool


class Segmentation(TypedDict):
    size: list[int]
    counts: str


class Instance(TypedDict):
    id: int
    label: str
    kind: Literal["thing", "stuff"]
    score: float
    depth: int
    bbox: list[int]
    segmentation: Segmentation
    occludes: list[int]
    polygons: NotRequired[list[list[float]]]


class ParseResult(TypedDict):
    width: int
    height: int
    classes: list[Record]
    instances: list[Instance]


class Parse(TypedDict):
    """`labels`, `overlay` and `download` are URLs for `Client.download_file`."""

    id: int
    model: int
    result: ParseResult
    labels: str
    overlay: str
    download: str | None


class Batch(TypedDict):
    id: int
    model: int
    parsed: int
    skipped: list[dict[str, str]]


class Model(TypedDict):
    id: int
    dataset: str
    active: bool
    preset: str
    changes: Record
    classes: list[Record]
    image_count: int
    baseline: int | None
    download: str


class Evaluation(TypedDict):
    id: int
    model: int
    image_count: int
    measures: dict[str, float | None]
    leading_measures: list[str]
    warning: str


class Comparison(TypedDict):
    baseline: Evaluation
    evaluation: Evaluation


class ApiError(Exception):
    """A rejected request, or with `code` "failed" or "cancelled" a job that did not succeed."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Client:
    """Each method that starts a job blocks until it has succeeded, or raises `ApiError`."""

    def __init__(self, url: str, token: str) -> None:
        self._root = f"{url.rstrip('/')}/api/v1/"
        self._session = requests.Session()
        self._session.headers["Authorization"] = f"Bearer {token}"

    def import_dataset(
        self, path: PathLike, name: str, order: Literal["auto", "file", "infer"] = "auto"
    ) -> Record:
        """Import a zip or a directory into the dataset `name`, and return the import report."""
        fields = {"name": name, "order": order}
        return self._run_job("imports/", fields, {"file": path})["result"]

    def train_model(
        self,
        dataset: str,
        *,
        preset: str = "default",
        changes: Settings | None = None,
        activate: bool = False,
    ) -> Model:
        fields = {"dataset": dataset, "preset": preset, "changes": changes or {}}
        return self._get_job_model(self._run_job("models/", fields | {"activate": activate}))

    def update_model(self, model_id: int, *, activate: bool = False) -> Model:
        """Train a new model incrementally from `model_id`, on its dataset's current images."""
        job = self._run_job(f"models/{model_id}/update/", {"activate": activate})
        return self._get_job_model(job)

    def activate_model(self, model_id: int) -> Model:
        return self.send_request("POST", f"models/{model_id}/activate/").json()

    def evaluate_model(self, model_id: int, changes: Settings | None = None) -> Evaluation:
        job = self._run_job("evaluations/", {"model": model_id, "changes": changes or {}})
        return self._get_json(f"evaluations/{job['result']['evaluation']}/")

    def compare_with_baseline(self, model_id: int) -> Comparison:
        """Wait for the evaluations that the model's training queued, and return them."""
        training = self._get_json(f"jobs/{self._get_json(f'models/{model_id}/')['job']}/")
        for job_id in training["result"].get("comparison_jobs", []):
            self._wait_for_success(self._get_json(f"jobs/{job_id}/"), f"jobs/{job_id}/")
        return self._get_json(f"models/{model_id}/comparison/")

    def export_model(self, model_id: int, output_path: PathLike) -> None:
        self.download_file(f"models/{model_id}/download/", output_path)

    def import_model(self, path: PathLike, dataset: str, *, activate: bool = False) -> Model:
        fields = {"name": dataset, "activate": activate}
        return self._get_job_model(self._run_job("models/import/", fields, {"file": path}))

    def parse_photo(self, dataset: str, path: PathLike, **options: Unpack[ParseOptions]) -> Parse:
        return self._run_job("parses/", {"dataset": dataset, **options}, {"image": path})

    def parse_photos(
        self,
        dataset: str,
        path: PathLike | None,
        output_path: PathLike,
        **options: Unpack[ParseOptions],
    ) -> Batch:
        """Parse a zip or a directory, or for None the unannotated photos, into a zip file."""
        files = {"images": path} if path else {}
        batch = self._run_job("batches/", {"dataset": dataset, **options}, files)
        self.download_file(batch["download"], output_path)
        return batch

    def suggest_photos(self, model_id: int) -> Iterator[Record]:
        """Rank the unannotated photos, and return their parses in the order to label them."""
        self._run_job(f"models/{model_id}/rank/", {})
        return self.iterate_rows(f"models/{model_id}/suggestions/")

    def iterate_rows(self, path: str, **filters: str | int | bool) -> Iterator[Record]:
        """Yield every row of a list endpoint, such as "models/"."""
        page = self.send_request("GET", path, params=filters).json()
        yield from page["results"]
        while page["next"]:
            page = self._get_json(page["next"])
            yield from page["results"]

    def download_file(self, url: str, output_path: PathLike) -> None:
        """Write the response to `output_path`, which changes only if the transfer completes."""
        output_path = Path(output_path)
        with tempfile.TemporaryDirectory(dir=output_path.parent) as directory:
            temporary_path = Path(directory, "download")
            with (
                self.send_request("GET", url, stream=True) as response,
                temporary_path.open("wb") as file,
            ):
                file.writelines(response.iter_content(2**20))
            temporary_path.replace(output_path)

    def send_request(self, method: str, path: str, **arguments: Any) -> requests.Response:
        """Call any endpoint, with the `arguments` of `requests.request`. Honours `Retry-After`.

        `path` is relative to /api/v1/, or a URL from a response. The host of a URL is ignored, so
        the token goes only to this client's server.
        """
        url = self._root + path.split("/api/v1/", 1)[-1]
        for attempt in range(1, MAX_ATTEMPTS + 1):
            for file in arguments.get("files", {}).values():
                file.seek(0)
            response = self._session.request(method, url, timeout=TIMEOUT_SECONDS, **arguments)
            delay = response.headers.get("Retry-After", "")
            if response.ok or not delay.isdecimal() or attempt == MAX_ATTEMPTS:
                break
            time.sleep(int(delay))
        if response.ok:
            return response
        try:
            error = response.json()["error"]
        except ValueError, KeyError:
            error = {"code": "http_error", "message": f"HTTP {response.status_code} from {url}."}
        raise ApiError(error["code"], error["message"])

    def _get_json(self, path: str, **params: object) -> Any:
        return self.send_request("GET", path, params=params).json()

    def _get_job_model(self, job: Record) -> Model:
        return self._get_json(f"models/{job['result']['model']}/")

    def _run_job(
        self, path: str, fields: Mapping[str, object], files: Mapping[str, PathLike] | None = None
    ) -> Any:
        """POST `fields` and the paths in `files`, and return the resource once it has succeeded."""
        with ExitStack() as stack:
            body: Record = {"json": fields}
            if files:
                uploads = {name: _open_upload(Path(file), stack) for name, file in files.items()}
                body = {"data": fields, "files": uploads}
            response = self.send_request(
                "POST",
                path,
                params={"wait": WAIT_SECONDS},
                headers={"Idempotency-Key": uuid.uuid4().hex},
                **body,
            )
        return self._wait_for_success(response.json(), response.headers["Location"])

    def _wait_for_success(self, resource: Record, url: str) -> Record:
        while resource["status"] in ("queued", "running"):
            # A busy server answers at once instead of waiting.
            time.sleep(MIN_POLL_INTERVAL_SECONDS)
            resource = self._get_json(url, wait=WAIT_SECONDS)
        if (status := resource["status"]) != "succeeded":
            raise ApiError(status, resource["error"] or f"The job was {status}.")
        return resource


def _open_upload(path: Path, stack: ExitStack) -> Any:
    """Open the file `path`, or a temporary zip of the directory `path`, until `stack` closes."""
    if path.is_dir():
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        path = Path(shutil.make_archive(str(Path(directory, path.resolve().name)), "zip", path))
    return stack.enter_context(path.open("rb"))

"""Loopback stand-ins for CVAT and Label Studio, with the endpoints that the clients call."""

import io
import json
import re
import zipfile
from email import message_from_bytes, policy
from itertools import batched
from pathlib import PurePath
from urllib.parse import urlsplit

import cvat_sdk
from cvat_sdk.api_client import Configuration, models

from datasets.photo import read_header

TOKEN = "refresh.secret.token"


class StandIn:
    """`routes` maps "METHOD path" patterns to methods that return JSON or (status, JSON)."""

    routes = {}
    authorization = f"Bearer {TOKEN}"

    def respond(self, request):
        path = urlsplit(request.path).path.rstrip("/")
        if request.headers["Authorization"] != self.authorization and "refresh" not in path:
            return 401, {}, b""
        for pattern, method_name in self.routes.items():
            if match := re.fullmatch(pattern, f"{request.command} {path}"):
                response = getattr(self, method_name)(request, *map(int, match.groups()))
                status, body = response if isinstance(response, tuple) else (200, response)
                content = body if isinstance(body, bytes) else json.dumps(body).encode()
                return status, {"Content-Type": "application/json"}, content
        return 404, {}, b""


def parse_files(request):
    """Return the content of each file in a multipart body, by file name."""
    header = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    parts = message_from_bytes(header + request.body, policy=policy.HTTP).iter_parts()
    return {
        PurePath(part.get_filename()).name: part.get_payload(decode=True)
        for part in parts
        if part.get_filename()
    }


def validate_body(request, model_class):
    """Return the JSON body. The SDK's `model_class` raises if a field is missing or mistyped."""
    model_class(
        **json.loads(request.body), _configuration=Configuration(), _spec_property_naming=True
    )
    return json.loads(request.body)


class Cvat(StandIn):
    """Holds one task, with id 7, in which each frame is a job whose id is the frame number."""

    routes = {
        "GET /api/server/about": "get_about",
        "GET /api/tasks/7/data": "get_chunk",
        "POST /api/tasks": "create_task",
        "GET /api/tasks/7": "get_task",
        "DELETE /api/tasks/7": "delete_task",
        "POST /api/tasks/7/data": "upload_data",
        "GET /api/requests/create": "get_request",
        "GET /api/tasks/7/data/meta": "get_meta",
        "GET /api/labels": "list_labels",
        "PATCH /api/tasks/7/annotations": "create_shapes",
        "GET /api/jobs": "list_jobs",
        r"GET /api/jobs/(\d+)/annotations": "get_annotations",
    }

    def __init__(self):
        self.labels, self.files, self.shapes, self.tracks = None, {}, [], []
        self.completed_frames, self.request_status = set(), "finished"

    def export_xml(self):
        """Return the task's polygons as CVAT for images 1.1, without attributes."""
        names = {label["id"]: label["name"] for label in self.labels}
        labels = "".join(f"<label><name>{name}</name></label>" for name in names.values())
        lines = [f"<annotations><meta><task><labels>{labels}</labels></task></meta>"]
        for frame, (name, content) in enumerate(reversed(self.files.items())):
            height, width = read_header(content).shape
            lines.append(f'<image id="{frame}" name="{name}" width="{width}" height="{height}">')
            for shape in (shape for shape in self.shapes if shape["frame"] == frame):
                pairs = batched(shape["points"], 2, strict=True)
                points = ";".join(f"{x:.2f},{y:.2f}" for x, y in pairs)
                lines.append(
                    f'<polygon label="{names[shape["label_id"]]}" points="{points}" '
                    f'z_order="{shape["z_order"]}" group_id="{shape["group"]}"/>'
                )
            lines.append("</image>")
        return "\n".join([*lines, "</annotations>"])

    def get_about(self, request):
        fields = dict.fromkeys(["name", "description", "logo_url", "subtitle"], "")
        return fields | {"version": cvat_sdk.__version__}

    def get_chunk(self, request):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for frame, content in enumerate(reversed(self.files.values())):
                archive.writestr(f"{frame:06}.jpeg", content)
        return buffer.getvalue()

    def create_task(self, request):
        self.labels = validate_body(request, models.TaskWriteRequest)["labels"]
        for label_id, label in enumerate(self.labels, 100):
            label["id"] = label_id
            for attribute_id, attribute in enumerate(label["attributes"], label_id * 10):
                attribute["id"] = attribute_id
        return 201, self.get_task(request)

    def get_task(self, request):
        jobs = {"completed": 0, "validation": 0}
        task = {"id": 7, "jobs": jobs, "labels": {"url": ""}, "organization": None}
        task |= {"size": len(self.files), "updated_date": "2027-01-01T00:00Z"}
        task |= {"data_chunk_size": 100, "data_original_chunk_type": "imageset"}
        return task if self.labels else (404, {})

    def delete_task(self, request):
        self.labels = None
        return 204, b""

    def upload_data(self, request):
        if "Upload-Multiple" in request.headers:
            self.files |= parse_files(request)
            return {}
        if "Upload-Finish" in request.headers:
            validate_body(request, models.DataRequest)
        return 202, {"rq_id": "create"}

    def get_request(self, request):
        fields = {"id": "create", "status": self.request_status, "message": "no codec"}
        operation = {"type": "create:task", "target": "task"}
        return fields | {"operation": operation, "created_date": "2027-01-01T00:00:00Z"}

    def get_meta(self, request):
        # The reverse of the upload order, which a client must not rely on.
        shapes = {name: read_header(data).shape for name, data in reversed(self.files.items())}
        frames = [
            {"name": name, "height": height, "width": width, "related_files": 0}
            for name, (height, width) in shapes.items()
        ]
        return {"frames": frames, "deleted_frames": [], "chunks_updated_date": "2027-01-01T00:00Z"}

    def list_labels(self, request):
        return {"count": len(self.labels), "next": None, "results": self.labels}

    def create_shapes(self, request):
        self.shapes += validate_body(request, models.PatchedLabeledDataRequest)["shapes"]
        return {}

    def list_jobs(self, request):
        jobs = [
            {"id": frame, "start_frame": frame, "stop_frame": frame, "type": "annotation"}
            | {"state": "completed" if frame in self.completed_frames else "in progress"}
            | {"issues": {"url": ""}, "labels": {"url": ""}}
            for frame in range(len(self.files))
        ]
        jobs.append(jobs[-1] | {"type": "ground_truth", "state": "completed"})
        return {"count": len(jobs), "next": None, "results": jobs}

    def get_annotations(self, request, frame):
        shapes = [shape for shape in self.shapes if shape["frame"] == frame]
        return {"shapes": shapes, "tracks": self.tracks, "tags": []}


class LabelStudio(StandIn):
    """Holds one project, with id 3. A task's id is its index in `tasks`."""

    authorization = "Bearer access"
    routes = {
        "POST /api/token/refresh": "refresh_token",
        "POST /api/projects": "update_project",
        "PATCH /api/projects/3": "update_project",
        "GET /api/projects/3": "get_project",
        "POST /api/projects/3/import": "import_file",
        "GET /api/projects/3/export": "export_tasks",
        "POST /api/predictions": "create_prediction",
        "GET /api/ml": "list_backends",
        r"GET /data/upload/3/(\d+)/.*": "get_file",
    }

    def __init__(self):
        self.project, self.tasks, self.files = {"id": 3}, [], []

    def add_task(self, name, content):
        task = {"id": len(self.tasks), "annotations": [], "predictions": []}
        task["data"] = {"image": f"/data/upload/3/{task['id']}/0123abcd-{name}"}
        self.tasks.append(task)
        self.files.append(content)
        return task

    def refresh_token(self, request):
        return {"access": "access"} if json.loads(request.body)["refresh"] == TOKEN else (401, {})

    def update_project(self, request):
        self.project |= json.loads(request.body)
        return self.project

    def get_project(self, request):
        return self.project

    def import_file(self, request):
        return {"task_ids": [self.add_task(*file)["id"] for file in parse_files(request).items()]}

    def export_tasks(self, request):
        return [task for task in self.tasks if task["annotations"]]

    def create_prediction(self, request):
        prediction = json.loads(request.body)
        self.tasks[prediction["task"]]["predictions"].append(prediction)
        return prediction

    def list_backends(self, request):
        return []

    def get_file(self, request, task_id):
        return self.files[task_id]

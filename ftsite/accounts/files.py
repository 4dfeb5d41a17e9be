"""The only route from storage to a browser. It requires sign-in and serves no active content."""

import io
import re
from pathlib import PurePosixPath
from typing import IO

from django.http import FileResponse, Http404, HttpRequest
from django.urls import reverse
from django.views.decorators.http import require_safe

from ftsite import storage
from ftsite.jobs.models import Job

INLINE_MEDIA_TYPES = {
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".png": "image/png",
    ".webp": "image/webp",
}
ATTACHMENT_MEDIA_TYPES = {".zip": "application/zip"}
JOB_FILE_PATTERN = re.compile(r"downloads/(?P<job_id>[0-9]{1,18})/[^/]+")


def get_file_url(name: str) -> str:
    return reverse("file", args=[name])


def make_file_response(source: str | bytes | IO[bytes], filename: str = "") -> FileResponse:
    """Serve an image inline, anything else as an attachment. A str `source` is a storage name."""
    if isinstance(source, str):
        filename = filename or PurePosixPath(source).name
        try:
            source = storage.open_file(source)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
            raise Http404("There is no such file.") from error
    suffix = PurePosixPath(filename).suffix.lower()
    media_types = INLINE_MEDIA_TYPES | ATTACHMENT_MEDIA_TYPES
    return FileResponse(
        io.BytesIO(source) if isinstance(source, bytes) else source,
        filename=filename,
        as_attachment=suffix not in INLINE_MEDIA_TYPES,
        content_type=media_types.get(suffix, "application/octet-stream"),
        headers={"Content-Security-Policy": "default-src 'none'; sandbox"},
    )


@require_safe
def serve_stored_file(request: HttpRequest, name: str) -> FileResponse:
    """Serve a file that the result of a visible job names. Other files have views of their own."""
    if match := JOB_FILE_PATTERN.fullmatch(name):
        job = Job.objects.filter(pk=int(match["job_id"])).first()
        if job and name in job.result.values():
            return make_file_response(name)
    raise Http404("There is no such file.")

"""Use the API's error format for the requests that waitress rejects."""

import json
from typing import Any

from django.conf import settings
from waitress.channel import HTTPChannel
from waitress.task import ErrorTask

from ftsite.api.body_limit import AuthenticatingParser
from ftsite.api.errors import make_error_body


class JsonErrorTask(ErrorTask):
    def execute(self: Any) -> None:
        error = self.request.error
        code, message = "parse_error" if error.code < 500 else "server_error", error.reason
        if error.code == 413:
            code, message = (
                "too_large",
                f"The request size limit, FT_MAX_UPLOAD_GB, is {settings.MAX_UPLOAD_BYTES:,} "
                "bytes. Send a larger collection in several requests.",
            )
        elif error.code == 401:
            code, message = "not_authenticated", "An upload needs an editor's token or session."
            self.response_headers.append(("WWW-Authenticate", "Bearer"))
        body = json.dumps(make_error_body(code, message, {})).encode()
        self.status = f"{error.code} {error.reason}"
        self.response_headers.append(("Content-Type", "application/json"))
        self.set_close_on_finish()
        self.content_length = len(body)
        self.write(body)


class JsonErrorChannel(HTTPChannel):
    error_task_class = JsonErrorTask
    parser_class = AuthenticatingParser

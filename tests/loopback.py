"""HTTP servers and TLS certificates for tests that need a peer on the loopback interface."""

import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serve_http(respond):
    """Yield the URL of a server that calls `respond(request) -> (status, headers, body)`.

    `request` is the `BaseHTTPRequestHandler`, with the request's bytes as `body`.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = respond(self)
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_DELETE = do_HEAD = do_PATCH = do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def create_certificate(directory):
    """Return the paths of a new self-signed certificate for 127.0.0.1, and of its key."""
    certificate_path, key_path = directory / "certificate.pem", directory / "key.pem"
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=test"
    options += " -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", "req", *options.split(), "-out", certificate_path, "-keyout", key_path]
    subprocess.run(command, check=True, capture_output=True)
    return certificate_path, key_path

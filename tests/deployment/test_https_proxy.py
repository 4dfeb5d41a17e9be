"""The `web` command behind nginx, which terminates TLS as docs/operating.md describes."""

import re
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest
import requests

from tests.loopback import create_certificate
from tests.processes import find_free_port, wait_until

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
NGINX_CONFIG = """
daemon off; master_process off; pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate certificate.pem; ssl_certificate_key key.pem;
        location / {{
            proxy_pass {upstream_url};
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-For $remote_addr;
            proxy_set_header X-Forwarded-Proto $scheme;
            proxy_request_buffering off;
            client_max_body_size 0;
        }}
    }}
}}
"""


@contextmanager
def run_nginx(directory, port, upstream_url):
    (directory / "nginx.conf").write_text(NGINX_CONFIG.format(port=port, upstream_url=upstream_url))

    def is_listening():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([NGINX, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until(is_listening)
            yield
        finally:
            process.terminate()


@pytest.mark.skipif(not NGINX, reason="nginx is not on PATH")
def test_sign_in_forms_and_api_work_through_https_proxy(cli, tmp_path):
    port = find_free_port()
    url = cli.env["FT_URL"] = f"https://127.0.0.1:{port}"
    session = requests.Session()
    session.trust_env, session.verify = False, str(create_certificate(tmp_path)[0])
    web_process = cli.start("web", "--port", 0)
    upstream_url = next(line for line in web_process.stderr if "Serving" in line).split()[-1]

    with run_nginx(tmp_path, port, upstream_url):
        home_page = session.get(cli.run_json("link")["link"])
        assert (home_page.status_code, home_page.url) == (200, f"{url}/")
        assert "max-age" in home_page.headers["Strict-Transport-Security"]
        assert {cookie.secure for cookie in session.cookies} == {True}

        form = {"name": "ci", "csrfmiddlewaretoken": session.cookies["csrftoken"]}
        tokens_url = f"{url}/accounts/tokens/"
        assert (
            session.post(tokens_url, form, headers={"Origin": "https://other"}).status_code == 403
        )
        page = session.post(tokens_url, form, headers={"Origin": url}).text
        session.cookies.clear()
        session.headers["Authorization"] = "Bearer " + re.search('id="secret">([^<]+)', page)[1]
        response = session.post(f"{url}/api/v1/imports/", files={"file": ("a.jpg", bytes(2**22))})
        assert response.status_code == 202, response.text
        assert response.headers["Location"].startswith(f"{url}/api/v1/imports/")

    assert session.get(upstream_url, allow_redirects=False).status_code == 301
    assert session.get(f"{upstream_url}/healthz").status_code == 200

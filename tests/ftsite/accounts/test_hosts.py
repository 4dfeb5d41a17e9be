import runpy
import socket

import pytest
from django.urls import reverse

from ftsite import environment
from ftsite.accounts.hosts import configure_allowed_hosts, derive_public_url
from ftsite.errors import UserError


@pytest.mark.parametrize(
    ("command_line", "ft_url", "expected_status"),
    [
        ("up", "", 400),
        ("up --host", "", 400),
        ("up --host 127.0.0.1", "", 400),
        ("up --host ::1", "", 400),
        ("up --host 0.0.0.0", "", 200),
        ("up photos --port 81 --host=192.0.2.7", "", 200),
        ("up --host 0.0.0.0", "http://things.example.org", 400),
        ("web --host 0.0.0.0", "", 400),
    ],
)
def test_configure_allowed_hosts_accepts_any_host_only_for_public_up_without_ft_url(
    db, client, settings, monkeypatch, command_line, ft_url, expected_status
):
    monkeypatch.setenv("FT_URL", ft_url)
    monkeypatch.setenv("FT_ALLOWED_HOSTS", "")
    configure_allowed_hosts(command_line.split())
    reloaded_settings = runpy.run_path(str(settings.BASE_DIR / "ftsite" / "settings.py"))
    settings.ALLOWED_HOSTS = reloaded_settings["ALLOWED_HOSTS"]

    response = client.get(reverse("accounts:sign-in"), HTTP_HOST="lab.example.org:81")
    assert response.status_code == expected_status


@pytest.mark.parametrize(
    ("host", "ft_url", "expected_url"),
    [
        ("127.0.0.1", "", ""),
        ("::1", "", ""),
        ("0.0.0.0", "", f"http://{socket.gethostname()}:81"),
        ("192.0.2.7", "", "http://192.0.2.7:81"),
        ("2001:db8::7", "", "http://[2001:db8::7]:81"),
        ("127.0.0.1", "https://things.example.org", "https://things.example.org"),
        ("0.0.0.0", "https://things.example.org", "https://things.example.org"),
    ],
)
def test_derive_public_url_prefers_ft_url_and_ignores_loopback(
    settings, host, ft_url, expected_url
):
    settings.FT_URL = ft_url
    assert derive_public_url(host, 81) == expected_url


@pytest.mark.parametrize("value", ["things.example.org", "https://example.org/things"])
def test_read_origin_rejects_missing_scheme_or_path(monkeypatch, value):
    monkeypatch.setenv("FT_URL", value)
    with pytest.raises(UserError, match="FT_URL must have the form"):
        environment.read_origin("FT_URL")


def test_https_settings_pass_deployment_checks(cli):
    cli.env["FT_URL"] = "https://things.example.org"
    result = cli("check", "--deploy", "--fail-level", "DEBUG")
    assert result.returncode == 0, result.stderr
    assert "no issues (0 silenced)" in result.stdout

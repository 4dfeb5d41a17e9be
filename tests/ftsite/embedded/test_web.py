import pytest
import requests
from django.contrib.auth.decorators import login_not_required
from django.http import HttpResponse
from django.urls import path

from ftsite.accounts.hosts import build_shareable_url
from ftsite.embedded.web import run_server

pytestmark = pytest.mark.urls(__name__)


@login_not_required
def show_shareable_url(request):
    return HttpResponse(build_shareable_url(request, "/join/"))


urlpatterns = [path("", show_shareable_url)]


@pytest.mark.parametrize("advertise", [True, False])
def test_run_server_passes_public_url_to_requests_only_if_advertised(db, settings, advertise):
    # 127.0.0.2 is local, but is not in LOOPBACK_HOSTS, so it counts as a public address.
    with run_server("127.0.0.2", 0, advertise=advertise) as url, requests.Session() as session:
        session.trust_env = False
        shared_url = session.get(url, headers={"Host": "localhost:81"}).text

    assert url.startswith("http://127.0.0.2:")
    assert shared_url == (f"{url}/join/" if advertise else "http://localhost:81/join/")
    assert settings.FT_URL == ""

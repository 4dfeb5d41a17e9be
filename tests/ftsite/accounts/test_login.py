import html
import re
from datetime import datetime, timedelta

import pytest
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.db.models import F
from django.test import Client
from django.urls import reverse

from ftsite.accounts import one_time_links, services
from ftsite.accounts.models import SignInAttempt
from ftsite.accounts.roles import Role
from ftsite.logs import redact_secrets

PASSWORD = "a long way to the sea"
SIGN_IN_URL, USERS_URL = "/accounts/sign-in/", "/accounts/people/"

pytestmark = pytest.mark.django_db


def get_username(client):
    return get_user(client).get_username()


def sign_in(name, password=PASSWORD, address="192.0.2.1"):
    client = Client(REMOTE_ADDR=address)
    return client, client.post(SIGN_IN_URL, {"username": name, "password": password})


def extract_link(response):
    response = response.client.get(response.url, HTTP_HOST=response.wsgi_request.get_host())
    return html.unescape(re.search(r'id="link">([^<]+)', response.text)[1])


def accept_invitation(link, password=PASSWORD):
    client = Client()
    form_url = client.get(link).url
    client.post(form_url, {"new_password1": password, "new_password2": password})
    return client


@pytest.fixture
def admin_session(client, admin):
    client.force_login(admin)
    return client


@pytest.fixture
def ada():
    user = services.create_user("ada", Role.EDITOR)
    user.set_password(PASSWORD)
    user.save()
    return user


def test_make_admin_sign_in_path_creates_one_admin_without_password():
    services.make_admin_sign_in_path()
    services.make_admin_sign_in_path()
    admin = User.objects.get()
    assert Role.from_user(admin) is Role.ADMIN
    assert not admin.has_usable_password()


def test_sign_in_link_is_single_use_within_one_second():
    for _ in range(3):
        link, owner_client, other_client = services.make_admin_sign_in_path(), Client(), Client()
        assert owner_client.get(link).url == "/"
        assert other_client.get(link).status_code == 403
        assert (get_username(owner_client), get_username(other_client)) == ("admin", "")
        assert owner_client.get(link).url == "/"


@pytest.mark.parametrize("generator", [one_time_links.SIGN_IN, one_time_links.SET_PASSWORD])
@pytest.mark.parametrize(
    ("age_minutes", "expected_status"), [(3 * 1440 - 1, 302), (3 * 1440 + 1, 403)]
)
def test_link_expires_after_three_days(
    client, ada, monkeypatch, generator, age_minutes, expected_status
):
    with monkeypatch.context() as patch:
        patch.setattr(generator, "_now", lambda: datetime.now() - timedelta(minutes=age_minutes))
        link = generator.make_path(ada)
    assert client.get(link).status_code == expected_status


def test_new_password_link_revokes_earlier_link_and_reload_does_not(admin_session, ada):
    url = reverse("accounts:invite", args=[ada.pk])
    old_link, new_link = (extract_link(admin_session.post(url)) for _ in range(2))
    assert 'id="link"' not in admin_session.get(USERS_URL).text
    assert Client().get(old_link).status_code == 403
    assert get_username(accept_invitation(new_link)) == "ada"


@pytest.mark.parametrize("kind", ["link", "join"])
@pytest.mark.parametrize("uidb64", ["x", "é", "OTk5OTk5OTk5OTk5OTk5OTk5OTk5OTk5", "%00"])
def test_malformed_link_returns_403(client, kind, uidb64):
    assert client.get(f"/accounts/{kind}/{uidb64}/1-2/").status_code == 403


def test_invitation_token_is_invalid_as_sign_in_token(client, ada):
    assert (
        client.get(one_time_links.SET_PASSWORD.make_path(ada).replace("join", "link")).status_code
        == 403
    )


def test_redact_secrets_removes_link_tokens(ada):
    for generator in (one_time_links.SIGN_IN, one_time_links.SET_PASSWORD):
        path = generator.make_path(ada)
        assert path.split("/")[-2] not in redact_secrets(f"Internal Server Error: {path}")


def test_invitation_survives_preview_and_weak_password_and_is_single_use(admin_session):
    link = extract_link(admin_session.post(USERS_URL, {"username": "grace", "role": "editor"}))
    assert Client().get(link, follow=True).status_code == 200
    assert get_username(accept_invitation(link, "password")) == ""
    assert Role.from_user(get_user(accept_invitation(link))) is Role.EDITOR
    assert Client().get(link).status_code == 403
    assert get_username(sign_in("grace")[0]) == "grace"


def test_invitation_rejects_existing_username(admin_session, ada):
    assert (
        "That name is taken"
        in admin_session.post(USERS_URL, {"username": "Ada", "role": "viewer"}).text
    )


def test_invitation_requested_over_loopback_uses_public_url(admin_session, settings):
    settings.FT_URL = "http://lab:8000"
    response = admin_session.post(
        USERS_URL, {"username": "grace", "role": "viewer"}, HTTP_HOST="127.0.0.1:80"
    )
    assert extract_link(response).startswith("http://lab:8000/accounts/join/")


def test_password_change_requires_old_password_once_set(admin_session, admin):
    for password in (PASSWORD, "another long way"):
        admin_session.post(
            "/accounts/password/", {"new_password1": password, "new_password2": password}
        )
        assert User.objects.get(pk=admin.pk).check_password(PASSWORD)


def test_reinvitation_does_not_restore_revoked_credentials(admin_session, ada, make_api_client):
    session, api = sign_in("ada")[0], make_api_client(ada)
    old_link = extract_link(admin_session.post(reverse("accounts:invite", args=[ada.pk])))
    for url_name in ("shut", "invite"):
        response = admin_session.post(reverse(f"accounts:{url_name}", args=[ada.pk]))
        assert session.get("/accounts/tokens/").status_code == 302
        assert api.get("/api/v1/jobs/").status_code == 401
        assert Client().get(old_link).status_code == 403
        assert get_username(sign_in("ada")[0]) == ""
    assert get_username(accept_invitation(extract_link(response))) == "ada"


def test_role_change_applies_to_existing_session(admin_session, ada):
    session = sign_in("ada")[0]
    assert [session.get(page).status_code for page in ("/admin/", USERS_URL)] == [200, 403]
    admin_session.post(reverse("accounts:role", args=[ada.pk]), {"role": "viewer"})
    assert session.get("/admin/", follow=True).status_code == 403
    admin_session.post(reverse("accounts:role", args=[ada.pk]), {"role": "admin"})
    assert session.get(USERS_URL).status_code == 200


def test_admin_cannot_demote_or_deactivate_self(admin_session, admin):
    for url_name in ("role", "shut"):
        url = reverse(f"accounts:{url_name}", args=[admin.pk])
        assert admin_session.post(url, {"role": "viewer"}).status_code == 403


def test_sign_in_is_rate_limited_per_username_until_window_ends(ada):
    for attempt in range(services.MAX_ATTEMPTS_PER_USERNAME):
        assert sign_in("ada", "wrong", f"192.0.2.{attempt}")[1].status_code == 200
    client, response = sign_in(" ada")
    assert (response.status_code, response["Retry-After"], get_username(client)) == (429, "900", "")
    SignInAttempt.objects.update(made_at=F("made_at") - services.ATTEMPT_WINDOW)
    assert get_username(sign_in("ada")[0]) == "ada"
    assert not SignInAttempt.objects.exists()


def test_sign_in_is_rate_limited_per_address(ada, monkeypatch):
    monkeypatch.setattr(services, "MAX_ATTEMPTS_PER_ADDRESS", 2)
    assert [sign_in(name)[1].status_code for name in "abc"] == [200, 200, 429]
    assert get_username(sign_in("ada", address="192.0.2.2")[0]) == "ada"


def test_admin_login_url_does_not_accept_passwords(client, ada):
    client.post("/admin/login/", {"username": "ada", "password": PASSWORD})
    assert get_username(client) == ""

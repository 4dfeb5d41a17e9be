import json
import re

import pytest
from django.core.management import call_command
from django.test import Client
from django.urls import reverse

from ftsite.accounts import services
from ftsite.accounts.models import Token
from ftsite.embedded.web import run_server
from ftsite.errors import UserError

TOKENS_URL = "/accounts/tokens/"


def get_api_status(secret):
    return Client().get("/api/v1/jobs/", headers={"Authorization": f"Bearer {secret}"}).status_code


def test_token_is_shown_once_stored_hashed_and_revocable(client, viewer):
    client.force_login(viewer)
    secret = re.search(
        r'id="secret">([^<]+)', client.post(TOKENS_URL, {"name": "<b>ci"}, follow=True).text
    )[1]
    assert get_api_status(secret) == 200
    token, page = Token.objects.get(), client.get(TOKENS_URL).text
    assert secret not in page + str(vars(token))
    assert "&lt;b&gt;ci" in page
    assert token.used_at
    assert get_api_status(token.digest) == 401
    client.post(reverse("accounts:revoke", args=[token.pk]))
    assert get_api_status(secret) == 401


def test_revoke_token_returns_404_for_other_user(client, viewer, editor):
    secret = services.create_token(editor, "ci")
    client.force_login(viewer)
    assert client.post(reverse("accounts:revoke", args=[Token.objects.get().pk])).status_code == 404
    assert get_api_status(secret) == 200


def test_token_authenticates_page_reads_but_cannot_create_tokens(admin, make_api_client):
    api = make_api_client(admin)
    assert api.get(TOKENS_URL).status_code == 200
    assert api.post(TOKENS_URL, {"name": "another"}).status_code == 302
    assert Token.objects.count() == 1


def test_get_user_by_name_lists_active_users_in_error(viewer):
    with pytest.raises(UserError, match="admin, the-viewer"):
        services.get_user_by_name("the-veiwer")


def test_token_and_link_commands_print_only_their_result(viewer, client, capsys):
    call_command("token")
    assert get_api_status(capsys.readouterr().out.removesuffix("\n")) == 200
    call_command("token", "--json", "--user", viewer.username)
    assert (
        services.authenticate_bearer(f"Bearer {json.loads(capsys.readouterr().out)['token']}")
        == viewer
    )
    call_command("link", "--port", "81")
    link = re.fullmatch(r"http://127\.0\.0\.1:81(\S+)\n", capsys.readouterr().out)[1]
    assert client.get(link).url == "/"


def test_link_command_prints_url_of_running_server(db, capsys):
    with run_server("127.0.0.1", 0) as url:
        call_command("link")
    assert capsys.readouterr().out.startswith(f"{url}/accounts/link/")


def test_authenticate_bearer_rejects_inactive_user(viewer):
    secret = services.create_token(viewer, "laptop")
    viewer.is_active = False
    viewer.save()
    assert services.authenticate_bearer(f"Bearer {secret}") is None

"""Fixtures for a user of each role, and for authenticated clients."""

import pytest


def _create_user_with_role(role_name):
    from ftsite.accounts.roles import Role
    from ftsite.accounts.services import create_user

    return create_user(f"the-{role_name}", Role(role_name))


@pytest.fixture
def viewer(db):
    return _create_user_with_role("viewer")


@pytest.fixture
def editor(db):
    return _create_user_with_role("editor")


@pytest.fixture
def admin(db):
    return _create_user_with_role("admin")


@pytest.fixture
def editor_client(client, editor):
    client.force_login(editor)
    return client


@pytest.fixture
def make_api_client():
    """`make_api_client(user)` returns a client that sends a new bearer token of `user`."""
    from rest_framework.test import APIClient

    from ftsite.accounts.services import create_token

    return lambda user: APIClient(headers={"Authorization": f"Bearer {create_token(user, 'test')}"})

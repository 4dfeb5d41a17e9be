"""The site-wide roles. Each is a Django group that includes the previous role's permissions."""

from collections.abc import Callable
from typing import Any

from django.apps import apps
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import AnonymousUser, Group, Permission, User
from django.db.models import Q, TextChoices

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
DATA_APPS = ("datasets", "parsing", "jobs")
# Has the editor's permissions, for users who edit only the datasets that they are a member of.
MEMBER_EDITOR_GROUP = "member-editor"


class Role(TextChoices):
    GUEST = "guest"
    VIEWER = "viewer"
    EDITOR = "editor"
    ADMIN = "admin"

    @classmethod
    def from_user(cls, user: User) -> Role:
        """Return the site-wide role, which no membership affects."""
        if user.is_superuser:
            return cls.ADMIN
        group_names = {group.name for group in user.groups.all()}
        return next((role for role in reversed(cls) if role in group_names), cls.GUEST)

    @classmethod
    def from_method(cls, method: str | None) -> Role:
        return cls.VIEWER if method in SAFE_METHODS else cls.EDITOR

    def is_held_by(self, user: User | AnonymousUser) -> bool:
        """Return whether `user` may have this role in some dataset. The scope tells in which."""
        if self in (Role.GUEST, Role.VIEWER):
            return user.is_active
        return user.has_perm("accounts.edit" if self is Role.EDITOR else "accounts.manage_users")

    @property
    def denial_message(self) -> str:
        return f"This needs the {self.value} role. An admin can assign it on the People page."


def require_role[View: Callable[..., Any]](role: Role) -> Callable[[View], View]:
    """Decorate a view to require `role` for every method, overriding `Role.from_method`."""

    def decorate_view(view: View) -> View:
        view.required_role = role  # type: ignore[attr-defined]
        return view

    return decorate_view


def create_groups(**_: Any) -> None:
    """Create each role's group and set its permissions, including those of new models."""
    for app in apps.get_app_configs():
        create_permissions(app, verbosity=0)
    data_permissions = Q(content_type__app_label__in=DATA_APPS)
    account_permissions = Q(content_type__app_label="accounts")
    editor_permissions = data_permissions | (account_permissions & Q(codename="edit"))
    filter_by_group: dict[str, Q] = {
        Role.GUEST: Q(pk__in=[]),
        Role.VIEWER: data_permissions & Q(codename__startswith="view_"),
        Role.EDITOR: editor_permissions,
        MEMBER_EDITOR_GROUP: editor_permissions,
        Role.ADMIN: data_permissions | account_permissions,
    }
    for name, permission_filter in filter_by_group.items():
        group = Group.objects.get_or_create(name=str(name))[0]
        group.permissions.set(Permission.objects.filter(permission_filter))

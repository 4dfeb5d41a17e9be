"""Operations on users, API tokens and sign-in attempts."""

import hashlib
import secrets
from datetime import timedelta

from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group, User
from django.contrib.sessions.backends.db import SessionStore
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from ftsite.accounts import one_time_links
from ftsite.accounts.models import SignInAttempt, Token
from ftsite.accounts.roles import MEMBER_EDITOR_GROUP, Role
from ftsite.errors import UserError

ATTEMPT_WINDOW = timedelta(minutes=15)
MAX_ATTEMPTS_PER_USERNAME = 10
MAX_ATTEMPTS_PER_ADDRESS = 100


@transaction.atomic
def create_user(name: str, role: Role) -> User:
    """Create and return a user without a password, who signs in through a one-time link."""
    user = User.objects.create_user(name)
    set_role(user, role)
    return user


@transaction.atomic
def set_role(user: User, role: Role) -> None:
    user.groups.set([Group.objects.get(name=role.value)])
    user.is_superuser = False
    user.save(update_fields=["is_superuser"])
    update_editor_permissions(user)


@transaction.atomic
def update_editor_permissions(user: User) -> None:
    """Give `user` the editing views and the admin site if their role or a membership needs them."""
    group = Group.objects.get(name=MEMBER_EDITOR_GROUP)
    is_member_editor = User.objects.filter(pk=user.pk, memberships__role=Role.EDITOR).exists()
    if is_member_editor:
        user.groups.add(group)
    else:
        user.groups.remove(group)
    user.is_staff = is_member_editor or Role.from_user(user) in (Role.EDITOR, Role.ADMIN)
    user.save(update_fields=["is_staff"])


@transaction.atomic
def set_active(user: User, active: bool) -> None:
    """Deactivation permanently invalidates the user's password, sessions, links and tokens."""
    user.is_active = active
    if not active:
        user.set_unusable_password()
        user.tokens.all().delete()
    user.save(update_fields=["is_active", "password"])


@transaction.atomic
def get_or_create_admin() -> User:
    """Return the oldest active admin, creating the user "admin" if there is none."""
    admins = Group.objects.select_for_update().get(name=Role.ADMIN.value).user_set
    if user := admins.filter(is_active=True).order_by("pk").first():
        return user
    user, _ = User.objects.update_or_create(
        username="admin", defaults={"is_active": True, "password": make_password(None)}
    )
    set_role(user, Role.ADMIN)
    return user


def get_user_by_name(name: str | None) -> User:
    """Return the active user called `name`, or the oldest admin if `name` is None."""
    admin = get_or_create_admin()
    if name is None:
        return admin
    active_users = User.objects.filter(is_active=True).order_by("username")
    if user := active_users.filter(username=name).first():
        return user
    usernames = ", ".join(active_users.values_list("username", flat=True))
    raise UserError(f"There is no active user {name!r}. The active users are: {usernames}.")


def make_admin_sign_in_path() -> str:
    return one_time_links.SIGN_IN.make_path(get_or_create_admin())


def create_token(user: User, name: str) -> str:
    """Create a token and return its secret, which is not stored."""
    secret = f"ft_{secrets.token_urlsafe(32)}"
    Token.objects.create(user=user, name=name, digest=_hash_secret(secret))
    return secret


def authenticate_bearer(authorization: str) -> User | None:
    """Return the owner of the valid bearer token in an Authorization header, or None."""
    scheme, _, secret = authorization.partition(" ")
    if scheme.lower() != "bearer":
        return None
    tokens = Token.objects.filter(digest=_hash_secret(secret.strip()), user__is_active=True)
    token = tokens.select_related("user").first()
    if token is None:
        return None
    now = timezone.now()
    if token.used_at is None or now - token.used_at > timedelta(minutes=1):
        Token.objects.filter(pk=token.pk).update(used_at=now)
    return token.user


def _hash_secret(secret: str) -> str:
    # A 256-bit random secret resists brute force, so a slow hash would only add latency.
    return hashlib.sha256(secret.encode()).hexdigest()


def record_sign_in_attempt(username: str, address: str) -> bool:
    """Record a password attempt and return True, or return False if it exceeds a rate limit.

    Call this before checking the password, so that concurrent attempts are counted.
    """
    SignInAttempt.objects.filter(made_at__lt=timezone.now() - ATTEMPT_WINDOW).delete()
    attempt = SignInAttempt.objects.create(username=username, address=address)
    limits = [
        (Q(username=username), MAX_ATTEMPTS_PER_USERNAME),
        (Q(address=address), MAX_ATTEMPTS_PER_ADDRESS),
    ]
    if all(SignInAttempt.objects.filter(query).count() <= limit for query, limit in limits):
        return True
    attempt.delete()
    return False


def clear_sign_in_attempts(username: str) -> None:
    SignInAttempt.objects.filter(username=username).delete()


def delete_expired_sessions() -> None:
    SessionStore.clear_expired()

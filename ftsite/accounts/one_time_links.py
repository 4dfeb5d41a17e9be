"""One-time links. They are signed rather than stored: using one changes the signed state."""

from django.contrib.auth.models import User
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.urls import reverse
from django.utils import timezone
from django.utils.encoding import force_bytes
from django.utils.http import urlsafe_base64_decode, urlsafe_base64_encode

from ftsite.accounts.models import PasswordLink


class OneTimeLinkGenerator(PasswordResetTokenGenerator):
    def __init__(self, url_name: str) -> None:
        super().__init__()
        self.url_name = url_name
        self.key_salt = url_name

    def make_path(self, user: User) -> str:
        uidb64 = urlsafe_base64_encode(force_bytes(user.pk))
        return reverse(self.url_name, args=[uidb64, self.make_token(user)])

    def _make_hash_value(self, user: User, timestamp: int) -> str:
        # Django's version drops microseconds, so a link used within a second could be reused.
        last_login = user.last_login and user.last_login.timestamp()
        return f"{user.pk}:{user.password}:{last_login}:{timestamp}"


class PasswordLinkGenerator(OneTimeLinkGenerator):
    """Only a user's newest link is valid."""

    def make_path(self, user: User) -> str:
        PasswordLink.objects.update_or_create(user=user, defaults={"created_at": timezone.now()})
        return super().make_path(user)

    def _make_hash_value(self, user: User, timestamp: int) -> str:
        link = PasswordLink.objects.filter(user=user).first()
        suffix = f":{link.created_at.timestamp()}" if link else ""
        return super()._make_hash_value(user, timestamp) + suffix


def find_user(uidb64: str) -> User | None:
    """Return the active user with the base64 id `uidb64`, or None. Does not check the token."""
    try:
        return User.objects.filter(pk=int(urlsafe_base64_decode(uidb64)), is_active=True).first()
    except ValueError:
        return None


SIGN_IN = OneTimeLinkGenerator("accounts:link")
SET_PASSWORD = PasswordLinkGenerator("accounts:join")

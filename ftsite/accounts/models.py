from django.conf import settings
from django.db import models


class Token(models.Model):
    """An API token. Only the SHA-256 of its secret is stored."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")
    name = models.TextField()
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    used_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]
        default_permissions = ()
        # Django requires a model for every permission; these two define the roles.
        permissions = [
            ("edit", "Can import, train, parse and delete"),
            ("manage_users", "Can invite people and change their roles"),
        ]

    def __str__(self) -> str:
        return self.name


class SignInAttempt(models.Model):
    """A recent failed or pending password attempt, used for rate limiting."""

    username = models.TextField()
    address = models.TextField()
    made_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.username} from {self.address}"


class PasswordLink(models.Model):
    """When a user's newest password link was created. Signing it revokes the earlier links."""

    user = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="+"
    )
    created_at = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"password link of user {self.user_id}"

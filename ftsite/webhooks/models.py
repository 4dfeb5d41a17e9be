import base64
import secrets
import uuid

from django.db import models
from django.utils import timezone


def generate_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


class Endpoint(models.Model):
    """An address that receives an event whenever a job ends."""

    url = models.CharField("address", max_length=2000, unique=True)
    secret = models.TextField(default=generate_secret, editable=False)
    includes_quick_jobs = models.BooleanField(
        "also report single parses and other jobs that take seconds", default=False
    )

    class Meta:
        ordering = ["id"]
        default_permissions = ()

    def __str__(self) -> str:
        return f"webhook {self.pk}"


class Message(models.Model):
    """One event for one endpoint. `due_at` is None once it is delivered or abandoned."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid7)
    endpoint = models.ForeignKey(Endpoint, models.CASCADE, related_name="messages")
    body = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)
    due_at = models.DateTimeField(null=True, default=timezone.now, db_index=True)
    attempt_count = models.PositiveIntegerField(default=0)
    delivered_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True, help_text="Why the last attempt failed.")

    class Meta:
        ordering = ["id"]
        default_permissions = ()

    def __str__(self) -> str:
        return f"msg_{self.id.hex}"

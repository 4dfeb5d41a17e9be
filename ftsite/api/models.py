from django.conf import settings
from django.db import models


class IdempotencyKey(models.Model):
    """Records the job that a request submitted, so that a repeated request returns that job."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    key = models.CharField(max_length=255)
    fingerprint = models.CharField(max_length=64)
    job = models.ForeignKey("jobs.Job", models.CASCADE, null=True, related_name="+")
    location = models.TextField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["user", "key"], name="one_use_of_a_key")]

    def __str__(self) -> str:
        return self.key

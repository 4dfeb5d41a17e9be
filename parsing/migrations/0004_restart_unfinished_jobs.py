"""Restart unfinished jobs at their first stage, because their stages and batches have changed.

Stored parses and evaluated images are reused.
"""

from typing import Any

from django.db import migrations
from django.utils import timezone


def restart_unfinished_jobs(apps: Any, schema_editor: Any) -> None:
    jobs = apps.get_model("jobs", "Job").objects.filter(
        kind__in=["train", "evaluate", "batch", "rank"], needs_clean_up=False
    )
    for job in jobs.exclude(status="succeeded"):
        job.batches.all().delete()
        job.batches.create(stage=0)
        job.timings, job.stage_started_at = [], None
        if job.ended_at is None:
            # The sweeper sends the message, since the broker has none.
            job.progress, job.sent_at = 0, timezone.now()
        job.save()


class Migration(migrations.Migration):
    dependencies = [("parsing", "0003_backfill_evaluations")]

    operations = [migrations.RunPython(restart_unfinished_jobs, migrations.RunPython.noop)]

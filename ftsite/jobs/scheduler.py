"""Run the apps' periodic tasks. The schedule is in the database, shared by all machines."""

import logging
from datetime import timedelta

from django.utils import timezone
from django.utils.module_loading import import_string

from ftsite.jobs.models import ScheduledRun
from ftsite.registry import PeriodicTask, get_periodic_tasks

# Keeps a new installation's tasks from competing with its first import and training.
FIRST_RUN_DELAY = timedelta(minutes=15)

logger = logging.getLogger(__name__)


def run_due_tasks() -> None:
    for task in get_periodic_tasks():
        if _claim_run(task):
            try:
                import_string(task.function)()
            except Exception:
                logger.exception("The periodic task %s failed", task.function)


def _claim_run(task: PeriodicTask) -> bool:
    """Advance the task's schedule if it is due. Return True in exactly one worker."""
    now = timezone.now()
    first_due_at = now + min(task.interval, FIRST_RUN_DELAY)
    ScheduledRun.objects.get_or_create(function=task.function, defaults={"due_at": first_due_at})
    due_runs = ScheduledRun.objects.filter(function=task.function, due_at__lte=now)
    return bool(due_runs.update(due_at=now + task.interval))

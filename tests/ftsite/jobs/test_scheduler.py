from datetime import timedelta

from django.utils import timezone
from django.utils.module_loading import import_string

from ftsite import registry
from ftsite.jobs import scheduler
from ftsite.jobs.models import ScheduledRun


def test_each_due_task_runs_once_per_interval_even_if_another_fails(db, monkeypatch, caplog):
    tasks = [registry.PeriodicTask(name, timedelta(hours=1)) for name in ("a.first", "a.second")]
    calls = []

    def import_failing_function(name):
        calls.append(name)
        return lambda: 1 / 0

    monkeypatch.setattr(scheduler, "get_periodic_tasks", lambda: tasks)
    monkeypatch.setattr(scheduler, "import_string", import_failing_function)
    scheduler.run_due_tasks()
    assert calls == []
    ScheduledRun.objects.update(due_at=timezone.now())
    scheduler.run_due_tasks()
    scheduler.run_due_tasks()
    assert calls == ["a.first", "a.second"]
    assert "a.second failed" in caplog.text


def test_declared_tasks_run(db):
    tasks = registry.get_periodic_tasks()
    assert len(tasks) >= 4
    for task in tasks:
        import_string(task.function)()

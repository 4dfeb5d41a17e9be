"""This app's periodic tasks. See `ftsite.registry`."""

from datetime import timedelta

from ftsite.registry import PeriodicTask

PERIODIC_TASKS = [
    PeriodicTask("ftsite.storage.delete_abandoned_temporary_files", timedelta(days=1)),
    PeriodicTask("ftsite.accounts.services.delete_expired_sessions", timedelta(days=1)),
]

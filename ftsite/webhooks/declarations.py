"""This app's periodic tasks. See `ftsite.registry`."""

from datetime import timedelta

from ftsite.registry import PeriodicTask

PERIODIC_TASKS = [PeriodicTask("ftsite.webhooks.delivery.delete_old_messages", timedelta(days=1))]

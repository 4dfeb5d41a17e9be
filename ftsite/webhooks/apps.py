from django.apps import AppConfig

from ftsite.jobs.signals import job_ended


class WebhooksConfig(AppConfig):
    name = "ftsite.webhooks"

    def ready(self) -> None:
        from ftsite.webhooks.events import queue_job_event

        job_ended.connect(queue_job_event)

"""The Celery app. Job state is stored in the `Job` row; messages contain only ids."""

import ssl

from celery import Celery
from django.conf import settings


def create_app(broker_url: str) -> Celery:
    # Celery's Django fixup is disabled: at every task it closes the connection with the lease.
    app = Celery("findthings", fixups=[], broker=broker_url)
    app.conf.update(
        task_ignore_result=True,
        # The sweeper resends unsent and lost messages.
        task_publish_retry=False,
        broker_transport_options={
            "max_retries": 0,
            "socket_connect_timeout": 2,
            "socket_timeout": 10,
            # The sweeper makes it redundant, and a failed acknowledgement would stall the worker.
            "ack_emulation": False,
        },
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
    )
    if broker_url.lower().startswith("rediss://"):
        # kombu's default is CERT_NONE. `ssl_*` parameters in the URL replace this value.
        app.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
    return app


app = create_app(settings.CELERY_BROKER_URL)

"""This app's job kinds, periodic tasks and stored-file references. See `ftsite.registry`."""

from datetime import timedelta

from ftsite.registry import JobKind, PeriodicTask
from parsing.models import Parse, TrainedModel

CAN_RETRY = "parsing.services.retrying.has_inputs"

JOB_KINDS = {
    "train": JobKind(
        "parsing.jobs.training.plan_stages", "parsing.jobs.training.clean_up", CAN_RETRY
    ),
    "evaluate": JobKind("parsing.jobs.evaluating.plan_stages", can_retry=CAN_RETRY),
    "parse": JobKind("parsing.jobs.parses.plan_parse", can_retry=CAN_RETRY),
    "explain": JobKind("parsing.jobs.parses.plan_explanation", can_retry=CAN_RETRY),
    "render": JobKind("parsing.jobs.parses.plan_rendering", can_retry=CAN_RETRY),
    "warm": JobKind("parsing.jobs.parses.plan_warm_up", can_retry=CAN_RETRY),
    "batch": JobKind("parsing.jobs.batches.plan_stages", can_retry=CAN_RETRY),
    "rank": JobKind("parsing.jobs.batches.plan_ranking", can_retry=CAN_RETRY),
    "import_model": JobKind("parsing.jobs.model_import.plan_stages", can_retry=CAN_RETRY),
}
PERIODIC_TASKS = [PeriodicTask("parsing.services.cleaning.delete_expired_data", timedelta(hours=1))]
FILE_REFERENCES = [
    lambda: TrainedModel.objects.values_list("file", flat=True),
    lambda: Parse.objects.exclude(upload="").values_list("upload", flat=True),
]

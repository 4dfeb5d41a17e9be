"""This app's job kinds, periodic tasks and stored-file references. See `ftsite.registry`."""

from collections.abc import Iterable
from datetime import timedelta

from datasets.models import Image
from ftsite.registry import JobKind, PeriodicTask


def list_photo_files() -> Iterable[str]:
    from datasets.storage.photo_files import get_original_name

    return map(get_original_name, Image.with_deleted.order_by().values_list("sha256", flat=True))


JOB_KINDS = {
    "import": JobKind(
        plan="datasets.importing.job.plan_stages",
        clean_up="datasets.importing.job.clean_up_import",
        can_retry="datasets.importing.has_input_files",
        queue="transfer",
    ),
    "export": JobKind("datasets.exporting.job.plan_stages", queue="transfer"),
    "remove_unused": JobKind("datasets.storage.garbage_collection.plan_stages"),
}
PERIODIC_TASKS = [
    PeriodicTask("datasets.storage.garbage_collection.collect_garbage", timedelta(hours=1))
]
FILE_REFERENCES = [list_photo_files]

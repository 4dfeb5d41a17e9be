"""Validation and submission of import jobs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.db.models import Q, QuerySet

from datasets.access import check_import_target, find_import_target
from datasets.models import MAX_NAME_LENGTH, Dataset, Image, VersionSource
from datasets.services import validate_dataset_name
from datasets.storage import uploads
from ftsite.accounts.dataset_access import load_scope
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import submit_job

ORDERS = ("auto", "file", "infer")
EMPTY_FRAME_MODES = ("auto", "negative", "unannotated")
JOB_KIND = "import"

# The keys are stored in `Job.params`, beside the fields of `ImportOptions`. They must not change.
FIELDS_BY_JSON_KEY = {
    "place": "location",
    "source": "source_path",
    "name": "dataset_name",
    "named": "has_explicit_name",
    "dry_run": "dry_run",
    "generated": "generated",
    "dataset_id": "dataset_id",
    "upload_name": "upload_name",
    "version_source": "source",
}


@dataclass(frozen=True)
class ImportOptions:
    """How annotations are interpreted.

    Attributes:
        order: One of `ORDERS`.
        empty_frames: One of `EMPTY_FRAME_MODES`; "auto" follows the format.
        overwrite: Also apply superseded and empty annotations, and restore deleted images.
        accept_predictions: Take predictions as ground truth.
    """

    order: str = "auto"
    empty_frames: str = "auto"
    overwrite: bool = False
    accept_predictions: bool = False


OPTION_NAMES = tuple(option.name for option in fields(ImportOptions))


@dataclass(frozen=True)
class ImportRequest:
    """The parameters of an import job.

    Attributes:
        location: Where workers read the files; see `datasets.storage.uploads`.
        source_path: The path that the user specified, or "" for an upload.
        has_explicit_name: False if `dataset_name` was derived from the file or directory name.
        dataset_id: The dataset that had `dataset_name` at submission, which a rename preserves.
        source: The `VersionSource` of the versions that the import creates.
    """

    location: str
    source_path: str
    dataset_name: str
    has_explicit_name: bool
    options: ImportOptions
    dry_run: bool
    generated: bool = False
    dataset_id: int | None = None
    upload_name: str = ""
    source: str = VersionSource.IMPORT

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> ImportRequest:
        options = ImportOptions(**{name: data[name] for name in OPTION_NAMES if name in data})
        values = {name: data[key] for key, name in FIELDS_BY_JSON_KEY.items() if key in data}
        return cls(options=options, **values)

    def to_json(self) -> dict[str, Any]:
        values = {key: getattr(self, name) for key, name in FIELDS_BY_JSON_KEY.items()}
        return values | asdict(self.options)

    def get_known_images(self) -> QuerySet[Image]:
        """Return the images to which annotations without a photo are matched by name."""
        return Image.objects.filter(dataset=self.dataset_id if self.has_explicit_name else None)


def start_import(
    path: Path | str,
    *,
    name: str | None = None,
    dry_run: bool = False,
    generated: bool = False,
    source: VersionSource = VersionSource.IMPORT,
    user: Any = None,
    **options: Any,
) -> Job:
    """Submit a job that imports a local directory or zip file into a new or existing dataset.

    `options` are fields of `ImportOptions`.
    """
    path = Path(path).expanduser().resolve()
    source_path = _replace_unprintable(str(path))
    if not path.exists():
        raise UserError(f"There is no directory or zip file at {source_path}.")
    dataset_name = validate_dataset_name(name) if name else _derive_dataset_name(path.name)
    request = ImportRequest(
        uploads.share_with_workers(path),
        source_path,
        dataset_name,
        bool(name),
        ImportOptions(**options),
        dry_run,
        generated,
        source=source,
    )
    return _submit_import(request, user)


def start_upload(
    upload: UploadedFile,
    listing: Sequence[tuple[str, int]] = (),
    *,
    name: str | None = None,
    dry_run: bool = False,
    user: Any = None,
    **options: Any,
) -> Job:
    """Submit a job that imports an uploaded zip, annotation file or, given `listing`, directory.

    `uploads.save_directory_upload` describes `listing`. `options` are fields of `ImportOptions`.
    """
    upload_name = _replace_unprintable(upload.name or "")
    dataset_name = validate_dataset_name(name) if name else _derive_dataset_name(upload_name)
    if listing:
        location = uploads.save_directory_upload(upload, listing)
    else:
        location = uploads.save_upload([upload])
    request = ImportRequest(
        location,
        "",
        dataset_name,
        bool(name),
        ImportOptions(**options),
        dry_run,
        upload_name=upload_name,
    )
    return _submit_import(request, user)


def confirm_import(dry_run_job: Job, user: Any = None) -> Job:
    """Submit the import that `dry_run_job` previewed, from the same files."""
    if not dry_run_job.result.get("dry_run"):
        raise UserError(f"Cannot confirm job {dry_run_job.pk}: expected a successful dry run.")
    if not has_input_files(dry_run_job):
        raise UserError(
            f"Cannot confirm job {dry_run_job.pk}: its files have been imported or have expired."
        )
    return _submit_import(replace(ImportRequest.from_json(dry_run_job.params), dry_run=False), user)


def has_input_files(job: Job) -> bool:
    """Return whether the files of an import job still exist, so that it can be run again."""
    return uploads.location_exists(ImportRequest.from_json(job.params).location)


def _derive_dataset_name(file_name: str) -> str:
    stem = file_name[:-4] if file_name.lower().endswith(".zip") else file_name
    # Five characters are reserved for the numeric suffix that makes a duplicate name unique.
    return _replace_unprintable(stem)[: MAX_NAME_LENGTH - 5].strip() or "upload"


def _replace_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else "_" for character in text)


def _submit_import(request: ImportRequest, user: Any) -> Job:
    name = request.dataset_name
    if request.has_explicit_name:
        dataset = find_import_target(user, name, request.dataset_id)
        candidates = [dataset] if dataset else []
    else:
        # The worker may select NAME-2, so its members alone must see the job if it is restricted.
        editable = load_scope(user).editable
        similar_datasets = Dataset.objects.filter(
            Q(name=name)
            | Q(pk=request.dataset_id)
            | Q(name__startswith=f"{name}-", restricted=True)
        )
        candidates = [row for row in similar_datasets if row.pk in editable]
        dataset = next((row for row in candidates if row.pk == request.dataset_id), None) or next(
            (row for row in candidates if row.name == name), None
        )
        check_import_target(user, name, dataset)
    request = replace(request, dataset_id=dataset.pk if dataset else None)
    resources = [candidate.resource for candidate in candidates]
    if uploads.is_upload(request.location):
        resources.append(request.location)
    title = f"{'Dry run of importing' if request.dry_run else 'Import'} {request.dataset_name}"
    return submit_job(JOB_KIND, request.to_json(), title=title, owner=user, uses=resources)

"""The final stage of an import: one transaction that moves staged rows into a dataset."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from django.contrib.auth.models import User
from django.db.models import Q

from datasets import selectors
from datasets.access import check_import_target
from datasets.exporting.archive import DOWNLOAD_PREFIX
from datasets.formats.class_names import NamedClass
from datasets.importing import notes
from datasets.importing.classes import add_classes, deserialize_class
from datasets.importing.contact_sheet import compose_sheet
from datasets.importing.decisions import Decision, Outcome, decide_outcomes, match_images
from datasets.importing.images import apply_decisions
from datasets.importing.report import ImportReport
from datasets.importing.request import ImportRequest
from datasets.importing.staging import Findings
from datasets.locks import Lock, acquire_transaction_lock
from datasets.models import Dataset, Import, ImportRecord, StagedImage, VersionSource
from datasets.services import edit_dataset
from datasets.statistics import update_statistics
from datasets.text_formatting import format_truncated_list
from datasets.versions import VersionWriter
from ftsite import storage
from ftsite.accounts.dataset_access import load_scope
from ftsite.errors import UserError
from ftsite.jobs.models import Job


@dataclass(frozen=True)
class ImportContent:
    """What an import read, apart from its images, and the origin to record in their versions."""

    format: str | None
    classes: Sequence[NamedClass]
    findings: Findings
    source: VersionSource
    description: str
    has_exact_splits: bool = False


def publish_import(job: Job, import_row: Import, request: ImportRequest) -> ImportReport:
    """Add the staged images and classes to the target dataset. Must run in a transaction."""
    survey = import_row.survey
    findings = Findings(list(survey["skipped"]))
    batch_reports = import_row.batches.order_by("number").values_list("report", flat=True)
    for batch_report in filter(None, batch_reports.iterator()):
        findings.add_json(batch_report)
    staged_images = list(
        StagedImage.objects.filter(batch__run=import_row).order_by("batch__number", "id")
    )
    if not staged_images:
        raise UserError(f"No image could be read. {_format_reasons(findings.skip_records)}")
    read_errors = findings.skip_records[len(survey["skipped"]) :]
    has_annotations = any(image.annotation_id for image in staged_images)
    if survey.get("annotated") and read_errors and not has_annotations:
        raise UserError(f"No annotation could be read. {_format_reasons(read_errors)}")
    content = ImportContent(
        format=survey["format"],
        classes=[deserialize_class(data) for data in survey["classes"]],
        findings=findings,
        source=VersionSource(request.source),
        description=PurePath(request.source_path).name or request.upload_name,
        has_exact_splits=survey.get("own_export", False),
    )

    acquire_transaction_lock(Lock.PUBLISHING)
    target, created, decisions = _select_dataset(request, staged_images, job.owner)
    with edit_dataset(target.pk) as dataset:
        if not dataset.background_decided and survey["background"] is not None:
            dataset.background, dataset.background_proposed = survey["background"], False
            dataset.background_decided = True
        if request.source_path and request.source_path not in dataset.sources:
            dataset.sources.append(request.source_path)
        report = publish_decisions(job, dataset, decisions, content)

    new_dataset_notes = []
    if created and dataset.name != request.dataset_name:
        new_dataset_notes.append(
            f"The dataset {request.dataset_name} has none of these photos, so a new dataset was "
            "created. To add to a dataset, specify its name."
        )
    sheet_name = f"{DOWNLOAD_PREFIX}/{job.pk}/contact-sheet.jpg" if findings.tiles else None
    if sheet_name:
        storage.write_file(sheet_name, compose_sheet(findings.tiles))
    return replace(
        report,
        dataset_id=None if created and request.dry_run else dataset.pk,
        dry_run=request.dry_run,
        notes=[*new_dataset_notes, *report.notes],
        warnings=[*survey.get("warnings", ()), *report.warnings],
        contact_sheet=sheet_name,
    )


def publish_decisions(
    job: Job, dataset: Dataset, decisions: Sequence[Decision], content: ImportContent
) -> ImportReport:
    """Apply `decisions` as one undoable import, inside `edit_dataset`. Return the report."""
    findings = content.findings
    record = ImportRecord(dataset=dataset, job=job)
    renumbered_names = add_classes(dataset, content.classes, findings.kind_statistics, record)
    record.save()
    writer = VersionWriter(dataset, content.source, content.description, job.owner, record)
    changes = apply_decisions(writer, decisions, content.has_exact_splits)
    update_statistics(dataset)
    if job.dataset_resources != [dataset.resource]:
        other_resources = [key for key in job.uses if key not in job.dataset_resources]
        Job.objects.filter(pk=job.pk).update(uses=[*other_resources, dataset.resource])

    split_counts = selectors.get_split_counts(dataset)
    empty_frame_count = sum(
        decision.staged.is_empty and not decision.staged.prediction for decision in decisions
    )
    return ImportReport(
        dataset_name=dataset.name,
        dataset_id=dataset.pk,
        dry_run=False,
        import_id=job.pk,
        format=content.format,
        image_count=sum(split_counts.values()),
        object_count=selectors.count_objects(dataset),
        class_names=list(selectors.get_object_classes(dataset).values_list("name", flat=True)),
        split_counts=split_counts,
        background=dataset.background,
        coverage=round(dataset.coverage, 4),
        added_count=len(changes.added),
        replaced_count=len(changes.replaced),
        unchanged_count=len(decisions) - len(changes.added) - len(changes.replaced),
        ignore_region_count=findings.ignore_region_count,
        skip_records=[*findings.skip_records, *notes.list_rejected_annotations(changes)],
        notes=[
            *notes.describe_changes(changes, renumbered_names),
            *notes.describe_annotations(dataset),
            *notes.describe_small_objects(dataset, findings),
            *notes.describe_splits(dataset, split_counts, changes),
            *notes.describe_duplicates(dataset),
        ],
        warnings=list(notes.describe_warnings(content.format, findings, changes)),
        replaced_names=changes.replaced,
        empty_frame_count=empty_frame_count,
        negative_example_count=len(changes.negative_examples),
        superseded_count=len(changes.by_outcome[Outcome.SUPERSEDED]),
    )


def _select_dataset(
    request: ImportRequest, staged_images: Sequence[StagedImage], owner: User | None
) -> tuple[Dataset, bool, list[Decision]]:
    """Return the locked target dataset, whether it was created, and the decisions for it.

    Directory names such as `data` or `export` are not unique. Unless the user named a dataset,
    an existing one is therefore used only if it shares a photo with the import, and `owner`
    may edit it.
    """
    base_name = request.dataset_name
    similar_datasets = Dataset.objects.filter(
        Q(name__startswith=base_name) | Q(pk=request.dataset_id)
    )
    suffix_pattern = "" if request.has_explicit_name else r"(-\d+)?"
    candidates = [
        dataset
        for dataset in similar_datasets.order_by("id")
        if dataset.pk == request.dataset_id
        or re.fullmatch(suffix_pattern, dataset.name.removeprefix(base_name))
    ]
    if request.has_explicit_name:
        candidates.sort(key=lambda dataset: dataset.pk != request.dataset_id)
    else:
        candidates.sort(key=lambda dataset: request.source_path not in dataset.sources)
    editable = load_scope(owner).editable
    for candidate in candidates:
        if request.has_explicit_name:
            check_import_target(owner, base_name, candidate)
        elif candidate.pk not in editable:
            continue
        dataset = selectors.lock_dataset(candidate.pk)
        pairs = match_images(staged_images, dataset)
        if request.has_explicit_name or any(image for _, image in pairs):
            decisions = decide_outcomes(dataset, pairs, request.options)
            if not request.has_explicit_name and request.source_path not in dataset.sources:
                _refuse_replacements(dataset, decisions)
            return dataset, False, decisions

    check_import_target(owner, base_name, None)
    used_names = {dataset.name for dataset in candidates}
    names = (base_name if number == 1 else f"{base_name}-{number}" for number in itertools.count(1))
    name = next(name for name in names if name not in used_names)
    dataset = Dataset.objects.create(name=name, generated=request.generated)
    pairs = [(staged, None) for staged in staged_images]
    return dataset, True, decide_outcomes(dataset, pairs, request.options)


def _refuse_replacements(dataset: Dataset, decisions: Sequence[Decision]) -> None:
    if names := [str(decision.image) for decision in decisions if decision.replaces_ground_truth]:
        raise UserError(
            f"Dataset {dataset} was imported from another source and has different "
            f"annotations for {format_truncated_list(names, 3)}. To replace them, "
            "specify that dataset's name; to keep both, specify a new name."
        )


def _format_reasons(skip_records: list[dict[str, str]]) -> str:
    return format_truncated_list([f"{row['file']}: {row['reason']}" for row in skip_records], 3)

"""The jobs that embed a dataset's photos and check its labels."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from django.db import transaction

from datasets.models import Image, Split
from datasets.selectors import lock_dataset
from datasets.snapshots import SnapshotImage, load_snapshot
from datasets.storage.photo_files import load_photo
from ftsite.jobs.models import Job
from ftsite.jobs.services import complete_job
from ftsite.jobs.stage import BatchContext, Stage
from parsing.cache import StorageCache
from parsing.checks import embeddings
from parsing.checks.models import Finding, LabelCheck
from parsing.checks.selectors import count_findings
from parsing.engine import device
from parsing.engine.checks.checker import LabelChecker
from parsing.engine.checks.findings import FindingKind, Suspect
from parsing.engine.checks.similarity import find_near_duplicates
from parsing.engine.structures.collection import Collection, Example

SECONDS_PER_EMBEDDING = 0.1
ROWS_PER_QUERY = 2000
HEX_DIGITS = "0123456789abcdef"


def plan_embedding(job: Job) -> list[Stage]:
    dataset_id = job.params["dataset"]
    return [
        create_embedding_stage(dataset_id),
        Stage("Finishing", lambda context: complete_job(job, {"dataset_id": dataset_id})),
    ]


def plan_check(job: Job) -> list[Stage]:
    check = _DatasetCheck(job)
    return [
        create_embedding_stage(check.dataset_id),
        *check.checker.stages,
        Stage("Saving the findings", check.publish_findings),
    ]


def create_embedding_stage(dataset_id: int) -> Stage:
    """A batch is the photos whose hashes start with one digit, so adding photos shifts no batch."""
    images = embeddings.get_unembedded_images(dataset_id).order_by()

    def embed_batch(context: BatchContext) -> None:
        batch = images.filter(sha256__startswith=HEX_DIGITS[context.batch_index])
        photo_hashes = list(batch.values_list("sha256", flat=True).distinct())
        device.set_thread_count(context.thread_count)
        for sha256 in context.iterate_with_progress(photo_hashes):
            embeddings.store_embedding(sha256, load_photo(sha256))

    estimated_seconds = 1 + SECONDS_PER_EMBEDDING * images.count()
    return Stage("Indexing the photos", embed_batch, len(HEX_DIGITS), estimated_seconds)


class _DatasetCheck:
    """Runs a `LabelChecker` on the job's snapshots, which share one class mapping."""

    def __init__(self, job: Job) -> None:
        self.job, self.dataset_id = job, job.params["dataset"]
        snapshots = [load_snapshot(snapshot_id) for snapshot_id in job.params["snapshots"]]
        self.class_mapping = snapshots[0].class_mapping
        self.images = [image for snapshot in snapshots for image in snapshot.images]
        examples = [
            Example(
                image.photo_hash,
                image.annotation_hash,
                image.shape,
                image.load_photo,
                image.load_scene,
            )
            for image in self.images
        ]
        self.checker = LabelChecker(
            Collection(self.class_mapping.classes, examples), StorageCache()
        )

    def publish_findings(self, context: BatchContext) -> None:
        """Replace the dataset's findings and complete the job."""
        findings = list(self._build_duplicate_rows())
        for image, suspects in zip(self.images, self.checker.collect_suspects(), strict=True):
            findings += self._build_suspect_rows(image, suspects)
        with transaction.atomic():
            dataset = lock_dataset(self.dataset_id)
            label_check, _ = LabelCheck.objects.update_or_create(
                dataset=dataset, defaults={"image_count": len(self.images)}
            )
            dismissed_keys = {row.identity for row in label_check.findings.filter(dismissed=True)}
            label_check.findings.filter(dismissed=False).delete()
            new_findings = [row for row in findings if row.identity not in dismissed_keys]
            for finding in new_findings:
                finding.label_check = label_check
            Finding.objects.bulk_create(new_findings, ROWS_PER_QUERY)
            complete_job(self.job, {"dataset_id": dataset.pk, "findings": count_findings(dataset)})

    @cached_property
    def _labels_by_class_id(self) -> dict[int | None, str]:
        """A label of each class. Unlike its name, a label identifies a class after a rename."""
        labels = {name: label for label, name in self.class_mapping.names_by_alias.items()}
        return {row.id: labels.get(row.name, row.name) for row in self.class_mapping.classes}

    def _build_suspect_rows(
        self, image: SnapshotImage, suspects: list[Suspect]
    ) -> Iterator[Finding]:
        # A ground-truth scene may start with an ignore region that the annotation lacks.
        offset = int(self.class_mapping.needs_ignore_region)
        for suspect in suspects:
            yield Finding(
                kind=suspect.kind,
                score=suspect.score,
                image_id=image.image_id,
                annotation_digest=image.snapshot.annotation_ids[image.image_id],
                object_indices=[index - offset for index in suspect.object_indices],
                labels=[self._labels_by_class_id[class_id] for class_id in suspect.class_ids],
                predicted_label=self._labels_by_class_id.get(suspect.predicted_class_id, ""),
                bbox=list(suspect.bbox) if suspect.bbox else None,
            )

    def _build_duplicate_rows(self) -> Iterator[Finding]:
        images = Image.objects.filter(dataset=self.dataset_id).exclude(split=Split.UNUSED)
        rows = list(images.values_list("pk", "sha256", "split"))
        photo_hashes = [sha256 for _, sha256, _ in rows]
        pairs = find_near_duplicates(
            embeddings.load_embeddings(photo_hashes),
            embeddings.load_signatures(photo_hashes),
            np.array([Split.values.index(split) for _, _, split in rows], int),
        )
        for pair in pairs:
            yield Finding(
                kind=FindingKind.NEAR_DUPLICATE,
                score=pair.similarity,
                image_id=rows[pair.first_index][0],
                other_image_id=rows[pair.second_index][0],
            )

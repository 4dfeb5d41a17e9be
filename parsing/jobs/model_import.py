"""The job that validates a portable model file and adds it to a dataset."""

from dataclasses import replace

from django.db import transaction

from datasets.access import check_import_target
from datasets.class_creation import insert_classes
from datasets.class_mapping import ClassMapping
from datasets.formats.class_names import normalize_name
from datasets.models import Dataset, ObjectClass, Snapshot, Split
from datasets.scene import BACKGROUND, SceneClass
from datasets.services import edit_dataset
from datasets.storage.uploads import delete_upload
from ftsite import storage
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import complete_job
from ftsite.jobs.stage import BatchContext, Stage
from parsing.jobs.model_rows import create_model_rows
from parsing.model_file import ModelFile
from parsing.model_verification import load_untrusted_parser
from parsing.models import TrainedModel
from parsing.services.training import activate_model


def plan_stages(job: Job) -> list[Stage]:
    def import_model(context: BatchContext) -> None:
        location = job.params["location"]
        if not storage.file_exists(location):
            raise UserError("The uploaded model file has been deleted. Upload it again.")
        model_file = ModelFile.from_bytes(storage.read_file(location), job.params["encoder"])
        load_untrusted_parser(model_file.model, {}, context.thread_count)
        _publish_model(job, model_file)
        delete_upload(location)

    return [Stage("Importing the model", import_model)]


@transaction.atomic
def _publish_model(job: Job, model_file: ModelFile) -> None:
    defaults = {"background": model_file.resolution.classes[0].id == 0}
    dataset_id = job.params["dataset"] or (
        Dataset.objects.get_or_create(name=job.params["name"], defaults=defaults)[0].pk
    )
    with edit_dataset(dataset_id) as dataset:
        check_import_target(job.owner, job.params["name"], dataset)
        model = replace(model_file.model, classes=_match_classes(model_file, dataset))
    snapshot, _ = Snapshot.objects.get_or_create(
        dataset=dataset,
        digest="imported",
        defaults={
            "split": Split.TRAIN,
            "size": 0,
            "vocabulary": ClassMapping.from_dataset(dataset).to_json(),
            "image_ids": [],
            "annotation_ids": [],
        },
    )
    active_model = dataset.models.filter(active=True).first()
    row = TrainedModel(
        dataset=dataset,
        snapshot=snapshot,
        updated=False,
        imported=True,
        baseline=active_model,
        job=job,
        owner_id=job.owner_id,
        preset=model_file.preset,
        earlier_photos=sorted(set(model_file.photo_hashes)),
    )
    create_model_rows(row, model)
    if job.params["activate"] or not active_model:
        activate_model(row)
    Job.objects.filter(pk=job.pk).update(uses=row.resources)
    complete_job(
        job,
        {"model": row.pk, "dataset": dataset.name, "dataset_id": dataset.pk, "active": row.active},
    )


def _match_classes(model_file: ModelFile, dataset: Dataset) -> tuple[SceneClass, ...]:
    """Return the model's classes with the ids of `dataset`, adding those that it lacks by name.

    If several match one class, the later ones get unused ids, and resolve as if merged into it.
    """
    resolution, model_classes = model_file.resolution, model_file.model.classes
    known_aliases = {alias for row in dataset.classes.all() for alias in row.aliases}
    # An id that the dataset has ever assigned may belong to a merged class of an earlier model.
    new_rows = {
        alias: ObjectClass(
            dataset=dataset,
            number=item.id if item.id > dataset.last_class_number else 0,
            name=item.name,
            aliases=[alias],
            kind=item.kind,
            kind_proposed=False,
        )
        for item in resolution.classes
        if item.id and (alias := normalize_name(item.name)) not in known_aliases
    }
    insert_classes(dataset, list(new_rows.values()))
    rows_by_alias = {alias: row for row in dataset.classes.all() for alias in row.aliases}
    name_by_id = {item.id: item.name for item in resolution.classes}
    matches: dict[int, SceneClass] = {}
    used_ids = set()
    # A class precedes those that were merged into it, so that it gets the dataset's id.
    for item in sorted(model_classes, key=lambda item: resolution.id_map[item.id] != item.id):
        name = name_by_id[resolution.id_map[item.id]]
        row = rows_by_alias.get(normalize_name(name))
        class_id = row.number if row and row.name != BACKGROUND else 0
        if class_id in used_ids or (class_id == 0 and item.id):
            class_id = dataset.last_class_number = dataset.last_class_number + 1
        used_ids.add(class_id)
        matches[item.id] = SceneClass(class_id, name, item.kind)
    return tuple(matches[item.id] for item in model_classes)

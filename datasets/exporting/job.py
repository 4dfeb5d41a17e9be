"""The job that exports a dataset's annotations."""

from collections.abc import Iterator
from functools import partial
from itertools import batched

from datasets.exporting.archive import publish_download, write_part
from datasets.formats.writing import Exporter, ExportImage, make_unique_names
from datasets.models import MOVABLE_SPLITS, Image, Split
from datasets.predictions import record_prediction, remove_scores
from datasets.snapshots import load_snapshot
from datasets.storage.annotations import load_scenes
from datasets.storage.photo_files import read_photo
from ftsite.jobs.models import Job
from ftsite.jobs.stage import BatchContext, Stage

IMAGES_PER_BATCH = 64


def plan_stages(job: Job) -> list[Stage]:
    snapshot = load_snapshot(job.params["snapshot"])
    format_name, class_mapping = job.params["format"], snapshot.class_mapping
    # Ignoring a class affects only training and evaluation, so its objects are exported too.
    exporter = Exporter(
        format_name,
        class_mapping.all_classes,
        class_mapping.background,
        masks=job.params.get("masks", "amodal"),
        ignored_names=sorted(class_mapping.ignored_names),
        record_prediction=partial(record_prediction, dataset_id=snapshot.dataset_id),
    )
    image_count = len(snapshot.images)
    file_names = make_unique_names([image.name for image in snapshot.images])
    named_images = zip(file_names, snapshot.images, strict=True)
    batches = list(batched(named_images, IMAGES_PER_BATCH, strict=False))

    def load_batch(context: BatchContext) -> Iterator[ExportImage]:
        batch = batches[context.batch_index]
        image_rows = Image.with_deleted.in_bulk([image.image_id for _, image in batch])
        scenes = load_scenes([snapshot.annotation_ids[image_id] for image_id in image_rows])
        for file_name, image in context.iterate_with_progress(batch):
            split = image_rows[image.image_id].split
            scene = class_mapping.rename_objects(scenes[snapshot.annotation_ids[image.image_id]])
            yield ExportImage(
                file_name,
                scene if split == Split.PREDICTED else remove_scores(scene),
                read_photo(image.photo_hash),
                split=split if split in MOVABLE_SPLITS else None,
                is_prediction=split == Split.PREDICTED,
            )

    def write_batch(context: BatchContext) -> None:
        write_part(job, context.batch_index, partial(exporter.write_batch, load_batch(context)))

    def merge_parts(context: BatchContext) -> None:
        publish_download(
            job,
            len(batches),
            {"format": format_name, "images": image_count},
            title=f"{job.params['dataset']} {format_name}",
            finalize=exporter.finish,
            report_progress=context.report_progress,
        )

    return [
        Stage(
            "Writing annotations", write_batch, len(batches), estimated_seconds=image_count / 100
        ),
        Stage("Packing the download", merge_parts, estimated_seconds=image_count / 500),
    ]

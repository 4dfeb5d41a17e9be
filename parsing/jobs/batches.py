"""Jobs that parse many photos. Each parse is stored, so a resumed or repeated job reuses it."""

import json
from collections.abc import Iterator, Mapping
from functools import partial

from datasets.class_mapping import ClassMapping
from datasets.exporting import archive
from datasets.formats.writing import Sink
from datasets.models import Image
from datasets.predictions import record_prediction
from datasets.storage import photo_files
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.stage import BatchContext, Stage
from parsing import selectors
from parsing.checks.embeddings import store_embedding
from parsing.class_resolution import resolve_classes
from parsing.inputs import InputReader, InputReference, count_parsed_photos
from parsing.jobs.batching import SECONDS_PER_PHOTO, split_into_batches
from parsing.jobs.model_cache import get_trained_model, load_parser
from parsing.models import BatchParse, Parse, TrainedModel
from parsing.parse_output import ParsedPhoto, ParseWriter, PhotoFile
from parsing.parse_serialization import serialize_parse


def plan_stages(job: Job) -> list[Stage]:
    batch_parse = BatchParse.objects.filter(job=job).first()
    if batch_parse is None:
        raise UserError("The model of this batch has been deleted.")
    runner, photo_count = BatchParseRunner(job, batch_parse), len(batch_parse.inputs)
    return [
        Stage("Parsing", runner.write_part, len(runner.batches), SECONDS_PER_PHOTO * photo_count),
        Stage("Packing the download", runner.publish_download, estimated_seconds=photo_count / 200),
    ]


def plan_ranking(job: Job) -> list[Stage]:
    model, image_ids = get_trained_model(job.params["model"]), job.params["images"]
    batches = split_into_batches(image_ids)

    def parse_batch(context: BatchContext) -> None:
        images = list(Image.objects.filter(pk__in=batches[context.batch_index]))
        for image in context.iterate_with_progress(images):
            file = PhotoFile(image.name, photo_files.read_photo(image.sha256))
            get_or_create_parse(model, file, image.pk, {}, context.thread_count)
            if job.params.get("embed"):
                store_embedding(image.sha256, file.photo)

    return [Stage("Parsing", parse_batch, len(batches), SECONDS_PER_PHOTO * len(image_ids))]


def get_or_create_parse(
    model: TrainedModel,
    file: PhotoFile,
    image_id: int | None,
    changes: Mapping[str, object],
    thread_count: int,
    job: Job | None = None,
) -> Parse:
    """Return the stored parse of `file` by `model` with `changes`, computing it if absent."""
    lookup = {
        "model": model,
        "origin": Parse.Origin.BATCH,
        "sha256": file.sha256,
        "image_id": image_id,
        "changes": changes,
    }
    if row := Parse.objects.filter(**lookup).defer("explanation").first():
        return row
    parse = load_parser(model, changes).parse(file.photo, thread_count=thread_count)
    row = Parse(name=file.name, **lookup, **serialize_parse(parse, not model.imported))
    # The parse of a photo outside the dataset is deleted with the batch that supplied the photo.
    row.job = None if image_id else job
    Parse.objects.bulk_create([row], ignore_conflicts=True)
    return row


class BatchParseRunner:
    """Writes one archive part per batch, then merges the parts into the download.

    A part's fragment is one JSON line listing its skipped photos, then the writer's fragment.
    """

    def __init__(self, job: Job, batch_parse: BatchParse) -> None:
        self.job, self.model, self.options = job, batch_parse.model, batch_parse.options
        self.references = [InputReference(*fields) for fields in batch_parse.inputs]
        self.batches, self.reader = (
            split_into_batches(self.references),
            InputReader(self.references),
        )
        self.class_mapping = (
            ClassMapping.from_json(job.params["classes"])
            if "classes" in job.params
            else ClassMapping.from_dataset(self.model.dataset)
        )
        classes = resolve_classes(self.model.trained_classes, self.class_mapping).classes
        record = partial(record_prediction, dataset_id=self.model.dataset_id)
        self.writer = ParseWriter(classes, self.options, record)

    def write_part(self, context: BatchContext) -> None:
        def write_batch(sink: Sink) -> bytes:
            skipped: list[dict[str, str]] = []
            fragment = self.writer.write_batch(self._parse_batch(context, skipped), sink)
            return json.dumps(skipped).encode() + b"\n" + fragment

        archive.write_part(self.job, context.batch_index, write_batch)

    def publish_download(self, context: BatchContext) -> None:
        model, skipped = self.model, list(self.job.params["skipped"])
        result = {"dataset": model.dataset.name, "model": model.pk, "skipped": skipped}

        def finalize_archive(read_fragments: archive.FragmentReader, sink: Sink) -> None:
            failures = [
                failure
                for fragment in read_fragments()
                for failure in json.loads(fragment.partition(b"\n")[0])
            ]
            skipped.extend(failures)
            result["parsed"] = count_parsed_photos(self.references, failures)
            self.writer.finish(
                lambda: (fragment.partition(b"\n")[2] for fragment in read_fragments()), sink
            )

        archive.publish_download(
            self.job,
            len(self.batches),
            result,
            title=f"{model.dataset} parses {self.options.format}",
            finalize=finalize_archive,
            report_progress=context.report_progress,
        )
        self.reader.delete_uploads()

    def _parse_batch(
        self, context: BatchContext, skipped: list[dict[str, str]]
    ) -> Iterator[ParsedPhoto]:
        """Yield each photo with its filtered parse, and append unreadable ones to `skipped`."""
        changes = self.options.config_changes
        for reference in context.iterate_with_progress(self.batches[context.batch_index]):
            try:
                file, row = self._load_input(reference)
                _ = file.photo  # Decode now, so that a corrupt file is skipped.
            except UserError as error:
                skipped.append({"file": reference.display_name, "reason": str(error)})
                continue
            row = row or get_or_create_parse(
                self.model, file, reference.image_id, changes, context.thread_count, self.job
            )
            # The row is the source even for a new parse, so a resumed job gives the same output.
            parse = selectors.load_stored_result(row)
            parse = resolve_classes(parse.classes, self.class_mapping).remap_parse(parse)
            yield file, self.options.filter_parse(parse, self.model.amodal)

    def _load_input(self, reference: InputReference) -> tuple[PhotoFile, Parse | None]:
        """Return the photo, and the parse that `reference` names if it can be exported as is."""
        if reference.image_id:
            sha256 = Image.with_deleted.get(pk=reference.image_id).sha256
            return PhotoFile(reference.name, photo_files.read_photo(sha256)), None
        if not reference.parse_id:
            return PhotoFile(reference.name, self.reader.read_photo(reference)), None
        if not (row := Parse.objects.filter(pk=reference.parse_id).first()):
            raise UserError(f"Parse {reference.parse_id} has been deleted.")
        is_reusable = row.model_id == self.model.pk and not self.options.config_changes
        return PhotoFile(reference.name, selectors.read_photo(row)), row if is_reusable else None

"""Quick jobs: parse one photo, explain or render a parse, and warm up a model."""

from functools import partial

from django.db import transaction

from datasets.exporting import archive
from datasets.formats.writing import make_unique_names
from datasets.photo import Photo, decode
from datasets.predictions import record_prediction
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import complete_job
from ftsite.jobs.stage import BatchContext, Stage
from parsing import selectors
from parsing.engine.structures.result import ParseResult
from parsing.jobs.model_cache import get_trained_model, load_parser
from parsing.model_verification import parse_noise
from parsing.models import Parse, ParseRendering
from parsing.parse_options import ParseOptions
from parsing.parse_output import (
    ParsedPhoto,
    ParseWriter,
    PhotoFile,
    build_result_json,
    create_fingerprints,
)
from parsing.parse_serialization import serialize_explanation, serialize_parse
from parsing.rendering import encode_preview, render_overlay
from parsing.services.parses import MAX_WEB_PIXELS


def plan_parse(job: Job) -> list[Stage]:
    def parse_photo(context: BatchContext) -> None:
        row = _get_parse_row(job=job)
        model, options = row.model, ParseOptions(**row.options)
        file = PhotoFile(make_unique_names([row.name])[0], selectors.read_photo(row))
        parse = load_parser(model, row.changes).parse(file.photo, thread_count=context.thread_count)
        parse = options.filter_parse(model.class_resolution.remap_parse(parse), model.amodal)
        columns = serialize_parse(parse, not model.imported)
        if options.polygons:
            columns["result"] = build_result_json(parse, with_polygons=True)
        if parse.labels.size > MAX_WEB_PIXELS:
            _save_rendering(row, file.photo, parse)
        with transaction.atomic():
            Parse.objects.filter(pk=row.pk).update(**columns)
            if options.format:
                _publish_download(job, row, (file, parse), options)
            else:
                for fingerprint in create_fingerprints(parse, options.polygons):
                    record_prediction(row.sha256, fingerprint, model.dataset_id)
                complete_job(job, {"parse": row.pk})

    return [Stage("Parsing", parse_photo)]


def plan_rendering(job: Job) -> list[Stage]:
    def render_parse(context: BatchContext) -> None:
        row = _get_parse_row(pk=job.params["parse"])
        _save_rendering(row, decode(selectors.read_photo(row)), selectors.load_parse_result(row))

    return [Stage("Rendering", render_parse)]


def plan_explanation(job: Job) -> list[Stage]:
    def explain_parse(context: BatchContext) -> None:
        row = _get_parse_row(pk=job.params["parse"])
        evaluation = selectors.get_evaluation(row)
        parser = load_parser(row.model, row.changes)
        photo = decode(selectors.read_photo(row))
        parse = parser.parse(photo, explain=True, thread_count=context.thread_count)
        explanation = (evaluation.remap_parse(parse) if evaluation else parse).explanation
        assert explanation is not None
        Parse.objects.filter(pk=row.pk).update(explanation=serialize_explanation(explanation))

    return [Stage("Explaining", explain_parse)]


def plan_warm_up(job: Job) -> list[Stage]:
    def warm_up_parser(context: BatchContext) -> None:
        parse_noise(load_parser(get_trained_model(job.params["model"])), context.thread_count)

    return [Stage("Loading the model", warm_up_parser)]


def _publish_download(
    job: Job, row: Parse, parsed_photo: ParsedPhoto, options: ParseOptions
) -> None:
    record = partial(record_prediction, dataset_id=row.model.dataset_id)
    writer = ParseWriter(parsed_photo[1].classes, options, record)
    archive.write_part(job, 0, lambda sink: writer.write_batch([parsed_photo], sink))
    title = f"parse {row.pk} {options.format}"
    archive.publish_download(job, 1, {"parse": row.pk}, title=title, finalize=writer.finish)


def _save_rendering(row: Parse, photo: Photo, parse: ParseResult) -> None:
    preview, overlay = encode_preview(photo.pixels), render_overlay(photo.pixels, parse)
    rendering = ParseRendering(parse=row, preview=preview, overlay=overlay)
    ParseRendering.objects.bulk_create([rendering], ignore_conflicts=True)


def _get_parse_row(**lookup: object) -> Parse:
    try:
        return Parse.objects.select_related("model__dataset").get(**lookup)
    except Parse.DoesNotExist:
        raise UserError("The parse has been deleted.") from None

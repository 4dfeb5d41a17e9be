"""The jobs that send pre-labels to a tool: a push, and the answer to a Label Studio request."""

from functools import partial

from datasets.formats.outbound.polygonization import polygonize_scene
from datasets.formats.prediction_matching import create_fingerprint
from datasets.formats.tools.label_studio_config import parse_label_config
from datasets.models import Image
from datasets.predictions import record_prediction
from datasets.scene import Scene
from datasets.selectors import get_scene_classes
from datasets.storage import photo_files
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import complete_job
from ftsite.jobs.stage import BatchContext, Stage
from parsing import selectors
from parsing.checks.embeddings import store_embedding
from parsing.checks.jobs import create_embedding_stage
from parsing.integrations import DEFAULT_MIN_SCORE
from parsing.integrations.exchange import PushRequest, get_job_connection, import_tool_module
from parsing.integrations.label_studio import transfer as label_studio
from parsing.integrations.label_studio.client import LabelStudioClient
from parsing.integrations.services import get_images_to_push, get_model_version
from parsing.jobs.batches import get_or_create_parse
from parsing.jobs.batching import SECONDS_PER_PHOTO, split_into_batches
from parsing.jobs.model_cache import get_trained_model
from parsing.models import TrainedModel
from parsing.parse_options import ParseOptions
from parsing.parse_output import PhotoFile
from parsing.services.batches import supports_embedding


def plan_push(job: Job) -> list[Stage]:
    connection, image_ids = get_job_connection(job), job.params["images"]
    model = get_trained_model(job.params["model"]) if job.params["model"] else None
    count = job.params.get("count")
    batches = split_into_batches(image_ids)

    def get_prelabels(image: Image, thread_count: int) -> Scene | None:
        if model is None:
            return None
        file = PhotoFile(image.name, photo_files.read_photo(image.sha256))
        return predict_scene(model, file, image.pk, job.params["min_score"], thread_count)

    def parse_batch(context: BatchContext) -> None:
        assert model is not None
        images = list(Image.objects.filter(pk__in=batches[context.batch_index]))
        for image in context.iterate_with_progress(images):
            file = PhotoFile(image.name, photo_files.read_photo(image.sha256))
            get_or_create_parse(model, file, image.pk, {}, context.thread_count)
            if count and supports_embedding(model):
                store_embedding(image.sha256, file.photo)

    def send_images(context: BatchContext) -> None:
        selected_ids = image_ids
        if count:
            candidate_ids = set(image_ids)
            suggested_ids = selectors.select_suggestions(connection.dataset, model)
            selected_ids = [pk for pk in suggested_ids if pk in candidate_ids][:count]
        # A resumed job omits the images that an earlier attempt has sent.
        image_by_id = get_images_to_push(connection, model).in_bulk(selected_ids)
        images = [image_by_id[pk] for pk in selected_ids if pk in image_by_id]
        classes = [*get_scene_classes(connection.dataset), *(model.scene_classes if model else ())]
        request = PushRequest(
            images,
            list(dict.fromkeys(item.name for item in classes if item.id)),
            get_model_version(model),
            partial(get_prelabels, thread_count=context.thread_count),
        )
        result: dict[str, object] = {
            "dataset": connection.dataset.name,
            "dataset_id": connection.dataset_id,
        }
        result |= {"pushed": len(images), "model_version": request.model_version}
        if images:
            result |= import_tool_module(connection).push_images(connection, request, context)
        complete_job(job, result)

    parsing = Stage("Parsing", parse_batch, len(batches), SECONDS_PER_PHOTO * len(image_ids))
    sending = Stage(f"Sending to {connection}", send_images, estimated_seconds=len(image_ids) / 10)
    if model:
        return [parsing, sending]
    return [create_embedding_stage(connection.dataset_id), sending] if count else [sending]


def plan_prediction(job: Job) -> list[Stage]:
    connection, model = get_job_connection(job), get_trained_model(job.params["model"])
    tasks, config = job.params["tasks"], parse_label_config(job.params["label_config"])

    def predict_tasks(context: BatchContext) -> None:
        results: list[list[dict]] = []
        skipped, version = [], get_model_version(model)
        with LabelStudioClient(connection) as client:
            for task in context.iterate_with_progress(tasks):
                try:
                    image, data = label_studio.load_task_photo(client, connection, task, config)
                    file = PhotoFile(image.name, data or photo_files.read_photo(image.sha256))
                    scene = predict_scene(
                        model, file, image.pk, DEFAULT_MIN_SCORE, context.thread_count
                    )
                except UserError as error:
                    # Label Studio stores nothing for an empty list, and asks again later.
                    results.append([])
                    skipped.append(f"Task {task['id']}: {error}")
                    continue
                results.append([label_studio.create_prediction(image, scene, config, version)])
        if skipped and len(skipped) == len(tasks):
            raise UserError(skipped[0])
        complete_job(job, {"results": results, "skipped": skipped})

    return [Stage("Parsing", predict_tasks, estimated_seconds=SECONDS_PER_PHOTO * len(tasks))]


def predict_scene(
    model: TrainedModel, file: PhotoFile, image_id: int | None, min_score: float, thread_count: int
) -> Scene:
    """Return the pre-labels of `file`, and record them in the prediction registry."""
    parse = selectors.load_stored_result(
        get_or_create_parse(model, file, image_id, {}, thread_count)
    )
    parse = model.class_resolution.remap_parse(parse)
    parse = ParseOptions(min_score=min_score).filter_parse(parse, model.amodal)
    scene = polygonize_scene(parse.to_scene())
    record_prediction(file.sha256, create_fingerprint(scene), model.dataset_id)
    return scene

"""The evaluation job: parse and score the test images in batches, then sum their tallies."""

from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath

from django.db import transaction
from django.db.models import Count, QuerySet

from datasets.scene import SceneClass
from datasets.snapshots import SnapshotImage, load_snapshot
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import complete_job
from ftsite.jobs.stage import BatchContext, Stage
from parsing.engine.metrics import Tally, tally
from parsing.engine.pipeline import Parser
from parsing.engine.truth import draw_truth
from parsing.jobs.batching import SECONDS_PER_PHOTO, split_into_batches
from parsing.jobs.evaluation_rows import ImageResult, save_image_results
from parsing.jobs.model_cache import create_caching_parser
from parsing.models import EvaluatedImage, Evaluation, Parse
from parsing.parse_serialization import serialize_parse
from parsing.services.evaluating import list_unseen_images


def plan_stages(job: Job) -> list[Stage]:
    evaluation = Evaluation.with_drafts.filter(pk=job.params["evaluation"]).first()
    if evaluation is None:
        raise UserError(f"Evaluation {job.params['evaluation']} has been deleted. Start a new one.")
    evaluator = Evaluator(evaluation)
    batch_count = len(evaluator.batches)
    estimated_seconds = SECONDS_PER_PHOTO * evaluation.image_count
    return [
        Stage("Parsing the test images", evaluator.evaluate_batch, batch_count, estimated_seconds),
        Stage("Adding up", lambda context: _publish_evaluation(job, evaluation)),
    ]


class Evaluator:
    """Parses and scores the test images of one evaluation."""

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        images = list_unseen_images(
            evaluation.model, evaluation.snapshot_id, evaluation.excluded_image_ids
        )
        self.batches = split_into_batches(images)

    @cached_property
    def parser(self) -> Parser:
        return create_caching_parser(self.evaluation.model, self.evaluation.config)

    @cached_property
    def ground_truth_classes(self) -> list[SceneClass]:
        """The test set's classes, ordered so that the model's classes keep their label indices.

        A model class that the test set lacks has an empty name, which matches no object.
        """
        snapshot = load_snapshot(self.evaluation.snapshot_id)
        remaining_classes = {scene_class.id: scene_class for scene_class in snapshot.classes}
        model_classes = [
            remaining_classes.pop(model_class.id, replace(model_class, name=""))
            for model_class in self.parser.model.classes
        ]
        return [*model_classes, *remaining_classes.values()]

    def evaluate_batch(self, context: BatchContext) -> None:
        images = context.iterate_with_progress(self.batches[context.batch_index])
        results = [self._evaluate_image(image, context.thread_count) for image in images]
        save_image_results(self.evaluation, results)

    def _evaluate_image(self, image: SnapshotImage, thread_count: int) -> ImageResult:
        evaluation, classes = self.evaluation, self.ground_truth_classes
        inference = self.parser.read(image.load_photo(), thread_count)
        parse = evaluation.remap_parse(inference.parse(explain=evaluation.by_round))
        ground_truth = draw_truth(image.load_scene(), classes)
        order = inference.order_of(ground_truth) if ground_truth.is_ordered else None
        image_tally = tally(parse, ground_truth, classes, order)
        round_parses = parse.explanation.rounds if parse.explanation else []
        round_tallies = [
            tally(round_parse, ground_truth, classes).as_json() for round_parse in round_parses
        ]
        # If the alternation converged early, its last tally applies to the remaining rounds.
        round_tallies += round_tallies[-1:] * (_count_rounds(evaluation) - len(round_tallies))
        measures = image_tally.measures()
        parse_row = Parse(
            model_id=evaluation.model_id,
            origin=Parse.Origin.EVALUATION,
            name=image.name,
            sha256=image.photo_hash,
            image_id=image.image_id,
            changes=evaluation.changes,
            **serialize_parse(parse, has_exemplars=not evaluation.model.imported),
        )
        row = EvaluatedImage(
            evaluation=evaluation,
            image_id=image.image_id,
            parse=parse_row,
            folder="/".join(PurePosixPath(image.name).parts[:-1]),
            tally=image_tally.as_json(),
            measures=measures,
            round_tallies=round_tallies,
            per_pixel=measures["per_pixel"],
            miou=measures["miou"],
            missed=len(image_tally.details.missed),
            false=len(image_tally.details.false),
            wrong_orders=len(image_tally.details.wrong_orders),
        )
        return ImageResult(row, image_tally)


def _publish_evaluation(job: Job, evaluation: Evaluation) -> None:
    """Sum the tallies overall, by source directory and by round, and complete `job`."""
    images = evaluation.images.order_by()
    image_counts = dict(images.values_list("folder").annotate(Count("id")))
    tallies = {
        directory: _sum_tallies(images.filter(folder=directory), "tally")
        for directory in image_counts
    }
    total = Tally.total(tallies.values())
    columns = {
        "measures": total.measures(),
        "tally": total.as_json(),
        "folders": {
            directory: {**tallies[directory].measures(), "images": image_count}
            for directory, image_count in image_counts.items()
        },
        "rounds": [
            _sum_tallies(images, f"round_tallies__{index}").measures()
            for index in range(_count_rounds(evaluation))
        ],
    }
    with transaction.atomic():
        Evaluation.with_drafts.filter(pk=evaluation.pk).update(**columns)
        complete_job(job, {"evaluation": evaluation.pk, **total.measures()})


def _sum_tallies(images: QuerySet[EvaluatedImage], field: str) -> Tally:
    return Tally.total(map(Tally.from_json, images.values_list(field, flat=True).iterator(200)))


def _count_rounds(evaluation: Evaluation) -> int:
    """Return the number of rounds scored separately, counting the initial labels as round 0."""
    return evaluation.config.instances.rounds + 1 if evaluation.by_round else 0

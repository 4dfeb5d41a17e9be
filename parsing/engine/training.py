"""Train a model on a collection, in resumable stages whose batches can run on several workers."""

from datasets.masks.mask import Shape
from ftsite.jobs.stage import BatchContext, Stage, run_sequentially
from parsing.engine.box_masks import BoxMaskDeriver, has_box_annotations
from parsing.engine.config import Config
from parsing.engine.model import Model
from parsing.engine.statistics import Statistics
from parsing.engine.store import Store, make_cache_key
from parsing.engine.structures.collection import Collection
from parsing.engine.training_context import SourcePlan, TrainingContext
from parsing.engine.truth import draw_truth

# Scores take memory per class and cell, so a model omits the unused classes of a longer list.
MAX_UNFILTERED_CLASSES = 256
STATISTICS_BATCH_SIZE = 256
# Statistics are counted on images downscaled to the area of a square with this side, in pixels.
STATISTICS_IMAGE_SIZE = 320
STATISTICS_SECONDS_PER_IMAGE = 0.003


class TrainingRun:
    """The stages that train a model, or update `previous_model`.

    Construction is cheap and deterministic, so each worker process builds its own instance.
    """

    def __init__(
        self,
        collection: Collection,
        config: Config,
        store: Store,
        previous_model: Model | None = None,
    ) -> None:
        self.stages: list[Stage] = []
        if len(collection.classes) > MAX_UNFILTERED_CLASSES:
            collection = collection.drop_unused_classes()
        annotated_collection, self._deriver = collection, None
        uses_sam = config.evidence == "learned" and config.instances.sam != "off"
        if uses_sam and has_box_annotations(collection):
            self._deriver = BoxMaskDeriver(collection, store)
            self.stages.append(self._deriver.create_stage())
            collection = self._deriver.create_collection()
        statistics_stage = _StatisticsStage(collection, store)
        self.context = TrainingContext(
            collection,
            config,
            store,
            previous_model,
            statistics_stage.load_statistics,
            annotated_collection,
        )
        self._source_plan = _plan_source_training(self.context)
        self.stages += [statistics_stage.create_stage(), *self._source_plan.stages]

    def load_statistics(self) -> Statistics:
        """Return the collection's statistics. Its stage must have run."""
        return self.context.load_statistics()

    def build_model(self) -> Model:
        """Return the trained model. Every stage must have run."""
        collection = self.context.collection
        exemplars, weights = self._source_plan.collect_outputs()
        return Model(
            config=self.context.config,
            classes=collection.classes,
            photo_hashes=tuple(example.photo_hash for example in collection.examples),
            statistics=self.load_statistics(),
            exemplars=exemplars,
            weights=weights,
            derived_mask_count=self._deriver.count_masks() if self._deriver else 0,
        )


def train(
    collection: Collection, config: Config, store: Store, previous: Model | None = None
) -> Model:
    """Run every training stage in this process and return a new or updated model."""
    run = TrainingRun(collection, config, store, previous)
    run_sequentially(run.stages)
    return run.build_model()


def _plan_source_training(context: TrainingContext) -> SourcePlan:
    # Local imports: a process loads only the libraries of the source that it uses.
    match context.config.evidence:
        case "learned":
            from parsing.engine.learned.training.plan import plan_training
        case "classic":
            from parsing.engine.classic.training.plan import plan_training
    return plan_training(context)


class _StatisticsStage:
    """Computes a collection's `Statistics`, with one store entry per batch of images."""

    def __init__(self, collection: Collection, store: Store) -> None:
        self.classes, self.examples, self.store = collection.classes, collection.examples, store
        self.batches = collection.split_batches(STATISTICS_BATCH_SIZE)

    def create_stage(self) -> Stage:
        estimated_seconds = STATISTICS_SECONDS_PER_IMAGE * len(self.examples)
        return Stage("Counting overlaps", self._count_batch, len(self.batches), estimated_seconds)

    def load_statistics(self) -> Statistics:
        batch_arrays = (self.store.get(self._make_key(batch)) for batch in self.batches)
        return sum(
            map(Statistics.from_arrays, batch_arrays), Statistics.create_empty(len(self.classes))
        )

    def _count_batch(self, batch_context: BatchContext) -> None:
        batch = self.batches[batch_context.batch_index]
        key = self._make_key(batch)
        if self.store.has(key):
            return
        statistics = Statistics.create_empty(len(self.classes))
        for image_index in batch_context.iterate_with_progress(batch):
            scene = self.examples[image_index].scene()
            statistics.add_image(draw_truth(scene, self.classes, _limit_area(scene.shape)))
        self.store.put(key, statistics.to_arrays())

    def _make_key(self, batch: range) -> str:
        annotation_hashes = [self.examples[index].annotation_hash for index in batch]
        return make_cache_key("statistics", self.classes, annotation_hashes)


def _limit_area(shape: Shape) -> Shape:
    scale = min(1, STATISTICS_IMAGE_SIZE / (shape[0] * shape[1]) ** 0.5)
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))

"""Chooses between training from scratch and updating a previous model."""

from parsing.engine.learned import serialization
from parsing.engine.learned.training.incremental_trainer import IncrementalTrainer, find_new_images
from parsing.engine.learned.training.initial_trainer import InitialTrainer
from parsing.engine.store import validate_prefixes
from parsing.engine.training_context import SourcePlan, TrainingContext

# With a larger fraction of new images, the previous model contributes too little to start from.
MAX_NEW_IMAGE_FRACTION = 0.5


def plan_training(context: TrainingContext) -> SourcePlan:
    """Return the stages that train the learned source, and the function that reads their output."""
    trainer = _create_trainer(context)
    return SourcePlan(trainer.plan_stages(), trainer.collect_outputs)


def _create_trainer(context: TrainingContext) -> InitialTrainer | IncrementalTrainer:
    if previous_model := context.previous_model:
        validate_prefixes(previous_model.weights, serialization.WEIGHT_PREFIXES)
        if find_new_images(context.collection, previous_model).mean() <= MAX_NEW_IMAGE_FRACTION:
            return IncrementalTrainer(context, previous_model)
    return InitialTrainer(context)

"""The training stages of the `paper` preset.

Each stage's output is cached under a hash of its inputs, so variants reuse their common stages.
"""

import numpy as np

from parsing.engine.classic.serialization import (
    COMBINATION_PREFIX,
    DETECTORS_PREFIX,
    REGIONS_PREFIX,
    export_component,
)
from parsing.engine.classic.training.combination import CombinationTrainer
from parsing.engine.classic.training.context import ClassicTrainingContext
from parsing.engine.classic.training.detectors import DetectorTrainer
from parsing.engine.classic.training.regions import RegionTrainer
from parsing.engine.model import Exemplars
from parsing.engine.store import Arrays
from parsing.engine.training_context import SourcePlan, TrainingContext


def plan_training(context: TrainingContext) -> SourcePlan:
    """Return the stages of the components that `context.config.classic` enables."""
    config = context.config.classic
    classic_context = ClassicTrainingContext(
        context.collection, config, context.config.seed, context.store
    )
    region_trainer = RegionTrainer(classic_context)
    trainers: dict[str, RegionTrainer | DetectorTrainer | CombinationTrainer] = {
        REGIONS_PREFIX: region_trainer
    }
    detector_trainer = None
    if config.terms != "region":
        detector_trainer = DetectorTrainer(classic_context, region_trainer)
        trainers[DETECTORS_PREFIX] = detector_trainer
    if config.combination != "likelihood":
        trainers[COMBINATION_PREFIX] = CombinationTrainer(
            classic_context, region_trainer, detector_trainer
        )

    def collect_outputs() -> tuple[Exemplars, Arrays]:
        weights: Arrays = {}
        for prefix, trainer in trainers.items():
            weights |= export_component(prefix, trainer.load_weights(), trainer.cache_key)
        if detector_trainer:
            return detector_trainer.templates.to_exemplars(), weights
        empty = np.zeros(0, np.int32)
        return Exemplars(empty, empty, empty, np.zeros((0, 4), np.float32)), weights

    stages = [stage for trainer in trainers.values() for stage in trainer.plan_stages()]
    return SourcePlan(stages, collect_outputs)

"""The input and the output of an evidence source's `plan_training`."""

from collections.abc import Callable
from dataclasses import dataclass

from ftsite.jobs.stage import Stage
from parsing.engine.config import Config
from parsing.engine.model import Exemplars, Model
from parsing.engine.statistics import Statistics
from parsing.engine.store import Arrays, Store
from parsing.engine.structures.collection import Collection


@dataclass(frozen=True, eq=False)
class TrainingContext:
    """The inputs of one training run.

    `previous_model` is the model to update, or None to train from scratch. `load_statistics` reads
    the output of an earlier stage: call it from a stage, not during planning. The same holds for
    the scenes of `collection`, whose masks may be derived from the boxes of `annotated_collection`.
    """

    collection: Collection
    config: Config
    store: Store
    previous_model: Model | None
    load_statistics: Callable[[], Statistics]
    annotated_collection: Collection


@dataclass(frozen=True)
class SourcePlan:
    """The training stages of an evidence source.

    After all `stages` have run, `collect_outputs` reads the exemplars and weights from the store.
    """

    stages: list[Stage]
    collect_outputs: Callable[[], tuple[Exemplars, Arrays]]

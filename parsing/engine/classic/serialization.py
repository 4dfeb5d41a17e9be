"""The top-level keys of a `paper` model's weights. Each component defines the keys below them."""

from dataclasses import dataclass

import numpy as np

from parsing.engine.classic.combination.classifier import CombinationClassifier
from parsing.engine.classic.config import ClassicConfig
from parsing.engine.classic.detectors.data_term import ExemplarDetectors
from parsing.engine.classic.regions.data_term import SuperpixelIndex
from parsing.engine.classic.regions.image_descriptors import DescriptorExtractor
from parsing.engine.store import Arrays, add_prefix, select_prefix, validate_prefixes

REGIONS_PREFIX = "regions"
DETECTORS_PREFIX = "detectors"
COMBINATION_PREFIX = "combination"
SUPERPIXEL_INDEX_PREFIX = "bank"
HYPERPARAMETERS_KEY = "constants"
_FINGERPRINT_KEY = "key"
_COMPONENT_PREFIXES = (REGIONS_PREFIX, DETECTORS_PREFIX, COMBINATION_PREFIX)


@dataclass(frozen=True, eq=False)
class ClassicComponents:
    """The trained components. `detectors` and `classifier` are absent in some variants.

    `fingerprints` identifies each component by prefix. Models with equal fingerprints compute equal
    outputs for a photo, so they share cache entries.
    """

    extractor: DescriptorExtractor
    superpixel_index: SuperpixelIndex
    detectors: ExemplarDetectors | None
    classifier: CombinationClassifier | None
    fingerprints: dict[str, bytes]


def export_component(prefix: str, arrays: Arrays, fingerprint: str) -> Arrays:
    """Return the model weights of one component: `arrays` and `fingerprint` under `prefix`."""
    return add_prefix(
        prefix, arrays | {_FINGERPRINT_KEY: np.frombuffer(fingerprint.encode(), "u1")}
    )


def load_components(weights: Arrays, config: ClassicConfig) -> ClassicComponents:
    """Return the components stored in a model's `weights`."""
    validate_prefixes(weights, _COMPONENT_PREFIXES)
    prefixes = {key.partition(".")[0] for key in weights}
    regions, detectors, combination = (
        select_prefix(prefix, weights) for prefix in _COMPONENT_PREFIXES
    )
    return ClassicComponents(
        DescriptorExtractor.from_arrays(config, regions),
        SuperpixelIndex.from_arrays(select_prefix(SUPERPIXEL_INDEX_PREFIX, regions)),
        ExemplarDetectors.from_arrays(detectors) if detectors else None,
        CombinationClassifier.from_arrays(config, combination) if combination else None,
        {prefix: weights[f"{prefix}.{_FINGERPRINT_KEY}"].tobytes() for prefix in prefixes},
    )

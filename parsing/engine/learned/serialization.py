"""The keys of `Model.weights`, and their mapping to attribute names.

The keys are part of the model file format and never change. To rename a field or an `nn.Module`
attribute, change the left side of its entry here.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from parsing.engine import device
from parsing.engine.learned.networks.candidate_heads import OrderHead, QualityHead
from parsing.engine.learned.networks.dense_head import BOX_OUTPUT_COUNT, DenseHead
from parsing.engine.learned.networks.mask_head import MaskHead
from parsing.engine.learned.refinement.pixel_assignment import MaskStyle
from parsing.engine.learned.refinement.rescoring import MaskRescorer
from parsing.engine.learned.refinement.sam_edges import SamSettings
from parsing.engine.learned.retrieval.exemplar_index import ExemplarIndex
from parsing.engine.learned.retrieval.patch_index import PatchIndex
from parsing.engine.learned.retrieval.pca import PCAProjection
from parsing.engine.learned.retrieval.prototypes import ClassEmbeddings
from parsing.engine.learned.scale import EncoderScale
from parsing.engine.learned.segmentation.fusion import FusionWeights
from parsing.engine.model import Exemplars, Model
from parsing.engine.store import Arrays, add_prefix, export_fields, import_fields, select_prefix


@dataclass(frozen=True)
class RecordFormat[Record]:
    """Stores a dataclass of arrays, each field under `<prefix>.<key>`."""

    record_type: Callable[..., Record]
    prefix: str
    key_by_field: Mapping[str, str]

    def get_key(self, field: str) -> str:
        return f"{self.prefix}.{self.key_by_field[field]}"

    def export_record(self, record: Record) -> Arrays:
        return add_prefix(self.prefix, export_fields(record, self.key_by_field))

    def load_record(self, weights: Arrays) -> Record:
        arrays = select_prefix(self.prefix, weights)
        return self.record_type(**import_fields(arrays, self.key_by_field))

    def load_optional_record(self, weights: Arrays) -> Record | None:
        return self.load_record(weights) if select_prefix(self.prefix, weights) else None


@dataclass(frozen=True)
class NetworkFormat[Network: nn.Module]:
    """Stores a state dict under `prefix`. `key_by_attribute` covers nested modules too."""

    network_type: Callable[..., Network]
    prefix: str
    key_by_attribute: Mapping[str, str]

    def get_key(self, name: str) -> str:
        """Return the stored key of the state dict entry `name`; KeyError if it has none."""
        segments = (
            segment
            if segment in ("weight", "bias") or segment.isdigit()
            else self.key_by_attribute[segment]
            for segment in name.split(".")
        )
        return ".".join([self.prefix, *segments])

    def export_network(self, network: Network) -> Arrays:
        state = network.state_dict()
        return {self.get_key(name): values.cpu().numpy() for name, values in state.items()}

    def load_network(self, weights: Arrays, *arguments: object) -> Network:
        """Return `network_type(*arguments)` on the device, with its parameters from `weights`."""
        network = self.network_type(*arguments)
        name_by_key = {self.get_key(name): name for name in network.state_dict()}
        stored = add_prefix(self.prefix, select_prefix(self.prefix, weights))
        # An unknown key is passed on, so that load_state_dict reports it.
        network.load_state_dict(
            {name_by_key.get(key, key): torch.tensor(values) for key, values in stored.items()}
        )
        return network.to(device.DEVICE)

    def load_optional_network(self, weights: Arrays, *dimensions: int) -> Network | None:
        """Return the network in evaluation mode, or None if `weights` has no key with `prefix`."""
        if not select_prefix(self.prefix, weights):
            return None
        return self.load_network(weights, *dimensions).eval()


DENSE_HEAD = NetworkFormat(
    DenseHead,
    "head",
    {
        "feature_mean": "mean",
        "feature_std": "deviation",
        "input_projection": "entry",
        "blocks": "blocks",
        "norm": "norm",
        "down_projection": "narrow",
        "conv": "spread",
        "up_projection": "widen",
        "cell_projection": "to_cells",
        "image_stem": "edges",
        "cell_conv": "refine",
        "coarse_projection": "coarse",
        "fine_projection": "fine",
        "exclusive_classifier": "by_class_exclusive",
        "non_exclusive_classifier": "by_class_non_exclusive",
        "box_predictor": "last",
    },
)
MASK_HEAD = NetworkFormat(
    MaskHead,
    "refiner",
    {
        "stem": "entry",
        "downsample_half": "half_size",
        "downsample_quarter": "quarter_size",
        "class_embedding": "by_class",
        "scalar_projection": "facts",
        "bottleneck": "middle",
        "context_encoder": "gather",
        "context_decoder": "scatter",
        "upsample_half": "to_half",
        "decoder_conv": "at_half",
        "upsample_full": "to_full",
        "mask_predictor": "last_mask",
        "score_predictor": "last_score",
    },
)
_CANDIDATE_MLP_KEYS = {
    "class_embedding": "by_class",
    "input_layer": "entry",
    "hidden_layer": "middle",
    "output_layer": "last",
}
QUALITY_HEAD = NetworkFormat(
    QualityHead, "quality", _CANDIDATE_MLP_KEYS | {"training_set_bias": "flattery"}
)
ORDER_HEAD = NetworkFormat(OrderHead, "order", _CANDIDATE_MLP_KEYS)

PROJECTION = RecordFormat(
    PCAProjection, "projection", {"mean": "centre", "components": "axes", "precision": "precision"}
)
PATCH_INDEX = RecordFormat(
    PatchIndex,
    "bank",
    {"image_index": "image", "class_token": "summary", "embeddings": "patches", "label": "label"},
)
CLASS_EMBEDDINGS = RecordFormat(
    ClassEmbeddings,
    "sightings",
    {"image_index": "image", "label": "label", "mean": "mean", "weight": "weight"},
)
# A model stores these columns of the exemplar index in `Model.exemplars`, not in its weights.
_EXEMPLARS = RecordFormat(
    Exemplars,
    "gallery",
    {"image_index": "image", "object_index": "position", "label": "label", "box": "box"},
)
EXEMPLAR_INDEX = RecordFormat(
    ExemplarIndex,
    _EXEMPLARS.prefix,
    {**_EXEMPLARS.key_by_field, "mask": "mask", "descriptor": "description"},
)

RESCORER = RecordFormat(MaskRescorer, "rescorer", {"weights": "weights", "bias": "bias"})

FEATURE_MEAN_KEY = DENSE_HEAD.get_key("feature_mean")
FEATURE_STD_KEY = DENSE_HEAD.get_key("feature_std")
PATCH_COUNT_KEY = "patches"
# Models of format 1 lack the next five.
ASPECT_RATIO_KEY = "aspect_ratio"
IS_DILATED_KEY = "is_dilated"
ENCODER_HASH_KEY = "encoder_sha256"
MASK_STYLE_KEY = "mask_style"
SAM_SETTINGS_KEY = "sam"
FINGERPRINTS_KEY = "seen"
IMAGE_AGES_KEY, CLASS_AGES_KEY = "ages.images", "ages.classes"
FUSION_WEIGHTS_KEY = "mix"
_FUSION_FIELD_ORDER = "region", "prototype", "logit_adjustment", "rare_class_prototype"

PER_CLASS_KEYS = frozenset(
    {
        DENSE_HEAD.get_key("exclusive_classifier.weight"),
        DENSE_HEAD.get_key("exclusive_classifier.bias"),
        DENSE_HEAD.get_key("non_exclusive_classifier.weight"),
        DENSE_HEAD.get_key("non_exclusive_classifier.bias"),
        MASK_HEAD.get_key("class_embedding"),
        QUALITY_HEAD.get_key("class_embedding"),
        ORDER_HEAD.get_key("class_embedding"),
    }
)
"""The parameters whose first axis is indexed by label."""

WEIGHT_PREFIXES = frozenset(
    {
        *(network.prefix for network in (DENSE_HEAD, MASK_HEAD, QUALITY_HEAD, ORDER_HEAD)),
        *(record.prefix for record in (PROJECTION, PATCH_INDEX, CLASS_EMBEDDINGS, EXEMPLAR_INDEX)),
        RESCORER.prefix,
        PATCH_COUNT_KEY,
        ASPECT_RATIO_KEY,
        IS_DILATED_KEY,
        ENCODER_HASH_KEY,
        MASK_STYLE_KEY,
        SAM_SETTINGS_KEY,
        FINGERPRINTS_KEY,
        FUSION_WEIGHTS_KEY,
        IMAGE_AGES_KEY.partition(".")[0],
    }
)


def export_scale(scale: EncoderScale) -> Arrays:
    return {
        PATCH_COUNT_KEY: np.array([scale.patch_count]),
        ASPECT_RATIO_KEY: np.array([scale.aspect_ratio]),
    }


def load_scale(weights: Arrays) -> EncoderScale:
    [aspect_ratio] = weights.get(ASPECT_RATIO_KEY, np.array([np.inf]))
    return EncoderScale(int(weights[PATCH_COUNT_KEY][0]), float(aspect_ratio))


def export_encoder_hash(sha256: str) -> Arrays:
    return {ENCODER_HASH_KEY: np.frombuffer(bytes.fromhex(sha256), np.uint8)}


def load_encoder_hash(weights: Arrays) -> str | None:
    return weights[ENCODER_HASH_KEY].tobytes().hex() if ENCODER_HASH_KEY in weights else None


def export_mask_style(style: MaskStyle) -> Arrays:
    return {MASK_STYLE_KEY: np.array([style.is_amodal, style.min_area_fraction])}


def load_mask_style(weights: Arrays) -> MaskStyle:
    is_amodal, min_area_fraction = weights.get(MASK_STYLE_KEY, np.ones(2)).tolist()
    return MaskStyle(bool(is_amodal), min_area_fraction)


def export_sam_settings(settings: SamSettings) -> Arrays:
    return {SAM_SETTINGS_KEY: np.array([settings.weight, settings.is_beneficial], np.float64)}


def load_sam_settings(weights: Arrays) -> SamSettings:
    if SAM_SETTINGS_KEY not in weights:
        return SamSettings()
    weight, is_beneficial = weights[SAM_SETTINGS_KEY].tolist()
    return SamSettings(weight, bool(is_beneficial))


def export_dense_head(head: DenseHead) -> Arrays:
    return DENSE_HEAD.export_network(head) | {IS_DILATED_KEY: np.array([head.is_dilated])}


def load_dense_head(weights: Arrays, class_count: int) -> DenseHead:
    channel_count = len(weights[FEATURE_MEAN_KEY])
    has_boundaries = len(weights[DENSE_HEAD.get_key("box_predictor.bias")]) > BOX_OUTPUT_COUNT
    is_dilated = bool(weights.get(IS_DILATED_KEY, False))
    return DENSE_HEAD.load_network(weights, channel_count, class_count, has_boundaries, is_dilated)


def load_mask_head(weights: Arrays, class_count: int) -> MaskHead | None:
    kernel = weights.get(MASK_HEAD.get_key("stem.weight"))
    if kernel is None:
        return None
    return MASK_HEAD.load_network(weights, class_count, kernel.shape[1] // (3 * 3)).eval()


def export_fusion_weights(fusion_weights: FusionWeights) -> Arrays:
    values = [getattr(fusion_weights, field) for field in _FUSION_FIELD_ORDER]
    return {FUSION_WEIGHTS_KEY: np.array(values, np.float64)}


def load_fusion_weights(weights: Arrays) -> FusionWeights:
    """Return the stored fusion weights, or the defaults while training has not selected them."""
    values = weights.get(FUSION_WEIGHTS_KEY, np.zeros(0)).tolist()
    return FusionWeights(**dict(zip(_FUSION_FIELD_ORDER, values, strict=False)))


def merge_exemplars(model: Model) -> Arrays:
    """Return the model's weights with `model.exemplars` added to the exemplar index."""
    return model.weights | _EXEMPLARS.export_record(model.exemplars)


def split_exemplars(weights: Arrays) -> tuple[Exemplars, Arrays]:
    """Return `Model.exemplars` and `Model.weights`: the inverse of `merge_exemplars`."""
    exemplars = _EXEMPLARS.load_record(weights)
    exemplar_keys = _EXEMPLARS.export_record(exemplars).keys()
    return exemplars, {key: values for key, values in weights.items() if key not in exemplar_keys}

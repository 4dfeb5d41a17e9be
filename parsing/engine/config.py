"""All training and inference settings in one frozen object, and the presets."""

import difflib
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, Literal, Self

from pydantic import Field, ValidationError

from ftsite.errors import UserError
from parsing.engine.classic.config import ClassicConfig
from parsing.engine.config_base import ConfigSection
from parsing.engine.learned.config import LearnedConfig

# Prefixes of the keys that can be overridden without retraining.
INFERENCE_SECTIONS = ("crf.", "instances.")


class CrfConfig(ConfigSection):
    kind: Literal["dense", "graph_cut", "none"] = "dense"
    """Dense CRF by mean field (eq. 9), 8-connected CRF by α-expansion (eq. 8), or no CRF."""
    spatial_prior: float = Field(0.1, ge=0)
    """α, the weight of the spatial prior (eq. 5); 0 disables it."""
    cut_weight: float = Field(16, ge=0)
    """λ, the pairwise weight of the graph cut (eq. 8)."""
    appearance_weight: float = Field(4, ge=0)
    """w⁽¹⁾, the weight of the appearance kernel (eq. 9)."""
    appearance_reach: float = Field(15, gt=0)
    """θα, the spatial standard deviation of the appearance kernel, in pixels."""
    appearance_colour: float = Field(20, gt=0)
    """θβ, the colour standard deviation of the appearance kernel, in 8-bit RGB levels."""
    smoothness_weight: float = Field(4, ge=0)
    """w⁽²⁾, the weight of the smoothness kernel (eq. 9)."""
    smoothness_reach: float = Field(3, gt=0)
    """θγ, the standard deviation of the smoothness kernel, in pixels."""
    iterations: int = Field(5, ge=1)
    """Number of mean-field iterations."""

    def check_installed(self) -> None:
        """Raise `UserError` if `kind` requires a package that is not installed."""
        if self.kind == "graph_cut" and not find_spec("gco"):
            raise UserError(
                "crf.kind=graph_cut requires pyGCO, which is not installed. Install g++ and rerun"
                " ./run, install the pip extra `graph-cut`, or set crf.kind=dense."
            )


class InstanceConfig(ConfigSection):
    selection: Literal["greedy", "exact", "nms_svm", "nms_detector"] = "greedy"
    """Candidate selection: eq. 14 solved greedily or with OR-Tools, or an NMS baseline."""
    exact_limit: float = Field(2.0, gt=0)
    """Time limit of the exact solver per round, in OR-Tools deterministic seconds."""
    rounds: int = Field(3, ge=0)
    """Maximum rounds of alternation between instances and pixel labels; 0 disables instances."""
    agreement: float = Field(0.1, ge=0, le=1)
    """Minimum fraction of a candidate's pixels that are labelled with its class (section 4.3)."""
    behind_threshold: float = Field(0.001, ge=0, le=1)
    """Co-occurrence above which one class may be occluded by another (eq. 11)."""
    overlap_threshold: float = Field(0.001, ge=0, le=1)
    """t, the histogram value above which an overlap is valid (eq. 13)."""
    overlap_doubt: float = Field(0, ge=0)
    """Pseudocount of the overlap histograms, so that a small sample excludes no overlap."""
    object_weight: float = Field(0.1, ge=0, lt=0.5)
    """β, the strength of the object potential (eq. 16)."""
    shared_weight: float = Field(1, ge=0)
    """Scales the pairwise penalty s_mn of eq. 14, which is subtracted once per ordered pair."""
    regions: Literal["parses", "layers"] = "parses"
    """Region candidates: connected components of the two stuff parses (section 4.1), or of each
    class's visible and amodal masks."""
    learned_quality: bool = True
    """Score candidates with the quality head, if the model has one."""
    least_quality: float = Field(0.26, ge=0, le=1)
    """Quality threshold above which a candidate has a positive score."""
    cover_bonus: float = Field(30, ge=0)
    """Quality bonus per fraction of the image that no better candidate of the class explains."""
    learned_order: bool = True
    """Order overlapping instances with the order head, if the model has one."""
    follow_labels: bool = False
    """Trim and extend region masks so that, composited back to front, they match the label map."""
    assign_pixels: bool = False
    """Assign the label map's thing pixels to instances, by a watershed on the boundaries."""
    min_thing_score: float = Field(0, ge=0, le=1)
    """A thing with a lower score after rescoring is dropped, unless its class is confident."""
    sam: Literal["auto", "on", "off"] = "auto"
    """Refine the edges of things with SAM; `auto` does if it raised validation mask AP."""


class Config(ConfigSection):
    evidence: Literal["learned", "classic"] = "learned"
    """Source of class scores and detections."""
    seed: int = Field(0, ge=0)
    """Random seed for training."""
    learned: LearnedConfig = LearnedConfig()
    classic: ClassicConfig = ClassicConfig()
    crf: CrfConfig = CrfConfig()
    instances: InstanceConfig = InstanceConfig()

    def flatten(self) -> dict[str, Any]:
        """Return every setting's JSON value by dotted key, such as `crf.kind`."""
        settings: dict[str, Any] = {}
        for name, value in self.model_dump(mode="json").items():
            if isinstance(value, dict):
                settings |= {f"{name}.{key}": field_value for key, field_value in value.items()}
            else:
                settings[name] = value
        return settings

    def changed(self, changes: Mapping[str, object]) -> Self:
        """Return a copy with the dotted keys of `changes` set. String values are coerced.

        Raises `UserError` for an unknown key or an invalid value.
        """
        valid_keys, nested_values = self.flatten().keys(), self.model_dump()
        for key, value in changes.items():
            if key not in valid_keys:
                closest_key = difflib.get_close_matches(key, valid_keys, n=1, cutoff=0)[0]
                raise UserError(f"Unknown setting '{key}'. Did you mean '{closest_key}'?")
            section, _, name = key.rpartition(".")
            (nested_values[section] if section else nested_values)[name] = value
        try:
            return self.model_validate(nested_values)
        except ValidationError as error:
            detail = error.errors()[0]
            key = ".".join(map(str, detail["loc"][:2]))
            raise UserError(f"Setting '{key}': {detail['msg']}, not '{detail['input']}'.") from None

    def override_for_inference(self, changes: Mapping[str, object]) -> Self:
        """Return `changed(changes)`, rejecting keys outside `INFERENCE_SECTIONS`."""
        config = self.changed(changes)
        for key in changes:
            if not key.startswith(INFERENCE_SECTIONS):
                raise UserError(
                    f"Setting '{key}' is fixed in training, expected a key in the crf or instances"
                    " section. Train a new model to change it."
                )
        return config


_DEFAULT_PRESET = Config(
    learned=LearnedConfig(tile_size=30, int8=True, max_proposals=0),
    crf=CrfConfig(
        spatial_prior=0.02,
        appearance_weight=2,
        appearance_reach=60,
        appearance_colour=6,
        smoothness_weight=0,
        iterations=1,
    ),
    instances=InstanceConfig(
        rounds=1,
        agreement=0.03,
        overlap_doubt=0.1,
        object_weight=0.05,
        shared_weight=0.8,
        regions="layers",
        follow_labels=True,
        assign_pixels=True,
        min_thing_score=0.25,
    ),
)
PRESETS = {
    "default": _DEFAULT_PRESET,
    "fast": _DEFAULT_PRESET.changed({"learned.resolution": 0.37, "instances.sam": "off"}),
    "paper": Config(evidence="classic", crf=CrfConfig(kind="graph_cut", cut_weight=1)),
}

"""Configuration of the learned evidence source."""

from pathlib import Path

from pydantic import Field, field_validator

from datasets.patch_budget import DEFAULT_PATCH_BUDGET
from parsing.engine.config_base import ConfigSection

MIN_TILE_SIZE = 8


class LearnedConfig(ConfigSection):
    """The defaults apply to a stored model that lacks the key; the presets override them."""

    encoder: str = "facebook/dinov2-small"
    """A DINOv2 model: its name on the Hugging Face hub, or a directory."""
    patches: int = Field(0, ge=0, le=32_768)
    """Encoder patches per photo; 0 derives the count from the sizes of the annotated things."""
    patch_budget: int = Field(DEFAULT_PATCH_BUDGET, ge=64, le=32_768)
    """Upper limit of the derived patch count."""
    resolution: float = Field(1, gt=0, le=4)
    """Multiplier of the derived patch count."""
    tile_size: int = Field(0, ge=0, le=64)
    """Longest side of an encoder tile, in patches; 0 encodes the photo in one pass."""
    depth: float = Field(1, gt=0, le=1)
    """Fraction of the encoder's layers that run."""
    int8: bool = False
    """Run the encoder's linear layers in int8 on an x86 CPU without bfloat16."""
    max_proposals: int = Field(128, ge=0, le=4096)
    """Box proposals per photo; 0 allows one per 8 patches, and at least 128 × `resolution`."""
    views: int = Field(0, ge=0, le=6)
    """Flipped and rescaled training views per photo; 0 derives the count from the dataset size."""
    effort: float = Field(1, gt=0, le=100)
    """Multiplier of the number of training steps."""

    @field_validator("encoder")
    @classmethod
    def resolve_directory(cls, name: str) -> str:
        """Make a directory absolute, since workers have another working directory."""
        return str(Path(name).resolve()) if Path(name).is_dir() else name

    @field_validator("tile_size")
    @classmethod
    def validate_tile_size(cls, tile_size: int) -> int:
        if 0 < tile_size < MIN_TILE_SIZE:
            raise ValueError(f"expected 0 or at least {MIN_TILE_SIZE}")
        return tile_size

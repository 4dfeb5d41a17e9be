"""A global descriptor of a photo, which needs no trained model."""

import numpy as np
from numpy.typing import NDArray

from datasets.photo import Photo
from parsing.engine.learned.config import LearnedConfig
from parsing.engine.learned.grids import compute_patch_grid
from parsing.engine.learned.networks.encoder import EncoderSpec, load_encoder

# The 224×224 pixels of DINOv2's global crops.
PATCH_COUNT = 256


def compute_image_embedding(
    photo: Photo, encoder_name: str = LearnedConfig().encoder
) -> NDArray[np.float32]:
    """Return the encoder's L2-normalized class token (hidden size,) for `photo`."""
    encoder = load_encoder(EncoderSpec.from_config(LearnedConfig(encoder=encoder_name)))
    return encoder(photo.pixels, compute_patch_grid(photo.shape, PATCH_COUNT)).class_token

"""SAM 2.1: object masks from points, a box or a coarse mask.

An image is embedded once, which takes seconds on a CPU; each prompt then takes tens of
milliseconds. SAM stretches an image to a square, so its logit maps are square for any image.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import batched
from typing import Self

import cv2
import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from numpy.typing import NDArray
from torch import Tensor

from datasets.masks.mask import Box, Shape
from ftsite.errors import UserError
from parsing.engine import device
from parsing.engine.learned.grids import resize_image

MODEL_ID = "facebook/sam2.1-hiera-tiny"
REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
DIRECTORY_VARIABLE = "FT_SAM_DIRECTORY"

INPUT_SIZE = 1024
LOGIT_SIZE = 256
# The decoder's activations take about 40 MB per prompt.
DECODE_BATCH_SIZE = 4

_MEAN = np.array([123.675, 116.28, 103.53], np.float32)
_STD = np.array([58.395, 57.12, 57.375], np.float32)
_NEGATIVE, _POSITIVE, _BOX_TOP_LEFT, _BOX_BOTTOM_RIGHT = range(4)

type Point = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Prompt:
    """The description of one object. Coordinates are (x, y) in pixels of the embedded image.

    `box` is (left, top, right, bottom). `mask_logits` (LOGIT_SIZE, LOGIT_SIZE) is a previous
    estimate of the object, to be refined.
    """

    positive_points: Sequence[Point] = ()
    negative_points: Sequence[Point] = ()
    box: tuple[float, float, float, float] | None = None
    mask_logits: NDArray[np.float32] | None = None

    def list_labelled_points(self) -> list[tuple[float, float, int]]:
        """Return (x, y, label) for each point. SAM encodes a box as two labelled corners."""
        points = [(x, y, _POSITIVE) for x, y in self.positive_points]
        points += [(x, y, _NEGATIVE) for x, y in self.negative_points]
        if self.box is not None:
            left, top, right, bottom = self.box
            points += [(left, top, _BOX_TOP_LEFT), (right, bottom, _BOX_BOTTOM_RIGHT)]
        return points


@dataclass(frozen=True, eq=False)
class Embedding:
    """The feature maps (channels, rows, columns) of an image of `shape`, fine to coarse: 8 MB."""

    shape: Shape
    feature_maps: tuple[NDArray[np.float16], ...]

    def to_arrays(self) -> dict[str, NDArray]:
        """Return the embedding as named arrays, for `np.savez` or safetensors."""
        levels = {f"level_{index}": level for index, level in enumerate(self.feature_maps)}
        return {"shape": np.array(self.shape), **levels}

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray]) -> Self:
        """Invert `to_arrays`."""
        height, width = arrays["shape"].tolist()
        levels = tuple(arrays[f"level_{index}"] for index in range(len(arrays) - 1))
        return cls((height, width), levels)


@dataclass(frozen=True, eq=False)
class MaskPredictions:
    """`logits` (prompts, masks, LOGIT_SIZE, LOGIT_SIZE) and `predicted_ious` (prompts, masks).

    A logit map spans the whole image, and is positive inside the object.
    """

    logits: NDArray[np.float16]
    predicted_ious: NDArray[np.float32]


def crop_logits(logits: NDArray[np.floating], window: Box, shape: Shape) -> NDArray:
    """Return a logit map that spans an image of `shape`, interpolated over `window`, as float32."""
    scale_y, scale_x = np.divide(LOGIT_SIZE, shape)
    window_to_logits = [
        [scale_x, 0, (window.left + 0.5) * scale_x - 0.5],
        [0, scale_y, (window.top + 0.5) * scale_y - 0.5],
    ]
    return cv2.warpAffine(
        logits.astype(np.float32),
        np.array(window_to_logits),
        window.shape[::-1],
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


class Sam:
    """SAM 2.1, loaded from `directory`, or from the pinned hub revision if that is empty."""

    def __init__(self, directory: str = "") -> None:
        # transformers takes seconds to import.
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        source = directory or MODEL_ID
        cached_path = try_to_load_from_cache(MODEL_ID, "model.safetensors", revision=REVISION)
        remedy = (
            f"Check the connection to huggingface.co, or download {MODEL_ID} elsewhere and set "
            f"{DIRECTORY_VARIABLE} to its absolute path."
        )
        try:
            network, loading_info = transformers.Sam2Model.from_pretrained(
                source,
                revision=REVISION,
                use_safetensors=True,
                local_files_only=bool(directory) or isinstance(cached_path, str),
                output_loading_info=True,
            )
        except Exception as error:  # The hub client, safetensors and torch share no base class.
            raise UserError(f"SAM could not be loaded from '{source}'. {remedy}") from error
        if missing_count := len(loading_info["missing_keys"]):
            raise UserError(
                f"'{source}' is not a SAM 2.1 checkpoint: {missing_count} tensors are missing. "
                f"{remedy}"
            )
        self.network = network.eval().to(device.DEVICE)
        with torch.inference_mode():
            self.positional_embeddings = network.get_image_wide_positional_embeddings()

    @torch.inference_mode()
    def embed_image(self, pixels: NDArray[np.uint8]) -> Embedding:
        """Return the embedding of the RGB image `pixels` (height, width, 3)."""
        normalized = (resize_image(pixels, (INPUT_SIZE, INPUT_SIZE)) - _MEAN) / _STD
        with device.enable_autocast():
            levels = self.network.get_image_embeddings(
                device.to_tensor(normalized).permute(2, 0, 1)[None]
            )
        feature_maps = tuple(level[0].half().contiguous().cpu().numpy() for level in levels)
        return Embedding((pixels.shape[0], pixels.shape[1]), feature_maps)

    @torch.inference_mode()
    def decode_prompts(
        self, embedding: Embedding, prompts: Sequence[Prompt], *, multimask: bool = True
    ) -> MaskPredictions:
        """Return three masks per prompt, or without `multimask` the one for unambiguous prompts.

        Beyond the result, 384 kB per prompt, memory does not grow with `len(prompts)`.
        """
        mask_count = 3 if multimask else 1
        logits = np.empty((len(prompts), mask_count, LOGIT_SIZE, LOGIT_SIZE), np.float16)
        predicted_ious = np.empty((len(prompts), mask_count), np.float32)
        levels = [
            device.to_tensor(level)[None].to(device.COMPUTE_DTYPE)
            for level in embedding.feature_maps
        ]
        for indices in _batch_prompts(prompts):
            sparse, dense = self._encode_prompts([prompts[i] for i in indices], embedding.shape)
            with device.enable_autocast():
                batch_logits, batch_ious, *_ = self.network.mask_decoder(
                    image_embeddings=levels[-1],
                    image_positional_embeddings=self.positional_embeddings,
                    sparse_prompt_embeddings=sparse,
                    dense_prompt_embeddings=dense,
                    multimask_output=multimask,
                    high_resolution_features=levels[:-1],
                )
            logits[indices] = batch_logits[0].half().cpu().numpy()
            predicted_ious[indices] = batch_ious[0].float().cpu().numpy()
        return MaskPredictions(logits, predicted_ious)

    def _encode_prompts(self, prompts: list[Prompt], shape: Shape) -> tuple[Tensor, Tensor]:
        """Return the sparse and dense embeddings of one batch from `_batch_prompts`.

        Runs in float32: bfloat16 would round coordinates to multiples of 4 pixels.
        """
        points = np.array([prompt.list_labelled_points() for prompt in prompts], np.float32)
        tensor = device.to_tensor(points.reshape(1, len(prompts), -1, 3))
        scale = tensor.new_tensor([INPUT_SIZE / shape[1], INPUT_SIZE / shape[0]])
        mask = prompts[0].mask_logits
        return self.network.prompt_encoder(
            input_points=tensor[..., :2] * scale,
            input_labels=tensor[..., 2].long(),
            input_boxes=None,
            input_masks=None if mask is None else device.to_tensor(mask)[None, None].float(),
        )


def _batch_prompts(prompts: Sequence[Prompt]) -> list[list[int]]:
    """Return batches of indices into `prompts`.

    A batch has one point count, since padding changes SAM's output. It also shares its dense
    embedding, so a prompt with a mask is a batch of its own.
    """
    groups: dict[tuple[int, int | None], list[int]] = defaultdict(list)
    for index, prompt in enumerate(prompts):
        mask_key = None if prompt.mask_logits is None else index
        groups[len(prompt.list_labelled_points()), mask_key].append(index)
    return [
        list(batch)
        for indices in groups.values()
        for batch in batched(indices, DECODE_BATCH_SIZE, strict=False)
    ]


@cache
def load_sam() -> Sam:
    """Return SAM, loading it once per process."""
    return Sam(os.environ.get(DIRECTORY_VARIABLE, ""))

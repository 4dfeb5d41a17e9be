"""Settings derived from the annotations: the encoder's scale and the kind of masks to predict."""

from functools import cached_property

import numpy as np

from datasets.patch_budget import LARGE_PHOTO_UPSAMPLING, PATCH_SIZE
from datasets.photo import limit_shape
from datasets.scene import Kind
from parsing.engine.learned.config import LearnedConfig
from parsing.engine.learned.refinement.pixel_assignment import MaskStyle
from parsing.engine.learned.scale import MAX_UPSAMPLING, EncoderScale, compute_aspect_ratio
from parsing.engine.structures.collection import Collection
from parsing.engine.truth import draw_truth

MEASUREMENT_SIDE = 1024
# The scale makes the thing at this quantile of area cover that many patches.
SMALL_THING_QUANTILE, SMALL_THING_PATCHES = 0.25, 22
# Large things still need this many patches for accurate edges.
LARGE_THING_PATCH_COUNT = 1568
MIN_PATCH_COUNT = 64
# Patches times classes, which keeps the class scores of one photo under 2 GB.
MAX_PATCH_CLASS_PRODUCT = 2_500_000
# Beyond this many patches, upsampling is limited to LARGE_PHOTO_UPSAMPLING, to bound the time.
SMALL_PHOTO_PATCH_COUNT = 1024
# Polygons that were meant to abut overlap by less than this fraction of the things' area.
MIN_AMODAL_FRACTION = 0.03
MIN_AREA_QUANTILE = 0.1
# SAM outlines an object on a 256×256 grid, which is no finer than the cells of a smaller photo.
MIN_SAM_PHOTO_AREA, MIN_SAM_AREA_FRACTION = 512**2, (10 / 256) ** 2


class DatasetProfile:
    """Measured on evenly spaced examples, and only when a setting needs it."""

    def __init__(self, collection: Collection) -> None:
        self.collection = collection

    def choose_scale(self, config: LearnedConfig) -> EncoderScale:
        shapes = [example.shape for example in self.collection.examples]
        aspect_ratio = float(np.median([compute_aspect_ratio(shape) for shape in shapes]))
        if config.patches:
            return EncoderScale(config.patches, aspect_ratio)
        native_count = np.median([height * width for height, width in shapes]) / PATCH_SIZE**2
        patch_count = max(
            LARGE_PHOTO_UPSAMPLING * native_count,
            min(MAX_UPSAMPLING * native_count, SMALL_PHOTO_PATCH_COUNT),
        )
        if patch_count > LARGE_THING_PATCH_COUNT:
            required_count = SMALL_THING_PATCHES / self.compute_area_quantile(SMALL_THING_QUANTILE)
            patch_count = np.clip(required_count, LARGE_THING_PATCH_COUNT, patch_count)
        budget = min(config.patch_budget, MAX_PATCH_CLASS_PRODUCT / len(self.collection.classes))
        patch_count = config.resolution * min(patch_count, budget)
        return EncoderScale(max(int(patch_count), MIN_PATCH_COUNT), aspect_ratio)

    def choose_mask_style(self) -> MaskStyle:
        amodal_area, visible_area = self._thing_areas.sum(axis=0)
        return MaskStyle(
            is_amodal=bool(visible_area < (1 - MIN_AMODAL_FRACTION) * amodal_area),
            min_area_fraction=self.compute_area_quantile(MIN_AREA_QUANTILE),
        )

    def may_benefit_from_sam(self) -> bool:
        """Return whether photos and things are large enough for a validation trial of SAM."""
        photo_area = np.median([np.prod(example.shape) for example in self.collection.examples])
        return bool(
            photo_area >= MIN_SAM_PHOTO_AREA
            and len(self._thing_areas) > 0
            and self.compute_area_quantile(0.5) >= MIN_SAM_AREA_FRACTION
        )

    def compute_area_quantile(self, quantile: float) -> float:
        """Return a quantile of the things' areas, as a fraction of the photo; 1 without things."""
        areas = self._thing_areas[:, 0]
        return float(np.quantile(areas, quantile)) if len(areas) else 1.0

    @cached_property
    def _thing_areas(self) -> np.ndarray:
        """(things, 2): the amodal and the visible area, as fractions of the photo."""
        classes, rows = self.collection.classes, []
        for example in self.collection.sample_examples():
            shape = limit_shape(example.shape, MEASUREMENT_SIDE)
            ground_truth = draw_truth(example.scene(), classes, shape)
            for index, instance in enumerate(ground_truth.objects):
                if classes[instance.label].kind == Kind.THING:
                    is_visible = instance.mask.select_pixels(ground_truth.object_indices) == index
                    rows.append(np.divide([len(is_visible), is_visible.sum()], np.prod(shape)))
        return np.reshape(rows, (-1, 2))

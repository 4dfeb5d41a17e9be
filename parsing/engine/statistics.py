"""Training-set statistics of class location, occlusion and overlap (sections 3.4 and 4.2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from datasets.masks import raster
from datasets.masks.mask import Mask
from parsing.engine.sparse_counts import SparseCounts
from parsing.engine.store import Arrays
from parsing.engine.truth import UNLABELLED, GroundTruth

OVERLAP_BIN_COUNT = 10
PRIOR_GRID_SIZE = 32

# Field name -> key in the model file. Format 1 has a dense array under the key itself.
_SPARSE_KEYS = {
    "covered_pixel_counts": "covered",
    "overlap_counts": "overlaps",
    "location_counts": "places",
}


def compute_overlap_score(first_mask: Mask, second_mask: Mask) -> float:
    """Return the intersection area divided by the area of the smaller mask (eq. 12)."""
    intersection = first_mask.compute_intersection_area(second_mask)
    return intersection / min(first_mask.area, second_mask.area) if intersection else 0.0


def compute_overlap_bin(overlap_scores: ArrayLike) -> NDArray[np.int64]:
    """Return the histogram bin index of each score in [0, 1]."""
    scaled_scores = np.multiply(overlap_scores, OVERLAP_BIN_COUNT)
    return np.minimum(scaled_scores, OVERLAP_BIN_COUNT - 1).astype(np.int64)


def find_intersecting_box_pairs(masks: Sequence[Mask]) -> list[tuple[int, int]]:
    """Return the index pairs (m, n), m < n, of the masks whose bounding boxes intersect."""
    boxes = np.array([mask.box for mask in masks]).reshape(-1, 4)
    starts_before_end = (boxes[:, None, :2] < boxes[None, :, 2:]).all(axis=2)
    intersects = starts_before_end & starts_before_end.T
    return [(m, n) for m, n in np.argwhere(np.triu(intersects, 1)).tolist()]


class ClassPairCounts(NamedTuple):
    """The statistics of label `back` lying behind label `front`, with a count per overlap bin."""

    back: int
    front: int
    co_occurrence: float
    overlap_counts: list[int]


@dataclass(eq=False)
class Statistics:
    """Counts over training images, indexed by label. Disjoint image sets combine with `+`.

    Memory follows the observed class pairs. Methods take arrays of labels, which they broadcast.

    Attributes:
        pixel_counts: [c] pixels whose visible class is c.
        covered_pixel_counts: [c, d] pixels of amodal masks of class c whose visible class is d.
        overlap_counts: [c, d, bin] objects of class c behind an object of class d, by overlap bin.
        location_counts: [c, row, column] images in which c is visible at that cell of the prior.
    """

    pixel_counts: NDArray[np.int64]
    covered_pixel_counts: SparseCounts
    overlap_counts: SparseCounts
    location_counts: SparseCounts

    @classmethod
    def create_empty(cls, class_count: int) -> Statistics:
        return cls(
            pixel_counts=np.zeros(class_count, np.int64),
            covered_pixel_counts=SparseCounts.create_empty((class_count, class_count)),
            overlap_counts=SparseCounts.create_empty((class_count, class_count, OVERLAP_BIN_COUNT)),
            location_counts=SparseCounts.create_empty(
                (class_count, PRIOR_GRID_SIZE, PRIOR_GRID_SIZE)
            ),
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Statistics:
        empty = cls.create_empty(len(arrays["pixels"]))
        tables = {
            name: SparseCounts.from_dense(arrays[key])
            if key in arrays
            else SparseCounts(getattr(empty, name).shape, *arrays[f"sparse_{key}"])
            for name, key in _SPARSE_KEYS.items()
        }
        return cls(arrays["pixels"], **tables)

    def to_arrays(self) -> Arrays:
        tables = {key: getattr(self, name) for name, key in _SPARSE_KEYS.items()}
        return {"pixels": self.pixel_counts} | {
            f"sparse_{key}": np.stack([table.flat_indices, table.counts])
            for key, table in tables.items()
        }

    def __add__(self, other: Statistics) -> Statistics:
        tables = {name: getattr(self, name) + getattr(other, name) for name in _SPARSE_KEYS}
        return Statistics(self.pixel_counts + other.pixel_counts, **tables)

    def add_image(self, ground_truth: GroundTruth) -> None:
        """Add one image's counts in place."""
        objects, label_map = ground_truth.objects, ground_truth.labels
        self.pixel_counts += self._count_labels(label_map.ravel())
        covered_cells, covered_areas = [], []
        for scene_object in objects:
            areas = self._count_labels(scene_object.mask.select_pixels(label_map))
            covered_cells += [
                (scene_object.label, label) for label in np.flatnonzero(areas).tolist()
            ]
            covered_areas += areas[areas > 0].tolist()
        self.covered_pixel_counts = self.covered_pixel_counts.add_at(covered_cells, covered_areas)
        masks, overlap_cells = [scene_object.mask for scene_object in objects], []
        for back_index, front_index in find_intersecting_box_pairs(masks):
            back, front = objects[back_index], objects[front_index]
            if score := compute_overlap_score(back.mask, front.mask):
                overlap_cells.append((back.label, front.label, int(compute_overlap_bin(score))))
        self.overlap_counts = self.overlap_counts.add_at(overlap_cells)
        rows, columns = (
            raster.compute_nearest_indices(size, PRIOR_GRID_SIZE) for size in label_map.shape
        )
        grid_labels = label_map[rows][:, columns]
        is_labelled = grid_labels != UNLABELLED
        location_cells = np.column_stack([grid_labels[is_labelled], np.argwhere(is_labelled)])
        self.location_counts = self.location_counts.add_at(location_cells)

    def list_class_pairs(self) -> list[ClassPairCounts]:
        """Return the pairs of labels for which a pixel or an overlap was counted."""
        tables = self.covered_pixel_counts, self.overlap_counts
        back, front = np.unique(np.hstack([table.indices[:2] for table in tables]), axis=1)
        columns = back, front, self.compute_co_occurrence(back, front), self._get_bins(back, front)
        return list(map(ClassPairCounts, *(column.tolist() for column in columns), strict=True))

    def compute_co_occurrence(self, back: ArrayLike, front: ArrayLike) -> NDArray[np.float64]:
        """Return the area of `back` covered by `front`, over the smaller of their amodal areas."""
        covered = self.covered_pixel_counts
        amodal_areas = np.bincount(covered.indices[0], covered.counts, len(self.pixel_counts))
        smaller_areas = np.minimum(amodal_areas[np.asarray(back)], amodal_areas[np.asarray(front)])
        return covered[back, front] / np.maximum(smaller_areas, 1)

    def compute_valid_occlusions(
        self, back: ArrayLike, front: ArrayLike, threshold: float
    ) -> NDArray[np.bool_]:
        """Return whether `back` may lie behind `front` (V_p of eq. 11)."""
        return (self.compute_co_occurrence(back, front) > threshold) | np.equal(back, front)

    def compute_histograms(
        self, back: ArrayLike, front: ArrayLike, pseudocount: float = 0
    ) -> NDArray[np.float64]:
        """Return H[..., bin] for `back` behind `front`, normalised over both orders of the pair.

        `pseudocount` is added to every count. If it is 0, a pair that never overlapped (label maps
        record no overlaps) has all of its mass in the first bin.
        """
        observed_counts = np.stack([self._get_bins(back, front), self._get_bins(front, back)])
        counts = observed_counts + float(pseudocount)
        counts[..., 0] += counts.sum(axis=(0, -1)) == 0
        totals, reversed_totals = counts.sum(axis=-1)
        return counts[0] / (totals + reversed_totals * np.not_equal(back, front))[..., None]

    def compute_valid_overlaps(
        self, first: ArrayLike, second: ArrayLike, threshold: float, pseudocount: float = 0
    ) -> NDArray[np.bool_]:
        """Return [..., bin]: whether the labels may overlap by that amount (V_o of eq. 13)."""
        return (self.compute_histograms(first, second, pseudocount) > threshold) | (
            self.compute_histograms(second, first, pseudocount) > threshold
        )

    def compute_spatial_prior(self) -> NDArray[np.float64]:
        """Return [c, row, column]: the prior of eq. 7, positive and summing to 1 over classes.

        Each class is first normalised over locations. The class scores already reflect class
        frequency, and counting it twice would suppress rare classes.
        """
        prior = self.location_counts.to_dense() + 1.0
        prior /= prior.sum(axis=(1, 2), keepdims=True)
        return prior / prior.sum(axis=0)

    def _get_bins(self, back: ArrayLike, front: ArrayLike) -> NDArray[np.int64]:
        """Return [..., bin]: the overlap counts of `back` behind `front`."""
        bins = np.arange(OVERLAP_BIN_COUNT)
        return self.overlap_counts[np.expand_dims(back, -1), np.expand_dims(front, -1), bins]

    def _count_labels(self, labels: NDArray) -> NDArray[np.int64]:
        """Return the count of each label in a 1-D array, excluding `UNLABELLED` (-1)."""
        return np.bincount(labels + 1, minlength=len(self.pixel_counts) + 1)[1:]

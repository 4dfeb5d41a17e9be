"""The 20 features of a superpixel (section 3.1)."""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import ndimage

from parsing.engine.classic.features.gist import compute_gist
from parsing.engine.classic.features.visual_words import REGION_WORD_COUNT, WordMaps
from parsing.engine.classic.grids import CELL_SIZE, resize_image

_THUMBNAIL_SHAPE = (8, 8)
_DILATION_RADIUS = 10 // CELL_SIZE
_TEXTON_BINS = slice(0, REGION_WORD_COUNT)
_SIFT_BINS = slice(REGION_WORD_COUNT, 2 * REGION_WORD_COUNT)
_COLOUR_BINS = slice(2 * REGION_WORD_COUNT, 2 * REGION_WORD_COUNT + 24)


def compute_superpixel_features(
    image: NDArray[np.uint8], superpixels: NDArray[np.int32], word_maps: WordMaps, gist_side: int
) -> list[NDArray[np.float32]]:
    """Return 20 arrays (superpixels, dimension).

    `superpixels` holds consecutive indices from 0 on the cell grid of `image`.
    """
    cell_colours = resize_image(image, superpixels.shape)
    features = [
        *_compute_geometry(superpixels),
        *_compute_histograms(cell_colours, superpixels, word_maps),
        *_compute_colour_moments(cell_colours, superpixels),
        *_compute_appearance(image, cell_colours, superpixels, gist_side),
    ]
    return [np.reshape(feature, (len(feature), -1)).astype(np.float32) for feature in features]


def apply_hellinger_map(counts: NDArray) -> NDArray[np.float32]:
    """Return the square root of `counts`, L1-normalised along the last axis.

    The Euclidean distance between results is proportional to the Hellinger distance.
    """
    return np.sqrt(counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1), dtype=np.float32)


def _compute_geometry(superpixels: NDArray[np.int32]) -> list[NDArray]:
    """Return the centred mask, box size, log area, mask in image coordinates, and top edge."""
    centred_masks, image_masks, boxes = [], [], []
    for index, (rows, columns) in enumerate(ndimage.find_objects(superpixels + 1)):
        mask = (superpixels == index).view(np.uint8) * np.uint8(255)
        crop = mask[rows, columns]
        pad_y, pad_x = ((max(crop.shape) - length) // 2 for length in crop.shape)
        square_crop = cv2.copyMakeBorder(crop, pad_y, pad_y, pad_x, pad_x, 0)
        centred_masks.append(resize_image(square_crop, _THUMBNAIL_SHAPE))
        image_masks.append(resize_image(mask, _THUMBNAIL_SHAPE))
        boxes.append([rows.start, *crop.shape])
    normalised_boxes = np.divide(boxes, [superpixels.shape[0], *superpixels.shape])
    tops, sizes = normalised_boxes[:, 0], normalised_boxes[:, 1:]
    log_areas = np.log(np.bincount(superpixels.ravel()) / superpixels.size)
    return [np.array(centred_masks), np.sqrt(sizes), log_areas, np.sqrt(image_masks), tops]


def _compute_histograms(
    cell_colours: NDArray, superpixels: NDArray[np.int32], word_maps: WordMaps
) -> list[NDArray]:
    """Return texton, SIFT and colour histograms, interior and dilated, then 4 SIFT border ones."""
    colour_bins = cell_colours // 32 + _COLOUR_BINS.start + 8 * np.arange(3)
    bins = np.dstack([word_maps.texton, word_maps.sift + _SIFT_BINS.start, colour_bins])
    radius = _DILATION_RADIUS
    interior = _count_bins(superpixels, bins, 0, 0, 0, 0)
    dilated = _count_bins(superpixels, bins, radius, radius, radius, radius)
    borders = [
        _count_bins(superpixels, bins, *margins) - interior
        for margins in radius * np.eye(4, dtype=int)
    ]
    histograms = [
        counts[:, bin_range]
        for bin_range in (_TEXTON_BINS, _SIFT_BINS, _COLOUR_BINS)
        for counts in (interior, dilated)
    ]
    histograms += [counts[:, _SIFT_BINS] for counts in borders]
    return [apply_hellinger_map(counts) for counts in histograms]


@njit(cache=True)
def _count_bins(
    superpixels: NDArray, bins: NDArray, up: int, down: int, left: int, right: int
) -> NDArray[np.int32]:
    """Return (superpixels, bins) counts of the per-cell bin indices `bins` (rows, columns, k).

    A cell counts once for every superpixel within `up`, `down`, `left` and `right` cells of it.
    """
    height, width = superpixels.shape
    counts = np.zeros((superpixels.max() + 1, _COLOUR_BINS.stop), np.int32)
    last_counted_cell = np.full(len(counts), -1)
    for row in range(height):
        for column in range(width):
            cell = row * width + column
            for y in range(max(row - up, 0), min(row + down + 1, height)):
                for x in range(max(column - left, 0), min(column + right + 1, width)):
                    superpixel = superpixels[y, x]
                    if last_counted_cell[superpixel] != cell:
                        last_counted_cell[superpixel] = cell
                        for channel in range(bins.shape[2]):
                            counts[superpixel, bins[row, column, channel]] += 1
    return counts


def _compute_colour_moments(cell_colours: NDArray, superpixels: NDArray[np.int32]) -> list[NDArray]:
    """Return the RGB mean and standard deviation, each (superpixels, 3)."""
    indices, channels = superpixels.ravel(), cell_colours.reshape(-1, 3).T.astype(float)
    mean, mean_square = (
        np.transpose([np.bincount(indices, values) / np.bincount(indices) for values in powers])
        for powers in (channels, channels**2)
    )
    return [mean, np.sqrt(np.maximum(mean_square - mean**2, 0))]


def _compute_appearance(
    image: NDArray, cell_colours: NDArray, superpixels: NDArray[np.int32], gist_side: int
) -> list[NDArray]:
    """Return the thumbnail, masked thumbnail and square-rooted GIST of each bounding box."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    thumbnails, masked_thumbnails, grey_crops = [], [], []
    for index, box in enumerate(ndimage.find_objects(superpixels + 1)):
        crop, mask = cell_colours[box], superpixels[box] == index
        thumbnails.append(resize_image(crop, _THUMBNAIL_SHAPE))
        masked_thumbnails.append(resize_image(crop * mask[..., None], _THUMBNAIL_SHAPE))
        pixel_box = tuple(slice(span.start * CELL_SIZE, span.stop * CELL_SIZE) for span in box)
        grey_crops.append(resize_image(grey[pixel_box], (gist_side, gist_side)))
    gist = np.sqrt(compute_gist(np.array(grey_crops)))
    return [np.array(thumbnails), np.array(masked_thumbnails), gist]

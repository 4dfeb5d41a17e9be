"""Builds the patch index, the exemplar index and the class embeddings, under their stored keys.

Each is a table with `image_index` and `label` columns.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from parsing.engine.learned.grids import compute_cell_grid
from parsing.engine.learned.networks.encoder import PatchFeatures
from parsing.engine.learned.retrieval.exemplar_index import ExemplarIndex
from parsing.engine.learned.retrieval.patch_index import PatchIndex
from parsing.engine.learned.retrieval.pca import PCAProjection
from parsing.engine.learned.retrieval.prototypes import ClassEmbeddings
from parsing.engine.learned.serialization import CLASS_EMBEDDINGS, EXEMPLAR_INDEX, PATCH_INDEX
from parsing.engine.learned.training.augmentation import View
from parsing.engine.store import Arrays, concatenate_arrays
from parsing.engine.truth import UNLABELLED, GroundTruth

MAX_INDEXED_IMAGES = 4096
MAX_EXEMPLARS, MAX_EXEMPLARS_PER_CLASS = 30_000, 1000
MAX_EMBEDDINGS_PER_CLASS = 100
MIN_IMAGES_PER_CLASS = 20


def select_indexed_images(object_counts: NDArray[np.int32]) -> NDArray[np.int64]:
    """Return sorted rows of `object_counts` (images, classes) that leave no class unindexed.

    They are the first MAX_INDEXED_IMAGES, and the first MIN_IMAGES_PER_CLASS of each class.
    """
    has_class = object_counts > 0
    is_selected = (has_class & (has_class.cumsum(axis=0) <= MIN_IMAGES_PER_CLASS)).any(axis=1)
    is_selected[:MAX_INDEXED_IMAGES] = True
    return np.flatnonzero(is_selected)


@torch.inference_mode()
def build_image_indexes(
    view: View, features: PatchFeatures, ground_truth: GroundTruth, projection: PCAProjection
) -> Arrays:
    """Return the rows that one image contributes to the three tables."""
    centred_features = projection.centre_features(features)
    embeddings = projection.project_features(centred_features)
    image_index, cell_grid = view.image_index, compute_cell_grid(view.grid)
    patches = PatchIndex.from_image(image_index, features.class_token, embeddings, ground_truth)
    exemplars = ExemplarIndex.from_image(image_index, embeddings, ground_truth, cell_grid)
    class_embeddings = ClassEmbeddings.from_image(image_index, centred_features, ground_truth)
    return (
        PATCH_INDEX.export_record(patches)
        | EXEMPLAR_INDEX.export_record(exemplars)
        | CLASS_EMBEDDINGS.export_record(class_embeddings)
    )


def merge_indexes(indexes: Sequence[Arrays], class_count: int) -> Arrays:
    """Return the concatenated tables, truncated to their limits. Earlier rows take priority."""
    merged = concatenate_arrays(indexes)

    def select_rows_per_class(label_key: str, capacity: int) -> NDArray[np.int64]:
        return np.concatenate(
            [np.flatnonzero(merged[label_key] == label)[:capacity] for label in range(class_count)]
        )

    exemplars_per_class = min(MAX_EXEMPLARS_PER_CLASS, MAX_EXEMPLARS // class_count)
    rows_by_prefix: dict[str, NDArray | slice] = {
        PATCH_INDEX.prefix: slice(MAX_INDEXED_IMAGES),
        EXEMPLAR_INDEX.prefix: select_rows_per_class(
            EXEMPLAR_INDEX.get_key("label"), exemplars_per_class
        ),
        CLASS_EMBEDDINGS.prefix: select_rows_per_class(
            CLASS_EMBEDDINGS.get_key("label"), MAX_EMBEDDINGS_PER_CLASS
        ),
    }
    return {key: column[rows_by_prefix[key.partition(".")[0]]] for key, column in merged.items()}


def remap_indexes(
    weights: Arrays, image_mapping: Sequence[int], label_mapping: Sequence[int]
) -> Arrays:
    """Return the tables of `weights` with each image index and label replaced by its mapping.

    The rows of an image that maps to -1 are dropped.
    """
    new_image_indices = np.array(image_mapping, np.int32)
    # UNLABELLED is -1, so it indexes the appended entry and maps to itself.
    new_labels = np.array([*label_mapping, UNLABELLED])
    indexes: Arrays = {}
    for table in PATCH_INDEX, EXEMPLAR_INDEX, CLASS_EMBEDDINGS:
        image_key, label_key = table.get_key("image_index"), table.get_key("label")
        columns = {key: weights[key] for key in map(table.get_key, table.key_by_field)}
        columns[image_key] = new_image_indices[weights[image_key]]
        columns[label_key] = new_labels[weights[label_key]].astype(weights[label_key].dtype)
        indexes |= {key: column[columns[image_key] >= 0] for key, column in columns.items()}
    return indexes

"""Store a model: its file, and the rows through which pages read it without loading the file."""

from itertools import batched

from datasets.snapshots import load_snapshot
from ftsite import storage
from parsing import files
from parsing.engine.model import FORMAT_VERSION, Model
from parsing.model_file import has_amodal_masks
from parsing.models import ClassPair, Exemplar, ModelClass, TrainedModel
from parsing.services.training import get_changed_settings

ROWS_PER_QUERY = 2000


def create_model_rows(row: TrainedModel, model: Model) -> None:
    """Complete the unsaved `row` from `model` and save it. Call it in a transaction."""
    data = model.to_bytes()
    row.file, row.size = storage.save_by_digest(data, files.MODEL_PREFIX), len(data)
    row.format, row.image_count = FORMAT_VERSION, len(model.photo_hashes)
    row.settings = model.config.flatten()
    row.changes = get_changed_settings(row.preset, model.config)
    row.amodal, row.derived_mask_count = has_amodal_masks(model), model.derived_mask_count
    row.save()
    _save_statistics(row, model)
    if not row.imported:
        _save_exemplars(row, model)


def _save_statistics(row: TrainedModel, model: Model) -> None:
    statistics = model.statistics
    classes = (
        ModelClass(
            model=row,
            class_id=scene_class.id,
            name=scene_class.name,
            kind=scene_class.kind,
            pixels=int(pixel_count),
            prior=prior.ravel().tolist() if pixel_count else [],
        )
        for scene_class, pixel_count, prior in zip(
            model.classes, statistics.pixel_counts, statistics.compute_spatial_prior(), strict=True
        )
    )
    ModelClass.objects.bulk_create(classes, ROWS_PER_QUERY)
    pairs = (
        ClassPair(
            model=row,
            back=model.classes[pair.back].id,
            front=model.classes[pair.front].id,
            co_occurrence=pair.co_occurrence,
            overlaps=pair.overlap_counts,
        )
        for pair in statistics.list_class_pairs()
    )
    ClassPair.objects.bulk_create(pairs, ROWS_PER_QUERY)


def _save_exemplars(row: TrainedModel, model: Model) -> None:
    images, exemplars = load_snapshot(row.snapshot_id).images, model.exemplars
    arrays = exemplars.image_index, exemplars.object_index, exemplars.label, exemplars.box
    records = zip(*(array.tolist() for array in arrays), strict=True)
    exemplar_rows = (
        Exemplar(
            model=row,
            row=index,
            image_id=images[image_index].image_id,
            position=object_index,
            class_id=model.classes[label].id,
            box=box,
        )
        for index, (image_index, object_index, label, box) in enumerate(records)
    )
    for batch in batched(exemplar_rows, ROWS_PER_QUERY, strict=False):
        Exemplar.objects.bulk_create(batch)

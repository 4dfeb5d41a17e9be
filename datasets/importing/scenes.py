"""Import of in-memory annotations for images that a dataset already has."""

from collections import Counter
from collections.abc import Iterable

from datasets.formats.class_names import merge_classes
from datasets.formats.reading import ImportItem
from datasets.importing.decisions import decide_outcomes
from datasets.importing.publish import ImportContent, publish_decisions
from datasets.importing.report import ImportReport
from datasets.importing.request import ImportOptions
from datasets.importing.staging import StagedBatch
from datasets.locks import Lock, acquire_shared_transaction_lock
from datasets.models import Dataset, Image, VersionSource
from datasets.scene import Scene
from datasets.services import edit_dataset
from datasets.storage.annotations import compute_scene_extents, save_scenes
from datasets.versions import check_scene
from ftsite.jobs.models import Job


def import_scenes(
    job: Job,
    dataset: Dataset,
    annotations: Iterable[tuple[Image, Scene]],
    *,
    source: VersionSource,
    description: str = "",
) -> ImportReport:
    """Apply `annotations` by the rules of a file import, as one import that can be undone.

    Labels are class names, and an empty scene is a negative example. Of several scenes for one
    image, the last is used. Call this in the transaction that completes `job`.
    """
    options = ImportOptions()
    batch, label_counts = StagedBatch(options), Counter[str]()
    latest_annotations = {image.pk: (image, scene) for image, scene in annotations}
    for image, scene in latest_annotations.values():
        check_scene(scene, image)
        extents = compute_scene_extents(scene)
        item = ImportItem(
            image.name,
            shape=image.shape,
            scene=scene,
            is_order_from_file=scene.ordered,
            areas=extents.areas,
            boxes=extents.boxes,
            covered_area=extents.covered_area,
        )
        batch.add_item(item, image.sha256, image.perceptual_hash)
        label_counts.update(scene_object.label for scene_object in scene.objects)

    with edit_dataset(dataset.pk) as dataset:
        acquire_shared_transaction_lock(Lock.CONTENT)
        save_scenes(batch.scenes)
        images = Image.with_deleted.filter(dataset=dataset).in_bulk(list(latest_annotations))
        pairs = [
            (staged, images[pk])
            for staged, pk in zip(batch.images, latest_annotations, strict=True)
            if pk in images
        ]
        classes = merge_classes((), label_counts)
        content = ImportContent(source.value, classes, batch.findings, source, description)
        return publish_decisions(job, dataset, decide_outcomes(dataset, pairs, options), content)

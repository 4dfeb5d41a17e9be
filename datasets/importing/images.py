"""Application of an import's decisions to a dataset's images."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from datasets.importing.decisions import Decision, Outcome
from datasets.locks import Lock, acquire_shared_transaction_lock
from datasets.models import MOVABLE_SPLITS, Annotation, Image, ImageChange, Split
from datasets.services import reserve_image_name
from datasets.storage.annotations import save_scenes, serialize_scene
from datasets.versions import VersionWriter


@dataclass
class ImageChanges:
    """The names of the imported images, grouped by what happened to them."""

    added: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    renamed: list[str] = field(default_factory=list)
    negative_examples: list[str] = field(default_factory=list)
    assigned_to_test: list[str] = field(default_factory=list)
    by_outcome: defaultdict[Outcome, list[str]] = field(default_factory=lambda: defaultdict(list))


def apply_decisions(
    writer: VersionWriter, decisions: Sequence[Decision], has_exact_splits: bool
) -> ImageChanges:
    """Save the images and their versions, and the `ImageChange` rows that an undo needs."""
    dataset, changes = writer.dataset, ImageChanges()
    rows = list(dataset.images.values_list("pk", "name", "version", "split", "stated_split"))
    previous_states = {pk: (version, split, stated) for pk, _, version, split, stated in rows}
    used_names = {name for _, name, *_ in rows}
    for decision in decisions:
        staged = decision.staged
        changes.by_outcome[decision.outcome].append(staged.name)
        if decision.outcome is Outcome.DELETED:
            continue
        image = decision.image or Image(
            dataset=dataset,
            sha256=staged.sha256,
            width=staged.width,
            height=staged.height,
            split=Split.UNANNOTATED,
        )
        if image.pk not in previous_states:
            image.name = reserve_image_name(staged.name, used_names)
            image.deleted_at = image.expires_at = None
            changes.added.append(image.name)
            if image.name != staged.name:
                changes.renamed.append(image.name)
        elif decision.outcome is Outcome.APPLIED:
            changes.replaced.append(image.name)
        if image.pk not in previous_states or image.perceptual_hash != staged.perceptual_hash:
            image.perceptual_hash = staged.perceptual_hash
            writer.modified_images.append(image)
        _apply_decision(decision, image, writer)
        if decision.outcome is Outcome.APPLIED and staged.is_empty and not staged.prediction:
            changes.negative_examples.append(image.name)

    reassigned_images = writer.save_changes(has_exact_splits)
    changes.assigned_to_test = [
        image.name
        for image in writer.pending_images
        if image.split == Split.TEST != image.stated_split
    ]
    saved_images = {image.pk: image for image in (*writer.modified_images, *reassigned_images)}
    change_rows = []
    for pk, image in saved_images.items():
        state = image.version, image.split, image.stated_split
        if previous_states.get(pk) != state:
            _, previous_split, previous_stated_split = previous_states.get(pk, state)
            change_rows.append(
                ImageChange(
                    import_record=writer.import_record,
                    image=image,
                    is_added=pk not in previous_states,
                    previous_split=previous_split,
                    previous_stated_split=previous_stated_split,
                    split=image.split,
                    version=image.version,
                )
            )
    ImageChange.objects.bulk_create(change_rows, batch_size=1000)
    return changes


def _apply_decision(decision: Decision, image: Image, writer: VersionWriter) -> None:
    """Give `image` the staged annotation and stated split, as far as `decision` permits."""
    staged = decision.staged
    is_current = decision.outcome in (Outcome.APPLIED, Outcome.UNCHANGED)
    if staged.stated_split not in ("", image.stated_split) and (is_current or not image.version):
        image.stated_split = staged.stated_split
        writer.modified_images.append(image)
        if image.split in MOVABLE_SPLITS and not image.split_chosen:
            writer.pending_images.append(image)
    if decision.outcome is Outcome.APPLIED:
        writer.set_annotation(image, _store_annotation(decision), staged.prediction)


def _store_annotation(decision: Decision) -> str | None:
    """Return the id of the annotation to apply, after saving `decision.scene` if it is set."""
    if decision.scene is None:
        return decision.staged.annotation_id
    covered_area = Annotation.objects.get(pk=decision.staged.annotation_id).covered
    serialized_scene = serialize_scene(decision.scene, covered_area)
    acquire_shared_transaction_lock(Lock.CONTENT)
    save_scenes([serialized_scene])
    return serialized_scene.annotation.digest

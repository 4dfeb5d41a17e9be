"""The notes and warnings of an import report, which tell the user each automatic decision."""

from collections import Counter
from collections.abc import Iterator

from datasets.duplicates import group_duplicates
from datasets.importing.decisions import Outcome
from datasets.importing.images import ImageChanges
from datasets.importing.staging import Findings
from datasets.models import GROUND_TRUTH_SPLITS, Dataset, Split
from datasets.scene import BACKGROUND_COVERAGE_THRESHOLD, Kind
from datasets.selectors import describe_held_out_split, get_object_classes
from datasets.split_assignment import TEST_FRACTION
from datasets.text_formatting import format_count, format_truncated_list

REASONS_BY_OUTCOME = {
    Outcome.PREDICTION: (
        "This is an unchanged prediction, so the photo keeps its existing annotation."
    ),
    Outcome.SUPERSEDED: "This annotation was superseded, so the photo keeps its newer one.",
    Outcome.EMPTY: "This annotation is empty, so the photo keeps its objects.",
    Outcome.DELETED: "This photo was deleted from the dataset, so it is not added again.",
}


def list_rejected_annotations(changes: ImageChanges) -> list[dict[str, str]]:
    """Return a skip record for each annotation that was read but not applied."""
    return [
        {"file": name, "object": "", "reason": reason}
        for outcome, reason in REASONS_BY_OUTCOME.items()
        for name in changes.by_outcome[outcome]
    ]


def describe_warnings(
    format_name: str | None, findings: Findings, changes: ImageChanges
) -> Iterator[str]:
    """Yield what the user probably did not intend."""
    if not format_name:
        yield "No annotations were found, so the photos were imported with no objects."
    elif not findings.object_count:
        yield f"The annotations were read as {format_name}, but they contain no objects."
    for warning, names in findings.warnings.items():
        yield f"{warning} This affects {_format_images(names)}."
    for outcome, description in (
        (Outcome.SUPERSEDED, "annotations that were superseded"),
        (Outcome.EMPTY, "empty annotations of photos that have objects"),
        (Outcome.DELETED, "photos that were deleted"),
    ):
        if names := changes.by_outcome[outcome]:
            yield (
                f"Not imported: {description}, for {_format_images(names)}. To import them "
                "regardless, use the overwrite option."
            )


def describe_changes(changes: ImageChanges, renumbered_names: list[str]) -> Iterator[str]:
    """Yield notes on changed annotations, empty frames, and names and ids that had to change."""
    if changes.replaced:
        yield f"Changed the annotation of {_format_images(changes.replaced)}."
    if changes.negative_examples:
        yield (
            "Annotated as having no objects, and so used as negative examples: "
            f"{_format_images(changes.negative_examples)}."
        )
    if names := changes.by_outcome[Outcome.UNREVIEWED]:
        yield (
            f"Empty frames that count as not yet annotated: {_format_images(names)}. If they were "
            "checked and have no objects, set the option for empty frames to 'negative'."
        )
    if changes.renamed:
        yield (
            "Some photos have the same names as others in the dataset. Both are kept, the new "
            f"ones as {format_truncated_list(changes.renamed)}."
        )
    if renumbered_names:
        yield (
            "These classes have a new id, since theirs is in use, too large or 0 (reserved for "
            f"the background): {format_truncated_list(renumbered_names)}."
        )


def describe_annotations(dataset: Dataset) -> Iterator[str]:
    """Yield notes on the background setting, inferred class kinds and inferred order."""
    if not dataset.images.filter(split__in=GROUND_TRUTH_SPLITS).exists():
        return
    uncovered_description = (
        "background: learned and scored, but never an object"
        if dataset.background
        else "unlabelled: neither learned nor scored"
    )
    yield (
        f"Annotations cover {dataset.coverage:.0%} of the pixels. Any other pixel is "
        f"{uncovered_description}. You can change that in the admin."
    )
    is_sparse = dataset.coverage < BACKGROUND_COVERAGE_THRESHOLD
    if dataset.background_proposed and is_sparse != dataset.background:
        yield "That setting was chosen from the first annotations, and may not suit the others."
    proposed_classes = get_object_classes(dataset).filter(kind_proposed=True)
    if proposed_count := proposed_classes.count():
        stuff_names = list(proposed_classes.filter(kind="stuff").values_list("name", flat=True))
        details = f"stuff: {format_truncated_list(stuff_names, 12)}" if stuff_names else "no stuff"
        yield (
            f"Thing or stuff is a proposal for {format_count(proposed_count, 'class', 'es')} "
            f"({details}). Check it in the admin."
        )
    if inferred_count := dataset.images.filter(annotation__ordered=False).count():
        yield f"The order of objects was inferred for {format_count(inferred_count, 'image')}."


def describe_small_objects(dataset: Dataset, findings: Findings) -> Iterator[str]:
    """Yield a note on the imported things that are smaller than one patch of the encoder."""
    counts_by_class, counts_by_image = Counter[str](), Counter[str]()
    for row in get_object_classes(dataset).filter(kind=Kind.THING, ignored=False):
        for alias in findings.small_objects.keys() & row.aliases:
            counts_by_class[row.name] += findings.small_objects[alias].total()
            counts_by_image += findings.small_objects[alias]
    if counts_by_class:
        classes = [f"{count:,} {name}" for name, count in counts_by_class.most_common()]
        image_names = [name for name, _ in counts_by_image.most_common()]
        yield (
            f"Too small for the encoder's budget, and so likely to be missed: "
            f"{format_count(counts_by_class.total(), 'object')} "
            f"({format_truncated_list(classes)}) in {_format_images(image_names)}."
        )


def describe_splits(
    dataset: Dataset, split_counts: dict[str, int], changes: ImageChanges
) -> Iterator[str]:
    if changes.assigned_to_test:
        yield (
            f"Held out for testing: {format_count(len(changes.assigned_to_test), 'image')}. If "
            f"the files specify no test images, about {TEST_FRACTION:.0%} are selected by content."
        )
    has_ground_truth = any(split_counts[split] for split in GROUND_TRUTH_SPLITS)
    if has_ground_truth and (caveat := describe_held_out_split(dataset)):
        yield caveat
    if split_counts[Split.VAL] and not split_counts[Split.TEST]:
        yield "There are no test images, so evaluations use the val images."
    if split_counts[Split.PREDICTED]:
        yield (
            f"Unchanged predictions: {format_count(split_counts[Split.PREDICTED], 'image')}, "
            "neither trained nor tested on until you accept them in the admin."
        )


def describe_duplicates(dataset: Dataset) -> Iterator[str]:
    """Yield notes on duplicate photos, and on those that leak from training into evaluation."""
    images = dataset.images.filter(split__in=GROUND_TRUTH_SPLITS)
    groups, leaked_copies, leaked_variants = [], [], []
    for duplicates in group_duplicates(
        list(images.only("dataset", "name", "sha256", "perceptual_hash", "split"))
    ):
        if len(duplicates) == 1:
            continue
        groups.append(" = ".join(image.name for image in duplicates[:3]))
        training_hashes = {image.sha256 for image in duplicates if image.split == Split.TRAIN}
        held_out_hashes = {image.sha256 for image in duplicates if image.split != Split.TRAIN}
        if training_hashes & held_out_hashes:
            leaked_copies.append(groups[-1])
        elif training_hashes and held_out_hashes:
            leaked_variants.append(groups[-1])
    if groups:
        yield f"Some photos are duplicates or nearly so: {format_truncated_list(groups, 3)}."
    if leaked_variants:
        yield (
            "Some held-out photos are variants of training photos, which inflates scores: "
            f"{format_truncated_list(leaked_variants, 3)}."
        )
    if leaked_copies:
        yield (
            "Some photos are both trained and tested on, so evaluations exclude them: "
            f"{format_truncated_list(leaked_copies, 3)}."
        )


def _format_images(names: list[str]) -> str:
    return f"{format_count(len(names), 'image')} ({format_truncated_list(names, 3)})"

"""Queries for findings, similar photos and the photos to label next."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from django.db.models import Case, Count, F, Q, QuerySet, When

from datasets.class_mapping import ClassMapping
from datasets.models import GROUND_TRUTH_SPLITS, Dataset, Image, Split
from parsing.checks.embeddings import load_embeddings
from parsing.checks.models import Finding
from parsing.engine.checks.findings import FindingKind
from parsing.engine.checks.similarity import select_varied

# These bound the time of `select_images_to_label`, which runs within a request.
MAX_CANDIDATE_COUNT = 4000
MAX_LABELLED_COUNT = 1000
MAX_VARIED_COUNT = 480

HELD_OUT_SPLITS = Split.VAL, Split.TEST
_IS_CURRENT = Q(annotation_digest="") | Q(annotation_digest=F("image__annotation_id"))
_IS_LEAK = Q(image__split=Split.TRAIN, other_image__split__in=HELD_OUT_SPLITS) | Q(
    image__split__in=HELD_OUT_SPLITS, other_image__split=Split.TRAIN
)


class SimilarImage(NamedTuple):
    image: Image
    similarity: float


def get_current_findings() -> QuerySet[Finding]:
    """Return the findings that still apply, by kind and then by rank.

    `is_leak` marks a near-duplicate pair of a training and a held-out image; those rank first.
    """
    return (
        Finding.objects.filter(_IS_CURRENT, image__deleted_at=None, other_image__deleted_at=None)
        .exclude(image__split=Split.UNUSED)
        .exclude(other_image__split=Split.UNUSED)
        .annotate(
            is_leak=Case(When(_IS_LEAK, then=True), default=False),
            kind_index=Case(
                *(When(kind=kind, then=index) for index, kind in enumerate(FindingKind))
            ),
        )
        .select_related("image", "other_image", "label_check__dataset")
        .order_by("kind_index", "-is_leak", "-score", "pk")
    )


def get_findings(dataset: Dataset, dismissed: bool = False) -> QuerySet[Finding]:
    return get_current_findings().filter(label_check__dataset=dataset, dismissed=dismissed)


def count_findings(dataset: Dataset, dismissed: bool = False) -> dict[str, int]:
    """Return the number of current findings of every kind."""
    counts = get_findings(dataset, dismissed).order_by().values_list("kind").annotate(Count("pk"))
    return {kind.value: 0 for kind in FindingKind} | dict(counts)


def count_changed_images(dataset: Dataset) -> int:
    """Return the number of images whose findings are hidden because their annotation changed."""
    findings = Finding.objects.filter(label_check__dataset=dataset)
    current_image_ids = findings.filter(annotation_digest=F("image__annotation_id")).values("image")
    changed = findings.exclude(annotation_digest="").exclude(image__in=current_image_ids)
    return changed.values("image").distinct().count()


def find_similar_images(image: Image, count: int) -> list[SimilarImage]:
    """Return the `count` most similar embedded images of the same dataset, by cosine similarity."""
    others = list(image.dataset.images.exclude(pk=image.pk).values_list("pk", "sha256"))
    embeddings = load_embeddings([image.sha256, *(sha256 for _, sha256 in others)])
    similarities = embeddings[1:] @ embeddings[0]
    indices = np.flatnonzero(similarities)
    indices = indices[np.argsort(-similarities[indices], kind="stable")[:count]]
    images = Image.objects.in_bulk([others[index][0] for index in indices])
    return [
        SimilarImage(images[others[index][0]], min(float(similarities[index]), 1))
        for index in indices
    ]


def select_images_to_label(
    dataset: Dataset, uncertainties: Mapping[int, float], count: int
) -> list[int]:
    """Return the ids of `count` images to annotate, weighing uncertainty against variety.

    `uncertainties` has every candidate, by image id. Without a model, pass equal values.
    """
    images = dataset.images.order_by("-pk")
    photo_hashes = dict(images.values_list("pk", "sha256"))
    # Ordering ties by hash makes a truncated candidate list a uniform sample.
    image_ids = sorted(
        uncertainties.keys() & photo_hashes.keys(),
        key=lambda image_id: (-uncertainties[image_id], photo_hashes[image_id], image_id),
    )
    candidate_ids = image_ids[:MAX_CANDIDATE_COUNT]
    labelled_hashes = images.filter(split__in=GROUND_TRUTH_SPLITS).values_list("sha256", flat=True)
    indices = select_varied(
        load_embeddings([photo_hashes[image_id] for image_id in candidate_ids]),
        np.array([uncertainties[image_id] for image_id in candidate_ids], float),
        load_embeddings(list(labelled_hashes[:MAX_LABELLED_COUNT])),
        min(count, MAX_VARIED_COUNT),
    )
    return list(dict.fromkeys([*(candidate_ids[index] for index in indices), *image_ids]))[:count]


def describe_finding(finding: Finding, class_mapping: ClassMapping) -> str:
    """Return one sentence, with the class names of `class_mapping`."""
    if other := finding.other_image:
        return f"Near-duplicate of {other.name} ({finding.image.split} and {other.split})."
    template = {
        FindingKind.WRONG_CLASS: "Labelled {0}, predicted {predicted}.",
        FindingKind.DOUBLED_SHAPE: "The same {0} twice.",
        FindingKind.CONFLICTING_CLASSES: "One shape as {0} and as {1}.",
        FindingKind.MISSED_OBJECT: "Unannotated {predicted}.",
        FindingKind.WRONG_ORDER: "Annotated {0} behind {1}, predicted in front.",
    }[FindingKind(finding.kind)]
    return template.format(
        *map(class_mapping.get_class_name, finding.labels),
        predicted=class_mapping.get_class_name(finding.predicted_label),
    )

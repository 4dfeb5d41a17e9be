"""The dataset's Checks tab, and the page of photos that are similar to an image."""

from dataclasses import dataclass

import numpy as np
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from datasets import photo
from datasets.class_mapping import ClassMapping
from datasets.masks import raster
from datasets.models import Dataset, Image
from datasets.selectors import get_active_jobs, get_scene_classes, load_scene
from datasets.storage.photo_files import get_preview
from parsing.checks import selectors, services
from parsing.checks.embeddings import get_unembedded_images
from parsing.checks.models import Finding, LabelCheck
from parsing.dashboard import thumbnails
from parsing.dashboard.actions import get_user, redirect_after_post
from parsing.dashboard.links import build_url
from parsing.dashboard.pagination import get_page
from parsing.dashboard.views.datasets import TILES_PER_PAGE, load_dataset_context
from parsing.dashboard.views.images import serve_as_image
from parsing.engine.checks.findings import FindingKind
from parsing.review.links import build_review_url

# The title and the explanation of each kind.
KIND_TEXTS = {
    FindingKind.WRONG_CLASS: (
        "Wrong classes",
        "Objects for which a classifier trained on the other photos predicts another class.",
    ),
    FindingKind.NEAR_DUPLICATE: (
        "Near-duplicate photos",
        "A pair across the training and a held-out split inflates the measures, and comes first.",
    ),
    FindingKind.DOUBLED_SHAPE: ("Doubled shapes", "Two nearly identical shapes of one class."),
    FindingKind.CONFLICTING_CLASSES: (
        "One shape, two classes",
        "Two nearly identical shapes of different classes.",
    ),
    FindingKind.MISSED_OBJECT: (
        "Missed objects",
        "Regions where a classifier trained on the other photos predicts an unannotated thing.",
    ),
    FindingKind.WRONG_ORDER: (
        "Wrong orders",
        "Pairs for which a classifier trained on the other photos predicts the reverse order.",
    ),
}


@dataclass(frozen=True)
class FindingTile:
    """`links` holds each image of `finding` with the URL that opens it."""

    finding: Finding
    description: str
    links: list[tuple[Image, str]]


def list_findings(request: HttpRequest, pk: int) -> HttpResponse:
    dataset, context = load_dataset_context(pk)
    dismissed = request.GET.get("dismissed") == "1"
    counts = selectors.count_findings(dataset, dismissed)
    kind = request.GET.get("kind", "")
    if kind not in counts:
        kind = max(counts, key=lambda kind: counts[kind] > 0)
    page = get_page(
        request, selectors.get_findings(dataset, dismissed).filter(kind=kind), TILES_PER_PAGE
    )
    class_mapping = ClassMapping.from_dataset(dataset)
    context |= {
        "label_check": LabelCheck.objects.filter(dataset=dataset).first(),
        "jobs": get_active_jobs(dataset).filter(kind="check"),
        "kind_chips": [(kind.value, KIND_TEXTS[kind][0], counts[kind]) for kind in FindingKind],
        "selected_kind": kind,
        "explanation": KIND_TEXTS[FindingKind(kind)][1],
        "dismissed": dismissed,
        "changed_image_count": selectors.count_changed_images(dataset),
        "page": page,
        "tiles": [
            FindingTile(
                finding,
                selectors.describe_finding(finding, class_mapping),
                _build_links(request, finding),
            )
            for finding in page
        ],
    }
    return render(request, "checks/findings.html", context)


def list_similar_images(request: HttpRequest, pk: int) -> HttpResponse:
    image = get_object_or_404(Image, pk=pk)
    dataset, context = load_dataset_context(image.dataset_id)
    context |= {
        "query_image": image,
        "images": [image],
        "similar_images": selectors.find_similar_images(image, TILES_PER_PAGE - 1),
        "unembedded_count": get_unembedded_images(dataset.pk).count(),
        "jobs": get_active_jobs(dataset).filter(kind__in=("check", "embed")),
    }
    return render(request, "checks/similar.html", context)


@serve_as_image
def get_finding_crop(request: HttpRequest, pk: int) -> bytes:
    finding = get_object_or_404(selectors.get_current_findings().filter(other_image=None), pk=pk)
    image, scene = finding.image, load_scene(finding.image)
    assert scene is not None
    pixels = photo.decode(get_preview(image.sha256)).pixels
    shape = pixels.shape[0], pixels.shape[1]
    class_ids = {row.name: row.id for row in get_scene_classes(image.dataset)}
    objects = [
        (scene.compute_mask(scene_object, shape), class_ids.get(scene_object.label, 0))
        for scene_object in (scene.objects[index] for index in finding.object_indices)
    ]
    if finding.bbox:
        corners = finding.bbox[:2] + np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * finding.bbox[2:]
        objects.append((raster.rasterize_polygon(corners * shape[0] / image.height, shape), 1))
    return thumbnails.render_crop(pixels, objects)


@redirect_after_post
def start_check(request: HttpRequest, pk: int) -> None:
    services.start_check(get_object_or_404(Dataset, pk=pk), get_user(request))


@redirect_after_post
def start_embedding(request: HttpRequest, pk: int) -> None:
    services.start_embedding(get_object_or_404(Dataset, pk=pk), get_user(request))


@redirect_after_post
def set_dismissed(request: HttpRequest, pk: int, dismissed: bool) -> None:
    # A newer check may have replaced the finding since the page was loaded.
    if finding := Finding.objects.filter(pk=pk).first():
        services.set_dismissed(finding, dismissed)


def _build_links(request: HttpRequest, finding: Finding) -> list[tuple[Image, str]]:
    """Return links into review for an editor, and into the scene viewer for other users."""
    images, back_url = filter(None, [finding.image, finding.other_image]), request.get_full_path()
    if not finding.label_check.dataset.is_editable:
        return [(image, build_url("image", image.pk, back=back_url)) for image in images]
    object_index = finding.front_object_index
    return [(image, build_review_url(image.pk, object_index, back_url)) for image in images]

"""The "Label next" page, and the jobs that rank its photos."""

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from datasets.models import Dataset
from parsing.checks.services import start_embedding
from parsing.dashboard.actions import get_user, redirect_after_post
from parsing.dashboard.label_queue import count_unranked_images, list_label_queue
from parsing.dashboard.selectors import list_recent_jobs
from parsing.dashboard.views.datasets import TILES_PER_PAGE, load_dataset_context
from parsing.selectors import get_pending_images
from parsing.services import batches


def list_pending_images(request: HttpRequest, pk: int) -> HttpResponse:
    dataset, context = load_dataset_context(pk)
    pending_count = get_pending_images(dataset).count()
    page = Paginator(range(pending_count), TILES_PER_PAGE).get_page(request.GET.get("page"))
    entries = list_label_queue(dataset, page.end_index())[page.start_index() - 1 :]
    images = dataset.images.in_bulk([entry.image_id for entry in entries])
    active_jobs = list_recent_jobs(ended_count=0, dataset=dataset)
    context |= {
        "page": page,
        "tiles": [(images[entry.image_id], entry) for entry in entries if entry.image_id in images],
        "images": images.values(),
        "parse_ids": [entry.parse_id for entry in entries if entry.parse_id],
        "unranked_count": count_unranked_images(dataset, has_model=bool(context["model"])),
        "jobs": [job for job in active_jobs if job.kind in ("rank", "embed")],
    }
    return render(request, "dashboard/dataset/label_next.html", context)


@redirect_after_post
def rank_images(request: HttpRequest, pk: int) -> None:
    dataset, user = get_object_or_404(Dataset, pk=pk), get_user(request)
    if model := dataset.models.filter(active=True).first():
        batches.start_ranking(model, user=user)
    else:
        start_embedding(dataset, user)

"""No link or button fails after a deletion."""

import pytest

from datasets import services
from ftsite.jobs.models import Job
from parsing.dashboard.views import uploads
from parsing.inputs import collect_from_dataset
from parsing.models import Parse
from parsing.services import batches, evaluating, parses, training
from tests.model_fixtures import generate_png
from tests.parsing.dashboard.crawler import crawl_dashboard


def delete_uploads(evaluation):
    for parse in Parse.objects.filter(origin=Parse.Origin.UPLOAD):
        parses.delete_parse(parse)


DELETIONS = {
    "model": lambda evaluation: training.delete_model(evaluation.model),
    "evaluation": evaluating.delete_evaluation,
    "dataset": lambda evaluation: services.delete_dataset(evaluation.model.dataset),
    "image": lambda evaluation: services.delete_images(
        evaluation.model.dataset.images.exclude(split="unannotated")
    ),
    "parse": delete_uploads,
}


@pytest.fixture
def evaluation_with_jobs(model_evaluation, monkeypatch):
    """`model_evaluation`, plus a succeeded parse job and a failed job of each retryable kind."""
    monkeypatch.setattr(uploads, "JOB_TIMEOUT_SECONDS", 0)
    model, source = model_evaluation.model, model_evaluation.images.first().parse
    parse = parses.start_parse(model, generate_png(0), "succeeded.png")
    columns = ("result", "labels", "exemplars", "uncertainty")
    Parse.objects.filter(pk=parse.pk).update(**{name: getattr(source, name) for name in columns})
    ended_at = parse.job.created_at
    Job.objects.filter(pk=parse.job_id).update(
        status="succeeded", result={"parse": parse.pk}, ended_at=ended_at
    )
    parses.start_parse(model, generate_png(1), "failed.png")
    batches.start_batch(model, collect_from_dataset(model.dataset))
    training.start_training(model.dataset)
    Job.objects.filter_active().update(status="failed", error="Disk full.", ended_at=ended_at)
    return model_evaluation


@pytest.mark.parametrize(
    ("deleted", "expected_retry_kinds"),
    [
        ("model", {"train"}),
        ("evaluation", {"train", "batch", "parse"}),
        ("dataset", set()),
        ("image", {"train", "batch", "parse"}),
        ("parse", {"train", "batch"}),
    ],
)
def test_crawl_finds_no_failure(editor_client, evaluation_with_jobs, deleted, expected_retry_kinds):
    DELETIONS[deleted](evaluation_with_jobs)
    view_names, failures = crawl_dashboard(editor_client)
    assert failures == []
    assert {"dashboard:home", "dashboard:job", "dashboard:try"} <= view_names
    assert ("dashboard:exemplar" in view_names) == (deleted in ("evaluation", "parse"))
    html = editor_client.get("/jobs/").text
    retry_kinds = {job.kind for job in Job.objects.all() if f"/jobs/{job.pk}/retry/" in html}
    assert retry_kinds == expected_retry_kinds

from datetime import UTC, datetime

import pytest

from ftsite.api.jobs import JobViewSet
from ftsite.jobs.models import Job


@pytest.fixture
def api(make_api_client, viewer):
    Job.objects.bulk_create(
        Job(
            title=str(index % 2),
            seconds_left=[None, 0.1, 1 / 3][index % 3],
            ended_at=datetime(2027, 1, 1, microsecond=index % 4, tzinfo=UTC),
        )
        for index in range(11)
    )
    return make_api_client(viewer)


@pytest.mark.parametrize("deletes_rows", [False, True])
@pytest.mark.parametrize(
    "ordering", [["-id"], ["seconds_left"], ["-seconds_left", "title"], ["-ended_at"]], ids=str
)
def test_next_links_visit_every_row_once(api, monkeypatch, ordering, deletes_rows):
    monkeypatch.setattr(JobViewSet, "queryset", Job.objects.order_by(*ordering))
    expected_ids = list(Job.objects.order_by(*ordering, "pk").values_list("pk", flat=True))
    url, visited_ids = "/api/v1/jobs/?page_size=3", []
    while url:
        page = api.get(url).json()
        assert page["count"] == Job.objects.count()
        visited_ids += [row["id"] for row in page["results"]]
        if deletes_rows:
            Job.objects.filter(pk__in=visited_ids).delete()
        url = page["next"]
    assert visited_ids == expected_ids


def test_page_numbers_and_previous_agree_with_next(api):
    first_page = api.get("/api/v1/jobs/?page_size=3").json()
    second_page = api.get(first_page["next"]).json()
    assert api.get("/api/v1/jobs/?page_size=3&page=2").json() == second_page
    assert api.get(second_page["previous"]).json() == first_page
    assert api.get(first_page["next"].replace("cursor=", "cursor=x")).status_code == 400

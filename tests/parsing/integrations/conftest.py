from contextlib import contextmanager

import pytest

from parsing.integrations.services import save_connection
from tests.loopback import serve_http
from tests.parsing.integrations.stand_ins import TOKEN, Cvat, LabelStudio


@contextmanager
def connect_stand_in(stand_in, dataset, tool):
    with serve_http(stand_in.respond) as url:
        stand_in.connection = save_connection(dataset, tool, url, TOKEN)
        yield stand_in


@pytest.fixture
def cvat(trained_model):
    with connect_stand_in(Cvat(), trained_model.dataset, "cvat") as stand_in:
        yield stand_in


@pytest.fixture
def label_studio(trained_model):
    with connect_stand_in(LabelStudio(), trained_model.dataset, "label-studio") as stand_in:
        yield stand_in


@pytest.fixture
def run_job(wait_for_job):
    """`run_job(job)` asserts that `job` succeeds, and returns its result."""

    def wait_for_result(job):
        job = wait_for_job(job)
        assert job.status == "succeeded", job.error
        return job.result

    return wait_for_result

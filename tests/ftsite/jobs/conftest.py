import pytest

from tests.fake_job import FakeJob


@pytest.fixture
def fake_job(tmp_path):
    return FakeJob(tmp_path / "fake_job")


@pytest.fixture
def other_fake_job(tmp_path):
    return FakeJob(tmp_path / "other_fake_job")

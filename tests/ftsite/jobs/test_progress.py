import pytest

from ftsite.jobs.models import Job
from ftsite.jobs.progress import estimate_stage_seconds
from ftsite.jobs.stage import Stage


def test_earlier_job_calibrates_stages_by_name(fake_job, wait_for_job):
    earlier_job = wait_for_job(fake_job.submit(1))
    assert earlier_job.planned_seconds == [1, 1]
    earlier_job.timings[0]["seconds"] = 40
    earlier_job.save()

    stages = [Stage("New stage", print, estimated_seconds=7), Stage("Stage 0", print)]
    assert estimate_stage_seconds(Job(kind="fake"), stages) == pytest.approx([7, 40])

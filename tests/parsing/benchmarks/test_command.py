"""Run every benchmark part against the real service. No test asserts a speed."""

import io
import json
import zipfile

import pytest

from ftsite.accounts.models import Token
from ftsite.errors import UserError
from parsing.benchmarks.parse import compute_reference_grid
from parsing.benchmarks.preparation import generate_scaled_collection
from parsing.management.commands.benchmark import Command
from parsing.models import Parse
from tests.model_fixtures import TEST_COUNT, TRAIN_COUNT


def run_benchmark(arguments):
    """Return the command's JSON. Bypass `handle`, which would start additional workers."""
    command = Command(stdout=io.StringIO())
    options = command.create_parser("findthings", "benchmark").parse_args(arguments.split())
    return json.loads(json.dumps(command.run_command(**vars(options))))


def test_default_parts_report_metrics_and_leave_no_rows(worker, model_evaluation):
    result = run_benchmark("--dataset generated --photos 1 --requests 3")
    jobs = result["jobs"]
    assert jobs["images"] == TRAIN_COUNT + TEST_COUNT
    assert jobs["measures"] == model_evaluation.measures
    assert {row["job"] for row in jobs["stages"]} == {"import", "train", "evaluate"}
    assert sum(row["seconds"] for row in jobs["stages"]) < jobs["total_seconds"] + 0.1
    assert result["pages"]["grid_pictures"] >= TRAIN_COUNT + TEST_COUNT
    assert result["burst"]["requests"] == 3
    assert len(result["comparisons"]) == 6
    assert result["api"]["added_ms"] < result["api"]["round_trip_ms"]
    assert Parse.objects.count() == TEST_COUNT
    assert not Token.objects.exists()


def test_training_parts_report_metrics_and_store_no_model(trained_model):
    trained_model.settings |= {"learned.effort": 0.01}
    trained_model.save()
    parts = "--parts update examples classes --sizes 2 500 --classes car --test-images 2"
    result = run_benchmark(f"--dataset generated {parts}")
    assert result["update"]["added_images"] == TEST_COUNT
    subset_row, full_row = result["examples"]["curve"]
    assert (subset_row["images"], full_row["images"]) == (2, TRAIN_COUNT)
    assert full_row["probe_per_pixel"] > 60
    (added,) = result["classes"]["added"]
    assert added["class"] == "car"
    assert added["objects_shown"] >= 5
    assert trained_model.dataset.models.count() == 1


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("--scale 0.001", "Set FT_HOME to a new directory"),
        ("--dataset generated --parts jobs", "evaluation job of model .* is missing"),
        ("--dataset generated --set crf.kind=none", "for a new model"),
        ("--dataset generated --parts classes --classes unicorn", "Eligible classes: .*road"),
    ],
)
def test_benchmark_rejects_invalid_arguments(trained_model, arguments, expected_message):
    with pytest.raises(UserError, match=expected_message):
        run_benchmark(arguments)


def test_generate_scaled_collection_scales_image_counts():
    with generate_scaled_collection(0.0002) as path, zipfile.ZipFile(path) as archive:
        line_counts = [
            len(archive.read(name).splitlines())
            for name in ("train.txt", "test.txt", "classes.csv")
        ]
    assert line_counts == [9, 2, 1 + 232]
    assert not path.exists()


def test_compute_reference_grid_scales_with_area_up_to_limit():
    shapes = (256, 256), (320, 640), (2000, 4000), (1, 1)
    assert [compute_reference_grid(shape) for shape in shapes] == [
        (24, 24),
        (28, 56),
        (28, 56),
        (1, 1),
    ]

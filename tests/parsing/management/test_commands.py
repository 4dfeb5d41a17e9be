import re
import shlex
import shutil
from dataclasses import replace

import pytest
from django.core.management import CommandError, load_command_class

from datasets.importing import start_import
from datasets.models import Dataset, VersionSource
from datasets.selectors import load_editable_scene
from datasets.versions import save_annotation
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from parsing.services.bootstrap import find_current_model, find_previous_import
from tests.model_fixtures import FAST_TRAINING_OVERRIDES

REQUIRED_MEASURES = (
    *("per_pixel", "per_class", "miou", "object_precision", "object_recall", "pixel_precision"),
    *("pixel_recall", "hidden_iou", "pq", "order_accuracy"),
)


def test_evaluate_returns_measures_as_top_level_keys(model_evaluation, worker, run_command):
    result = run_command("evaluate", "generated", "--set", "crf.kind=none")
    assert result.keys() >= {*REQUIRED_MEASURES, "evaluation", "model", "left_out"}
    assert re.search(rf"Per-pixel rate +{result['per_pixel']:.1f}", result["text"])
    assert 60 < result["per_pixel"] != model_evaluation.measures["per_pixel"]


def test_train_reports_existing_model_instead_of_training_duplicate(trained_model, run_command):
    options = [f"--set={key}={value}" for key, value in FAST_TRAINING_OVERRIDES.items()]
    assert run_command("train", "generated", *options)["model"] == trained_model.pk
    assert not Job.objects.filter_active().exists()


def test_list_prints_rows_of_each_kind(model_evaluation, run_command):
    Dataset.objects.create(name="new")
    datasets = run_command("list", "datasets")
    assert [(row["name"], row["active_model"]) for row in datasets["datasets"]] == [
        ("generated", model_evaluation.model_id),
        ("new", None),
    ]
    assert run_command("list", "models")["models"][0]["changes"] == FAST_TRAINING_OVERRIDES
    assert run_command("list", "models", "new")["text"] == "There are no models."
    assert (
        f" {model_evaluation.measures['miou']:.1f} " in run_command("list", "evaluations")["text"]
    )
    jobs = run_command("list", "jobs", "--count", 1)
    assert [row["kind"] for row in jobs["jobs"]] == ["evaluate"]
    assert jobs["text"].endswith(f"{jobs['count'] - 1} more; raise --count to list them.")


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("train generatd", "The datasets are: generated, new"),
        ("train generated --preset papre", "The presets are: default, .*paper"),
        ("train generated --set crf.knid=none", "Did you mean 'crf.kind'"),
        ("train generated --set crf.kind=nothing", "'dense', 'graph_cut' or 'none'"),
        ("train generated --set crf.kind", "KEY=VALUE"),
        ("train new", "Import some"),
        ("evaluate new", "Train one first"),
        ("evaluate generated --set learned.effort=2", "Train a new model"),
        ("evaluate generated --model 999999", "Its models are"),
        ("update generated", "Import more annotated photos"),
        ("activate generated 999999", "Its models are"),
        ("parse new a.jpg --out out", "Train one first"),
        ("parse generated nowhere --out out", "no photo, directory or zip at nowhere"),
        ("parse generated . --out out", "no photo to parse"),
        ("parse generated --out notes.txt/out", "notes.txt is not a writable directory"),
        ("parse generated --out out --classes cra", "Its classes are: .*car"),
        ("parse generated --out out --min-score 50", "from 0 to 1"),
        ("export generated --out out --format unknown", "choose from"),
        ("parse generated --out out --encoder x", "only to a model file"),
        ("parse no.safetensors a.jpg --out out", "no model file at no.safetensors"),
        ("import_model no.safetensors --name new", "no model file at no.safetensors"),
        ("export_model generated --out notes.txt", "notes.txt already exists"),
        ("list models generatd", "The datasets are"),
        ("export generated --out out --format coco --min-score 0.5", "Add --parses"),
    ],
)
def test_invalid_arguments_raise_actionable_error(
    trained_model, run_command, tmp_path, monkeypatch, command_line, expected_message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").touch()
    Dataset.objects.create(name="new")
    with pytest.raises((UserError, CommandError), match=expected_message):
        run_command(*shlex.split(command_line))
    assert not Job.objects.filter_active().exists()


def test_up_keeps_correction_when_source_directory_is_touched(
    trained_model, wait_for_job, generated_directory, tmp_path
):
    command = load_command_class("parsing", "up")
    command.json_output = False
    directory = shutil.copytree(generated_directory, tmp_path / "annotated")
    first_job = command.ensure_import(directory, "generated", "file")
    image = trained_model.dataset.images.filter(split="train").first()
    scene = load_editable_scene(image)
    corrected_scene = replace(scene, objects=scene.objects[:-1])
    save_annotation(image, corrected_scene, base_version=image.version, source=VersionSource.REVIEW)

    next(directory.rglob("*.xml")).touch()
    assert command.ensure_import(directory, "generated", "file") != first_job
    image.refresh_from_db()
    assert len(load_editable_scene(image).objects) == len(corrected_scene.objects)


def test_bootstrap_reuses_import_and_model_until_source_changes(
    trained_model, wait_for_job, generated_directory, tmp_path
):
    directory = shutil.copytree(generated_directory, tmp_path / "generated")
    assert find_previous_import(directory, None, "file") is None
    job = wait_for_job(start_import(directory, order="file"))
    assert find_previous_import(directory, None, "file") == job
    assert find_current_model(trained_model.dataset, job) == trained_model
    assert find_previous_import(directory, None, "infer") is None
    assert find_previous_import(directory, "another", "file") is None

    annotation = next(directory.rglob("scene_00000.xml"))
    annotation.write_text(annotation.read_text().replace("<name>sky<", "<name>cloud<"))
    assert find_previous_import(directory, None, "file") is None
    assert (
        find_current_model(
            trained_model.dataset, wait_for_job(start_import(directory, order="file"))
        )
        is None
    )

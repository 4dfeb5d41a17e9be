import io
import json
import pickle

import numpy as np
import pytest
from django.core.management import call_command

from datasets.generated.collection import write_collection
from datasets.importing import start_import
from datasets.models import Dataset
from datasets.services import create_class, merge_classes, update_class
from ftsite.errors import UserError
from parsing import selectors
from parsing.engine.store import deserialize_arrays, serialize_arrays
from parsing.model_file import ModelFile
from parsing.model_verification import load_untrusted_parser
from parsing.models import Parse, TrainedModel
from parsing.services.evaluating import start_evaluation
from parsing.services.model_transfer import export_model, start_model_import
from parsing.services.parses import start_parse
from parsing.services.training import start_update
from tests.model_fixtures import IMAGE_SHAPE, generate_png


def edit_metadata(data, edit):
    arrays = deserialize_arrays(data)
    metadata = json.loads(arrays["about"].tobytes())
    edit(metadata)
    about = np.frombuffer(json.dumps(metadata).encode(), np.uint8)
    return serialize_arrays(arrays | {"about": about})


def list_instances(result):
    return [(item["label"], item["bbox"]) for item in result["instances"]]


def test_imported_model_parses_like_original_under_target_class_ids(trained_model, wait_for_job):
    def parse_photo(model):
        parse = start_parse(model, generate_png(100), "street.png")
        assert wait_for_job(parse.job).status == "succeeded", parse.job.error
        return selectors.load_parse_result(Parse.objects.get(pk=parse.pk))

    classes = {row.name: row for row in trained_model.dataset.classes.all()}
    update_class(classes["sky"], name="heaven")
    merge_classes([classes["building"]], target=classes["road"])
    dataset = Dataset.objects.create(name="other")
    create_class(dataset, "boat")
    heaven = create_class(dataset, "heaven")

    job = wait_for_job(start_model_import(io.BytesIO(export_model(trained_model)), "other"))
    assert job.status == "succeeded", job.error
    model = TrainedModel.objects.get(dataset=dataset, active=True, imported=True)
    original, imported = parse_photo(trained_model), parse_photo(model)
    assert list_instances(imported.as_json()) == list_instances(original.as_json())
    is_sky = original.labels == classes["sky"].number
    assert is_sky.any() and heaven.number != classes["sky"].number
    assert np.array_equal(imported.labels == heaven.number, is_sky)
    assert not dataset.classes.filter(name="building").exists()
    assert all(instance.exemplar_index is None for instance in imported.instances)
    hashes = selectors.get_training_photo_hashes(trained_model)
    assert selectors.get_training_photo_hashes(model) == hashes
    assert ModelFile.from_bytes(export_model(model)).photo_hashes


def test_imported_model_evaluates_and_updates(trained_model, wait_for_job, tmp_path):
    def run_job(job):
        assert wait_for_job(job).status == "succeeded", job.error
        return job.result

    result = run_job(start_model_import(io.BytesIO(export_model(trained_model)), "other"))
    model = TrainedModel.objects.get(pk=result["model"])
    assert model.trained_classes == trained_model.trained_classes
    directory = write_collection(tmp_path / "new", train=3, test=2, shape=IMAGE_SHAPE, seed=70)
    run_job(start_import(directory, name="other", order="file"))
    assert run_job(start_evaluation(model))["per_pixel"] > 50
    updated_model = TrainedModel.objects.get(
        pk=run_job(start_update(model, compare=False))["model"]
    )
    assert updated_model.image_count == 3
    assert run_job(start_evaluation(updated_model))["per_pixel"] > 50


def test_parse_with_model_file_uses_no_database(trained_model, tmp_path, django_assert_num_queries):
    (tmp_path / "model").write_bytes(export_model(trained_model))
    (tmp_path / "street.png").write_bytes(generate_png(100))
    (tmp_path / "empty.png").touch()
    photos, stdout = [tmp_path / "street.png", tmp_path / "empty.png"], io.StringIO()
    with django_assert_num_queries(0):
        options = ["--out", tmp_path / "out", "--classes", "sky", "--json"]
        call_command("parse", tmp_path / "model", *photos, *options, stdout=stdout)
    result = json.loads(stdout.getvalue())
    assert (result["parsed"], result["files"], len(result["skipped"])) == (1, 3, 1)
    instances = json.loads((tmp_path / "out/street.json").read_text())["instances"]
    assert {instance["label"] for instance in instances} == {"sky"}


def test_model_file_rejects_invalid_content(trained_model):
    data = export_model(trained_model)
    invalid_files = [
        b"",
        pickle.dumps({"weights": [1]}),
        data[:-100],
        serialize_arrays({"weight": np.zeros(3)}),
        edit_metadata(data, lambda metadata: metadata["classes"].pop()),
        edit_metadata(data, lambda metadata: metadata["classes"][0].update(id=70_000)),
        edit_metadata(data, lambda metadata: metadata["classes"][0].update(name=3)),
        edit_metadata(data, lambda metadata: metadata.update(images=["../x"])),
        edit_metadata(data, lambda metadata: metadata["config"].update(evidence="other")),
    ]
    for invalid_file in invalid_files:
        with pytest.raises(UserError, match="not an exported model"):
            ModelFile.from_bytes(invalid_file)
    with pytest.raises(UserError, match="format version 99"):
        ModelFile.from_bytes(edit_metadata(data, lambda metadata: metadata.update(format=99)))

    model = ModelFile.from_bytes(data).model
    del model.weights["head.entry.weight"]
    with pytest.raises(UserError, match="damaged"):
        load_untrusted_parser(model, {})


@pytest.mark.parametrize("name", ["someone/dinov2-small", "/tmp", "facebook/dinov2-small/../../x"])
def test_model_file_rejects_encoder_unless_user_names_it(trained_model, name):
    def set_encoder(metadata):
        metadata["config"]["learned"]["encoder"] = name

    data = edit_metadata(export_model(trained_model), set_encoder)
    with pytest.raises(UserError, match="--encoder"):
        ModelFile.from_bytes(data)
    model = ModelFile.from_bytes(data, encoder="facebook/dinov2-small").model
    assert model.config == trained_model.config

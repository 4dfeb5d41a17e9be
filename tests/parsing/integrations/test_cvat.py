import io

import pytest
from cvat_sdk.auto_annotation import annotate_task
from django.core.management import call_command

from datasets.importing import start_import
from datasets.models import Image
from datasets.selectors import load_scene
from ftsite.accounts.services import create_token
from ftsite.errors import UserError
from parsing.integrations.cvat import function
from parsing.integrations.cvat.transfer import open_client
from parsing.integrations.services import start_pull, start_push
from parsing.selectors import get_pending_images, select_suggestions
from parsing.services.batches import start_ranking
from tests.datasets.formats.files import write_files
from tests.model_fixtures import generate_png


def test_pull_imports_only_completed_jobs_and_trains_only_on_edits(cvat, run_job, trained_model):
    dataset, stdout = trained_model.dataset, io.StringIO()
    call_command("push", dataset.name, "cvat", stdout=stdout)
    assert stdout.getvalue() == f"Pushed 3 photos to {cvat.connection.url}/tasks/7\n"
    assert {label["name"] for label in cvat.labels} == {row.name for row in dataset.classes.all()}
    edited_shapes = [shape for shape in cvat.shapes if shape["frame"] == 0]
    z_orders = [shape["z_order"] for shape in edited_shapes]
    assert z_orders == sorted(z_orders) and z_orders[-1] > 0
    with pytest.raises(UserError, match="no unannotated photos that CVAT lacks"):
        start_push(cvat.connection)
    assert run_job(start_pull(cvat.connection))["replaced"] == 0

    # Every shape is edited, and each keeps its score attribute.
    for index, shape in enumerate(edited_shapes):
        shape |= {"type": "rectangle", "points": [index, 2, 30, 20], "group": 0}
    cvat.completed_frames = {0, 1}
    call_command("pull", dataset.name, "cvat", stdout=stdout)

    image_ids = [int(name.partition("-")[0]) for name in reversed(cvat.files)]
    images = [dataset.images.get(pk=image_id) for image_id in image_ids]
    assert [image.split for image in images] == ["train", "predicted", "unannotated"]
    assert [item.is_box for item in load_scene(images[0]).objects] == [True] * len(edited_shapes)
    assert images[0].versions.values_list("source", "description")[0] == ("cvat", "task 7")

    cvat.tracks = [{"shapes": [{"frame": 1, "outside": False}]}]
    report = run_job(start_pull(cvat.connection))
    assert (report["replaced"], report["unchanged"]) == (0, 1)
    assert [record["file"] for record in report["skipped"]] == [images[1].name]

    cvat.labels = None
    assert "deleted in CVAT" in run_job(start_pull(cvat.connection))["skipped"][0]["reason"]
    assert not cvat.connection.remote_images.exists()


def test_failed_push_deletes_its_task(cvat, wait_for_job):
    cvat.request_status = "failed"
    job = wait_for_job(start_push(cvat.connection, count=1))
    assert job.error == "CVAT could not read the photos: no codec"
    assert cvat.labels is None and not cvat.connection.remote_images.exists()


def test_push_with_count_sends_the_first_suggestions(cvat, run_job, trained_model):
    dataset = trained_model.dataset
    run_job(start_ranking(trained_model))
    *_, last_id = get_pending_images(dataset).values_list("pk", flat=True)
    trained_model.parses.filter(image=last_id).update(uncertainty=1000)
    suggested_ids = list(select_suggestions(dataset, trained_model, 2))

    run_job(start_push(cvat.connection, count=2))

    assert [int(name.partition("-")[0]) for name in cvat.files] == suggested_ids
    assert suggested_ids[0] == last_id


def test_auto_annotation_is_recognised_without_attributes_and_unmatched_labels(
    cvat, run_job, live_server, editor, monkeypatch, tmp_path
):
    monkeypatch.setenv("FT_TOKEN", create_token(editor, "test"))
    monkeypatch.setenv("no_proxy", "*")
    detector = function.create(live_server.url, "generated")
    cvat.files = {f"{seed}.png": generate_png(seed) for seed in (40, 41)}
    cvat.labels = [
        {"id": 100 + label.id, "name": label.name, "type": "any", "attributes": [], "sublabels": []}
        for label in detector.spec.labels
        if label.name != "sky"
    ]
    with open_client(cvat.connection) as client:
        client.config.cache_dir = tmp_path / "cache"
        options = {"allow_unmatched_labels": True, "conv_mask_to_poly": True, "conf_threshold": 0}
        annotate_task(client, 7, detector, **options)
    cvat.shapes[0]["points"] = [1, 1, 30, 1, 30, 20]

    files = cvat.files | {"annotations.xml": cvat.export_xml()}
    run_job(start_import(write_files(tmp_path / "export", files), name="corrections"))

    splits = Image.objects.filter(dataset__name="corrections").values_list("name", "split")
    assert dict(splits) == {"40.png": "predicted", "41.png": "train"}

import io
import zipfile

import pytest

from datasets import services
from datasets.models import Dataset
from ftsite.jobs.models import Job
from tests.datasets.collection import make_photo_bytes, write_image, zip_directory


@pytest.fixture
def api_client(make_api_client, editor):
    return make_api_client(editor)


def test_api_imports_zip_and_downloads_export(api_client, source_directory, wait_for_job):
    import_response = api_client.post(
        "/api/v1/imports/", {"file": zip_directory(source_directory), "order": "file"}
    )
    assert (import_response.status_code, import_response.data["result"]) == (202, None)
    wait_for_job(Job.objects.get(pk=import_response.data["id"]))
    report = api_client.get(import_response["Location"]).json()["result"]
    assert (report["dataset"], report["objects"]) == ("streets", 12)

    export_response = api_client.post(
        f"/api/v1/datasets/{report['dataset_id']}/export/", {"format": "cvat"}
    )
    wait_for_job(Job.objects.get(pk=export_response.data["id"]))
    download = api_client.get(
        f"{export_response['Location']}download/", headers={"Accept": "application/zip"}
    )
    assert "annotations.xml" in zipfile.ZipFile(io.BytesIO(download.getvalue())).namelist()
    assert api_client.get(f"/api/v1/jobs/{import_response.data['id']}/download/").status_code == 404


def test_create_import_rejects_truncated_or_oversized_upload(
    api_client, source_directory, settings
):
    truncated_zip = io.BytesIO(zip_directory(source_directory).read(500))
    truncated_zip.name = "partial.zip"
    response = api_client.post("/api/v1/imports/", {"file": truncated_zip})
    assert "is truncated" in response.data["error"]["message"]
    settings.MAX_UPLOAD_BYTES = 1000
    response = api_client.post("/api/v1/imports/", {"file": zip_directory(source_directory)})
    assert "upload size limit" in response.data["error"]["message"]
    assert not Job.objects.exists()


def test_api_updates_classes_images_and_dataset(api_client, dataset):
    car, road, sky = api_client.get("/api/v1/classes/", {"dataset": dataset.pk}).data["results"]
    car = api_client.patch(car["url"], {"name": "auto", "kind": "stuff"}, format="json").data
    assert (car["name"], car["kind"], car["kind_proposed"]) == ("auto", "stuff", False)
    assert api_client.patch(car["url"], {"name": "Road"}, format="json").status_code == 400
    road = api_client.post(f"{road['url']}merge/", {"classes": [sky["id"]]}, format="json").data
    assert (road["aliases"], road["object_count"]) == (["road", "sky"], 8)

    (image,) = api_client.get("/api/v1/images/", {"name": "p0.bmp"}).data["results"]
    assert api_client.post(f"{image['url']}move/", {"split": "val"}).data["split"] == "val"
    objects = api_client.get(f"{image['url']}annotation/").json()["objects"]
    assert [scene_object["label"] for scene_object in objects] == ["road", "road", "auto"]
    assert objects[2]["polygons"] == [[[10, 15], [20, 15], [20, 25], [10, 25]]]
    assert api_client.get(image["photo"]).getvalue() == make_photo_bytes("p0")

    data = api_client.patch(
        f"/api/v1/datasets/{dataset.pk}/", {"background": True}, format="json"
    ).data
    assert (data["background"], data["splits"]["val"], data["object_count"]) == (True, 1, 12)


def test_move_and_annotation_fail_for_unannotated_image(api_client, run_import, tmp_path):
    run_import(write_image(tmp_path, "a", None))
    (image,) = api_client.get("/api/v1/images/").data["results"]
    assert image["object_count"] is None
    assert api_client.post(f"{image['url']}move/", {"split": "train"}).status_code == 409
    assert api_client.get(f"{image['url']}annotation/").status_code == 404


def test_delete_dataset_requires_editor_and_no_active_jobs(
    api_client, make_api_client, viewer, dataset, run_job
):
    url, job = f"/api/v1/datasets/{dataset.pk}/", services.start_export(dataset, "coco")
    assert make_api_client(viewer).delete(url).status_code == 403
    assert api_client.delete(url).status_code == 409
    run_job(job)
    assert api_client.delete(url).status_code == 204
    assert not Dataset.objects.exists()


def test_api_saves_lists_and_restores_versions(api_client, dataset, editor):
    url = f"/api/v1/images/{dataset.images.first().pk}/"
    original = api_client.get(f"{url}annotation/").json()
    bus = {"label": "Bus", "polygons": [[[1, 1], [9, 1], [5, 8]]], "attributes": {"doors": 2}}
    edited = original | {"objects": [*original["objects"], bus]}

    saved = api_client.put(f"{url}annotation/", edited, format="json").json()
    assert (saved["version"], saved["objects"][3].items() >= bus.items()) == (2, True)
    assert api_client.put(f"{url}annotation/", edited, format="json").status_code == 409
    assert api_client.get(f"{url}versions/1/").json() == original
    assert api_client.post(f"{url}versions/1/restore/").data["object_count"] == 3
    assert api_client.post(f"{url}versions/9/restore/").status_code == 404
    assert [(row["source"], row["user"]) for row in api_client.get(f"{url}versions/").json()] == [
        ("restore", editor.username),
        ("api", editor.username),
        ("import", None),
    ]
    assert (api_client.delete(url).status_code, api_client.get(url).status_code) == (204, 404)


def test_put_annotation_rejects_invalid_geometry(api_client, dataset):
    url = f"/api/v1/images/{dataset.images.first().pk}/annotation/"
    for geometry in (
        {},
        {"polygons": [[[1, 1], [2, 2]]]},
        {"polygons": [[[1, 1], [2, 2], [1e300, None]]]},
        {"rle": "not counts"},
        {"rle": "é"},
    ):
        body = {"version": 1, "objects": [{"label": "car", **geometry}]}
        assert api_client.put(url, body, format="json").status_code == 400, geometry
    assert dataset.images.first().version == 1


def test_api_creates_class_with_unused_name(api_client, dataset):
    body = {"dataset": dataset.pk, "name": "Bus"}
    assert api_client.post("/api/v1/classes/", body, format="json").data["number"] == 4
    assert api_client.post("/api/v1/classes/", body, format="json").status_code == 400


def test_api_confirms_dry_run_and_undoes_import(api_client, source_directory, run_job):
    body = {"file": zip_directory(source_directory), "dry_run": True}
    dry_run_url = api_client.post("/api/v1/imports/", body)["Location"]
    run_job(Job.objects.latest("id"))
    assert api_client.get(f"{dry_run_url}contact-sheet/")["Content-Type"] == "image/jpeg"
    assert api_client.post(f"{dry_run_url}undo/").status_code == 400

    import_url = api_client.post(f"{dry_run_url}confirm/")["Location"]
    assert run_job(Job.objects.latest("id"))["added"] == 4
    assert api_client.post(f"{dry_run_url}confirm/").status_code == 400
    assert len(api_client.post(f"{import_url}undo/").data["removed"]) == 4

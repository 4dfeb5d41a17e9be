import re

import pytest
from django.urls import reverse

from datasets.importing import start_import
from datasets.models import Dataset, Image
from datasets.storage.garbage_collection import collect_garbage
from ftsite.accounts.services import make_admin_sign_in_path
from ftsite.jobs.models import Job
from tests.datasets.collection import SKY, write_image, zip_directory


@pytest.fixture
def client(client, editor):
    client.force_login(editor)
    return client


def get_admin_url(view_name, *args):
    return reverse(f"admin:datasets_{view_name}", args=args)


def run_action(client, model, action, rows, query="", **fields):
    data = {"action": action, "_selected_action": [row.pk for row in rows], **fields}
    return client.post(get_admin_url(f"{model}_changelist") + query, data, follow=True).text


def test_import_page_uploads_directory_and_shows_report(
    page, live_server, worker, source_directory
):
    (write_image(source_directory, "sub/<b>&broken") / "sub/<b>&broken.json").write_text("{")
    page.goto(live_server.url + make_admin_sign_in_path())
    page.wait_for_url(lambda url: "/accounts/" not in url)
    page.goto(live_server.url + get_admin_url("dataset_add"))

    page.get_by_role("button", name="Import").click()
    page.get_by_text("Choose a zip or a folder.").wait_for()
    page.get_by_label("Or folder").set_input_files(source_directory)
    page.get_by_role("button", name="Import").click()

    page.get_by_text("Dataset streets holds 5 images").wait_for()
    assert page.get_by_role("cell", name="sub/<b>&broken.json").count() == 1
    assert Image.objects.filter(name="sub/<b>&broken.bmp").exists()


def test_import_page_adds_to_existing_dataset_only_if_selected(client, dataset, run_job, tmp_path):
    new_directory = write_image(tmp_path / "more", "p0", [SKY])
    rejected_response = client.post(
        get_admin_url("dataset_add"), {"upload": zip_directory(new_directory), "name": "streets"}
    )
    assert "That name is in use" in rejected_response.text

    accepted_response = client.post(
        get_admin_url("dataset_add"),
        {"upload": zip_directory(new_directory), "dataset": dataset.pk},
    )
    assert "Waiting for a worker" in client.get(accepted_response.url).text
    run_job(Job.objects.latest("id"))
    assert "1 with a changed annotation" in client.get(accepted_response.url).text


def test_transfer_page_cancels_and_retries_import(client, source_directory):
    page_url = get_admin_url("transfer_change", start_import(source_directory).pk)
    assert "No dataset was changed" in client.post(page_url, {"cancel": ""}, follow=True).text
    assert "Waiting for a worker" in client.post(page_url, {"retry": ""}, follow=True).text
    assert "Cannot retry job" in client.post(page_url, {"retry": ""}, follow=True).text


def test_changelists_show_counts_proposals_and_thumbnails(
    client, dataset, run_import, source_directory
):
    run_import(write_image(source_directory, "typo", [("<i>sky", *SKY[1:])]))
    assert "4 with a proposed kind" in client.get(get_admin_url("dataset_changelist")).text
    assert "Import streets" in client.get(get_admin_url("transfer_changelist")).text
    classes_html = client.get(get_admin_url("objectclass_changelist")).text
    assert "stuff (proposed)" in classes_html and "<i>" not in classes_html

    filters = {"dataset__id__exact": dataset.pk, "showing": dataset.classes.get(name="<i>sky").pk}
    images_html = client.get(get_admin_url("image_changelist"), filters).text
    assert "typo.bmp" in images_html and "p0.bmp" not in images_html
    image = dataset.images.get(name="typo.bmp")
    assert "40×30" in client.get(get_admin_url("image_change", image.pk)).text
    assert client.get(reverse("datasets:thumbnail", args=[image.pk])).getvalue()[:2] == b"\xff\xd8"


def test_class_actions_update_selected_classes(client, dataset):
    car, road, sky = dataset.classes.all()
    html = run_action(client, "objectclass", "mark_as_things", [road, sky], "?kind=stuff")
    assert "2 classes set" in html
    run_action(client, "objectclass", "ignore_classes", [car])
    assert "two or more" in run_action(client, "objectclass", "merge_classes", [sky])
    assert "cannot be undone" in run_action(client, "objectclass", "merge_classes", [road, sky])
    assert dataset.classes.count() == 3
    run_action(client, "objectclass", "merge_classes", [road, sky], target=sky.pk)
    assert list(dataset.classes.values_list("name", "kind", "ignored", "object_count")) == [
        ("car", "thing", True, 4),
        ("sky", "thing", False, 8),
    ]


def test_class_form_rejects_duplicate_name_and_suggests_merge(client, dataset):
    page_url = get_admin_url("objectclass_change", dataset.classes.get(name="car").pk)
    response = client.post(page_url, {"name": "Sky", "kind": "thing"}, follow=True)
    assert "Merge the two" in response.text
    client.post(page_url, {"name": "auto", "kind": "thing"})
    assert dataset.classes.get(name="auto").aliases == ["car", "auto"]


def test_admin_moves_images_and_updates_dataset(client, dataset):
    assert "Moved 2 images" in run_action(client, "image", "move_to_val", dataset.images.all()[:2])
    assert dataset.images.filter(split="val").count() == 2
    client.post(get_admin_url("dataset_change", dataset.pk), {"name": "town", "background": "on"})
    assert Dataset.objects.get(name="town").background


def test_delete_page_lists_related_rows_and_is_blocked_by_active_jobs(client, dataset, run_job):
    export_response = client.post(get_admin_url("dataset_export", dataset.pk), {"format": "coco"})
    page_url = get_admin_url("dataset_delete", dataset.pk)
    assert "Export streets as coco" in client.post(page_url, {"post": "yes"}).text
    run_job(Job.objects.latest("id"))
    assert "Download 4 annotated photos" in client.get(export_response.url).text

    confirmation = client.get(page_url).text
    assert "Images: 4" in confirmation and "Annotated objects: 12" in confirmation
    client.post(page_url, {"post": "yes"})
    assert not Dataset.objects.exists()


def test_class_form_saves_only_the_edited_fields(client, dataset):
    page_url = get_admin_url("objectclass_change", dataset.classes.get(name="car").pk)
    hidden_inputs = re.findall(r'name="(initial-\w+)" value="(\w+)"', client.get(page_url).text)
    form_data = dict(hidden_inputs) | {"name": "car", "kind": "thing"}
    client.post(page_url, form_data | {"name": "auto", "ignored": "on"})
    client.post(page_url, form_data | {"kind": "stuff"})
    assert dataset.classes.values_list("name", "kind", "ignored")[0] == ("auto", "stuff", True)


def test_transfer_page_confirms_dry_run_and_undoes_import(client, source_directory, run_job):
    form_data = {"upload": zip_directory(source_directory), "dry_run": "on"}
    dry_run_url = client.post(get_admin_url("dataset_add"), form_data).url
    run_job(Job.objects.latest("id"))
    assert "contact-sheet.jpg" in client.get(dry_run_url).text

    import_url = client.post(dry_run_url, {"confirm": ""}).url
    run_job(Job.objects.latest("id"))
    assert "Undo the import" in client.get(import_url).text and Image.objects.count() == 4
    assert "This import was undone" in client.post(import_url, {"undo": ""}, follow=True).text
    assert not Image.objects.exists()


def test_admin_deletes_restores_and_purges_images(client, dataset):
    first, second = dataset.images.all()[:2]
    assert "Deleted 2 images" in run_action(client, "image", "delete_images", [first, second])
    assert "Restored 1 image" in run_action(client, "deletedimage", "restore_images", [first])
    assert "cannot be undone" in run_action(client, "deletedimage", "purge_images", [second])
    run_action(client, "deletedimage", "purge_images", [second], confirm="")
    collect_garbage()
    assert Image.with_deleted.count() == dataset.images.count() == 3


def test_changelists_fit_a_window_of_1280_pixels(page, live_server, run_import, source_directory):
    long_name = "a_long_name_without_any_spaces" * 3
    run_import(write_image(source_directory, long_name, [(long_name, *SKY[1:])]), name=long_name)
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(live_server.url + make_admin_sign_in_path())
    page.wait_for_url(lambda url: "/accounts/" not in url)
    for model in ("dataset", "objectclass", "image", "transfer"):
        page.goto(live_server.url + get_admin_url(f"{model}_changelist"))
        overflow = page.locator(".results").evaluate(
            "table => table.scrollWidth - table.clientWidth"
        )
        assert overflow == 0, model

import pytest

from datasets import selectors, services, snapshots
from datasets.models import AnnotatedObject, Dataset, Image, Split
from datasets.scene import Kind
from datasets.storage.garbage_collection import collect_garbage
from datasets.storage.photo_files import get_thumbnail
from ftsite import storage
from ftsite.errors import UserError
from ftsite.jobs.services import cancel_job
from tests.datasets.collection import CAR, STREET, get_labels, get_stored_photo_hashes, write_image


def get_class(dataset, name):
    return dataset.classes.get(name=name)


def load_labels(dataset, name="p0.bmp"):
    return get_labels(selectors.load_scene(dataset.images.get(name=name)))


def test_curation_persists_across_reimport(dataset, run_import, source_directory):
    run_import(write_image(source_directory, "typo", [*STREET, ("cra", 0, 0, 5, 5)]))
    services.merge_classes([get_class(dataset, "cra")], get_class(dataset, "car"))
    services.update_class(get_class(dataset, "car"), name="Auto", kind=Kind.STUFF)
    services.set_ignored(dataset.classes.filter(name="sky"), True)
    services.update_dataset(dataset, background=True)
    services.move_images(dataset.images.all(), Split.VAL)
    (source_directory / "classes.csv").write_text("name,kind\ncar,thing\ncra,thing\n")
    (source_directory / "train.txt").write_text("p0\np1\n")

    report = run_import(source_directory)

    assert (report["added"], report["replaced"], report["background"]) == (0, 0, True)
    assert (report["classes"], report["splits"]["val"]) == (["Auto", "road", "sky"], 5)
    assert load_labels(dataset, "typo.bmp") == ["(sky)", "road", "Auto", "Auto"]
    row = get_class(dataset, "Auto")
    assert (row.kind, row.image_count, row.object_count) == ("stuff", 5, 6)


def test_reimport_maps_new_name_and_does_not_reuse_class_ids(dataset, run_import, source_directory):
    services.update_class(get_class(dataset, "car"), name="auto")
    services.merge_classes([get_class(dataset, "sky")], get_class(dataset, "road"))
    run_import(write_image(source_directory, "more", [("AUTO", *CAR[1:]), ("bus", 0, 0, 5, 5)]))
    assert list(dataset.classes.values_list("number", "name")) == [
        (1, "auto"),
        (2, "road"),
        (4, "bus"),
    ]


@pytest.mark.parametrize("name", [" ROAD ", "", "__ignore__"])
def test_update_class_with_invalid_name_changes_nothing(dataset, name):
    with pytest.raises(UserError):
        services.update_class(get_class(dataset, "car"), name=name, ignored=True)
    assert not get_class(dataset, "car").ignored


def test_update_class_to_background_name_makes_objects_background(dataset):
    services.update_class(get_class(dataset, "sky"), name="_Background_")
    dataset.refresh_from_db()
    assert load_labels(dataset) == ["background", "road", "car"]
    assert [scene_class.id for scene_class in selectors.get_scene_classes(dataset)] == [0, 1, 2]
    assert selectors.count_objects(dataset) == 8


def test_merge_classes_rejects_classes_of_different_datasets(dataset, run_import, source_directory):
    other_dataset = Dataset.objects.get(pk=run_import(source_directory, name="other")["dataset_id"])
    with pytest.raises(UserError, match="different datasets"):
        services.merge_classes([get_class(other_dataset, "car")], get_class(dataset, "road"))


def test_move_images_skips_unannotated_images(dataset, run_import, source_directory):
    run_import(write_image(source_directory, "new", None))
    assert services.move_images(dataset.images.all(), Split.TRAIN) == 4
    assert dataset.images.get(name="new.bmp").split == Split.UNANNOTATED


def test_delete_dataset_keeps_only_files_shared_with_other_datasets(
    dataset, run_import, run_job, tmp_path
):
    run_import(write_image(tmp_path / "other", "p0", [CAR]))
    shared_hash, exclusive_hash = (
        dataset.images.get(name=f"p{index}.bmp").sha256 for index in (0, 1)
    )
    get_thumbnail(exclusive_hash)
    download_name = run_job(services.start_export(dataset, "coco"))["file"]
    snapshots.create_snapshot(dataset, Split.TRAIN)

    run_job(services.delete_dataset(dataset))

    assert get_stored_photo_hashes() == {shared_hash}
    assert not storage.file_exists(download_name)
    assert not any(exclusive_hash in file.name for file in storage.list_files())
    assert AnnotatedObject.objects.count() == 1
    assert load_labels(Dataset.objects.get()) == ["car"]


def test_delete_dataset_fails_while_job_is_active(dataset):
    job = services.start_export(dataset, "coco")
    with pytest.raises(services.DatasetInUse, match=f"job {job.pk}"):
        services.delete_dataset(dataset)
    cancel_job(job)
    services.delete_dataset(dataset)
    assert not Dataset.objects.exists()


def test_get_dataset_prefers_name_over_id(dataset, run_import, source_directory):
    assert selectors.get_dataset(dataset.pk) == dataset
    run_import(source_directory, name=str(dataset.pk))
    assert selectors.get_dataset(dataset.pk) != dataset
    with pytest.raises(UserError, match="streets"):
        selectors.get_dataset("9" * 30)


def test_class_image_count_agrees_with_its_list(dataset):
    services.move_images(dataset.images.filter(name="p0.bmp"), Split.UNUSED)
    car = get_class(dataset, "car")
    assert car.image_count == selectors.get_images_with_class(car).count() == 3


def test_deleted_image_stays_in_snapshots_and_can_be_restored(
    dataset, run_import, source_directory
):
    snapshot = snapshots.create_snapshot(dataset)
    assert services.delete_images(dataset.images.filter(name="p0.bmp")) == 1
    collect_garbage()
    assert get_class(dataset, "car").image_count == 3
    assert snapshots.load_snapshot(snapshot.pk).images[0].load_photo().shape == (30, 40)
    assert "photos that were deleted" in run_import(source_directory)["warnings"][0]

    run_import(write_image(source_directory, "p0", [CAR], seed="another"))
    assert services.restore_images(Image.with_deleted.all()) == 1
    assert load_labels(dataset) == ["car"]
    assert load_labels(dataset, "p0 (2).bmp") == ["sky", "road", "car"]


def test_purge_images_deletes_photo_once_no_job_uses_it(dataset, run_job):
    image, export_job = dataset.images.first(), services.start_export(dataset, "coco")
    services.delete_images(dataset.images.filter(pk=image.pk))
    run_job(services.purge_images(Image.with_deleted.all()))
    assert run_job(export_job)["images"] == 4
    collect_garbage()
    assert Image.with_deleted.count() == 3 and image.sha256 not in get_stored_photo_hashes()


def test_purge_images_keeps_images_that_a_model_uses(trained_model, run_job):
    images = trained_model.dataset.images
    services.delete_images(images.exclude(split=Split.TEST))
    run_job(services.purge_images(Image.with_deleted.all()))
    assert set(Image.with_deleted.values_list("split", flat=True)) == {"train", "test"}

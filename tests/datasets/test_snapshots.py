from datasets import services, snapshots
from datasets.models import Dataset, Split
from datasets.scene import BACKGROUND
from datasets.storage.garbage_collection import collect_garbage
from parsing.engine.truth import UNLABELLED, draw_truth
from tests.datasets.collection import CAR, ROAD, SKY, get_labels, write_image


def load_current_snapshot(dataset, split=""):
    return snapshots.load_snapshot(snapshots.create_snapshot(dataset, split).pk)


def test_snapshot_image_loads_photo_and_scene(dataset):
    image = load_current_snapshot(dataset).images[0]
    assert (image.name, image.shape, image.load_photo().shape) == ("p0.bmp", (30, 40), (30, 40))
    assert get_labels(image.load_scene()) == ["sky", "road", "car"]
    assert image.load_scene().compute_masks()[2].area == 100


def test_create_snapshot_reuses_row_for_identical_content(dataset, run_import, source_directory):
    first_snapshot = snapshots.create_snapshot(dataset, Split.TRAIN)
    run_import(write_image(source_directory, "unannotated", None))
    assert snapshots.create_snapshot(dataset, Split.TRAIN) == first_snapshot
    services.move_images(dataset.images.all(), Split.TRAIN)
    assert snapshots.create_snapshot(dataset, Split.TRAIN) != first_snapshot


def test_snapshot_is_unaffected_by_later_edits(dataset, run_import, source_directory):
    snapshot = snapshots.create_snapshot(dataset)
    services.merge_classes([dataset.classes.get(name="car")], dataset.classes.get(name="road"))
    services.update_class(dataset.classes.get(name="sky"), name="air", ignored=True)
    services.update_dataset(dataset, background=True)
    for index in range(5):
        write_image(source_directory, f"p{index}", [CAR])
    run_import(source_directory)
    collect_garbage()

    loaded_snapshot = snapshots.load_snapshot(snapshot.pk)
    assert [scene_class.name for scene_class in loaded_snapshot.classes] == ["car", "road", "sky"]
    assert [get_labels(image.load_scene()) for image in loaded_snapshot.images] == [
        ["sky", "road", "car"]
    ] * 4


def test_annotation_hash_depends_only_on_classes_in_the_image(
    dataset, run_import, source_directory
):
    run_import(write_image(source_directory, "z", [SKY, ROAD]))

    def get_annotation_hashes():
        images = load_current_snapshot(dataset).images
        return images[0].annotation_hash, images[-1].annotation_hash

    hash_history = [get_annotation_hashes()]
    for change in ({"name": "auto"}, {"ignored": True}):
        services.update_class(dataset.classes.get(number=1), **change)
        hash_history.append(get_annotation_hashes())
    hashes_with_car, hashes_without_car = zip(*hash_history, strict=True)
    assert (len(set(hashes_with_car)), len(set(hashes_without_car))) == (3, 1)


def test_create_snapshot_uses_val_split_if_test_split_is_empty(dataset):
    services.move_images(dataset.images.all(), Split.TRAIN)
    assert snapshots.create_snapshot(dataset, Split.TEST).size == 0
    services.move_images(dataset.images.filter(name="p2.bmp"), Split.VAL)
    assert [image.name for image in load_current_snapshot(dataset, Split.TEST).images] == ["p2.bmp"]


def test_ground_truth_keeps_drawn_background_when_uncovered_pixels_are_unlabelled(
    run_import, tmp_path
):
    run_import(write_image(tmp_path, "a", [("_background_", 0, 0, 40, 2), ("road", 0, 5, 40, 30)]))
    dataset = Dataset.objects.get()

    def sample_labels():
        snapshot = load_current_snapshot(dataset)
        assert [scene_class.name for scene_class in snapshot.classes] == [BACKGROUND, "road"]
        return (
            draw_truth(snapshot.images[0].load_scene(), snapshot.classes)
            .labels[[0, 3, 9], 0]
            .tolist()
        )

    assert sample_labels() == [0, 0, 1]
    services.update_dataset(dataset, background=False)
    assert sample_labels() == [0, UNLABELLED, 1]


def test_previous_annotation_hash_survives_rename_but_not_merge(dataset):
    previous = load_current_snapshot(dataset)
    services.update_class(dataset.classes.get(name="car"), name="auto")
    image = load_current_snapshot(dataset).images[0]
    assert (
        image.compute_annotation_hash(previous.class_mapping) == previous.images[0].annotation_hash
    )
    services.merge_classes([dataset.classes.get(name="auto")], dataset.classes.get(name="road"))
    image = load_current_snapshot(dataset).images[0]
    assert image.compute_annotation_hash(previous.class_mapping) is None

import importlib

import pytest
from django.db import connection

from datasets import selectors, services, snapshots, versions
from datasets.models import AnnotationVersion, Dataset, Image
from datasets.scene import Scene
from ftsite.errors import UserError
from tests.datasets.collection import (
    CAR,
    ROAD,
    SKY,
    get_labels,
    make_scene,
    save_boxes,
    write_image,
)


def load_history(name):
    rows = selectors.get_versions(Image.objects.get(name=name))
    return [(row.number, get_labels(selectors.load_version_scene(row))) for row in rows]


def test_save_annotation_refuses_stale_version_and_wrong_size(dataset):
    image = dataset.images.first()
    newer_version = save_boxes(image.name, SKY)
    with pytest.raises(versions.StaleVersion) as error:
        versions.save_annotation(image, make_scene(CAR), base_version=1, source="review")
    assert error.value.current_version == newer_version
    with pytest.raises(UserError, match="expected the size"):
        versions.save_annotation(image, Scene(9, 9), base_version=2, source="review")
    assert load_history(image.name) == [(2, ["sky"]), (1, ["sky", "road", "car"])]


def test_save_annotation_starts_dataset_of_unannotated_photos(run_import, tmp_path):
    for name in "abc":
        write_image(tmp_path, name, None)
    run_import(tmp_path)
    save_boxes("a.bmp", CAR)
    save_boxes("b.bmp", CAR, CAR)
    dataset = Dataset.objects.get()
    assert [image.split for image in dataset.images.all()] == ["train", "test", "unannotated"]
    assert (dataset.background, dataset.classes.get().object_count) == (True, 3)


def test_saving_same_shapes_after_rename_keeps_the_annotation(dataset):
    original_id = dataset.images.first().annotation_id
    services.update_class(dataset.classes.get(name="car"), name="auto")
    assert save_boxes("p0.bmp", SKY, ROAD, ("auto", *CAR[1:])).annotation_id == original_id


def test_migration_recovers_replaced_annotations_from_snapshots(dataset):
    snapshots.create_snapshot(dataset)
    save_boxes("p0.bmp", SKY)
    snapshots.create_snapshot(dataset)
    AnnotationVersion.objects.all().delete()
    Image.objects.update(version=0)

    migration = importlib.import_module("datasets.migrations.0003_first_versions").Migration
    with connection.cursor() as cursor:
        for statement in migration.operations[0].sql:
            cursor.execute(statement)

    assert load_history("p0.bmp") == [(2, ["sky"]), (1, ["sky", "road", "car"])]
    assert [image.version for image in dataset.images.all()] == [2, 1, 1, 1]

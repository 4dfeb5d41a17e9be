"""A seeded stateful test: random operations on a dataset, checked against an in-memory model."""

import random
from collections import defaultdict
from dataclasses import dataclass

import pytest
from django.core.management import call_command

from datasets import selectors, services
from datasets.exporting.extraction import extract_download
from datasets.importing.undo import get_import_record, undo_import
from datasets.models import Dataset, Image
from datasets.storage.garbage_collection import collect_garbage
from datasets.storage.photo_files import PHOTO_PREFIX, read_photo
from datasets.versions import restore_version
from ftsite import storage
from ftsite.backups import archive
from tests.datasets.collection import make_photo_bytes, save_boxes, write_image

PHOTO_NAMES = ("a", "b", "c", "d")
CLASS_NAMES = ("c0", "c1", "c2", "c3", "c4")
EXPORT_FORMATS = ("coco", "cvat", "labelme-json", "labelme-xml")
REPETITIONS = 4


@dataclass(frozen=True)
class Entry:
    """An annotation of one box, and the import that applied it. No two drawn boxes are equal."""

    box: tuple
    import_id: int | None = None


class DatasetMachine:
    """Each operation changes the real dataset, and the model by the documented rules."""

    def __init__(self, seed, directory, run_import, run_job):
        self.rng, self.directory = random.Random(seed), directory
        self.run_import, self.run_job = run_import, run_job
        self.histories = defaultdict(list)
        self.class_names = {name: name for name in CLASS_NAMES}
        self.sources, self.import_ids, self.undone_ids = [], [], set()
        self.counter = 0
        first_directory = self.make_path()
        write_image(first_directory, "classes", [(name, 0, 0, 5, 5) for name in CLASS_NAMES])
        run_import(first_directory, name="data")

    @property
    def dataset(self):
        return Dataset.objects.get()

    def make_path(self):
        self.counter += 1
        return self.directory / str(self.counter)

    def draw_box(self):
        self.counter += 1
        height, width = divmod(self.counter, 30)
        return self.rng.choice(CLASS_NAMES), 1, 1, 3 + width, 3 + height

    def get_effective_boxes(self, name):
        return [
            entry.box for entry in self.histories[name] if entry.import_id not in self.undone_ids
        ]

    def get_current_boxes(self):
        effective_boxes = {name: self.get_effective_boxes(name) for name in PHOTO_NAMES}
        return {name: boxes[-1] for name, boxes in effective_boxes.items() if boxes}

    def import_source(self, path, boxes):
        report = self.run_import(path, name="data")
        self.import_ids.append(report["id"])
        new_boxes = {
            name: box for name, box in boxes.items() if box not in self.get_effective_boxes(name)
        }
        assert report["added"] + report["replaced"] == len(new_boxes)
        for name, box in new_boxes.items():
            self.histories[name].append(Entry(box, report["id"]))

    def import_files(self):
        path = self.make_path()
        boxes = {name: self.draw_box() for name in self.rng.sample(PHOTO_NAMES, 3)}
        for name, box in boxes.items():
            write_image(path, name, [box])
        self.sources.append((path, boxes))
        self.import_source(path, boxes)

    def reimport_files(self):
        self.import_source(*self.rng.choice(self.sources))

    def export_dataset(self):
        path = self.make_path()
        job = services.start_export(self.dataset, self.rng.choice(EXPORT_FORMATS))
        extract_download(self.run_job(job)["file"], path)
        self.sources.append((path, self.get_current_boxes()))

    def correct_annotation(self):
        if names := sorted(self.get_current_boxes()):
            name, box = self.rng.choice(names), self.draw_box()
            save_boxes(self.get_image(name).name, box)
            self.histories[name].append(Entry(box))

    def restore_annotation(self):
        if names := sorted(self.get_current_boxes()):
            name = self.rng.choice(names)
            index = self.rng.randrange(len(self.histories[name]))
            restore_version(self.get_image(name), self.get_versions(name)[index].number)
            self.histories[name].append(Entry(self.histories[name][index].box))

    def rename_class(self):
        row, new_name = self.rng.choice(self.dataset.classes.all()), self.make_path().name
        services.update_class(row, name=new_name)
        self.map_class(row.name, new_name)

    def merge_classes(self):
        if len(rows := list(self.dataset.classes.all())) > 2:
            source, target = self.rng.sample(rows, 2)
            services.merge_classes([source], target)
            self.map_class(source.name, target.name)

    def undo_import(self):
        if import_ids := sorted(set(self.import_ids) - self.undone_ids):
            import_id = self.rng.choice(import_ids)
            undo_import(get_import_record(import_id))
            self.undone_ids.add(import_id)

    def back_up_and_restore(self):
        archive.write_backup(path := self.make_path())
        call_command("flush", interactive=False, reset_sequences=False)
        for file in list(storage.list_files(PHOTO_PREFIX)):
            storage.delete_file(file.name)
        archive.restore_backup(path)

    def map_class(self, old_name, new_name):
        self.class_names |= {
            label: new_name for label, name in self.class_names.items() if name == old_name
        }

    def get_image(self, name):
        return Image.with_deleted.get(name__endswith=f"{name}.bmp")

    def get_versions(self, name):
        return list(self.get_image(name).versions.exclude(source="undo").order_by("number"))

    def check_scene(self, scene, box):
        (scene_object,) = scene.objects
        (points,) = scene_object.polygons
        actual = scene_object.label, *points.min(axis=0), *points.max(axis=0)
        assert actual == (self.class_names[box[0]], *box[1:])

    def check_invariants(self):
        """Every annotation ever applied is a version, and the expected one is current."""
        current_boxes = self.get_current_boxes()
        for name in filter(self.histories.get, PHOTO_NAMES):
            image = self.get_image(name)
            assert read_photo(image.sha256) == make_photo_bytes(name) and image.expires_at is None
            for version, entry in zip(self.get_versions(name), self.histories[name], strict=True):
                self.check_scene(selectors.load_version_scene(version), entry.box)
            if name in current_boxes:
                assert image.deleted_at is None
                self.check_scene(selectors.load_scene(image), current_boxes[name])
            else:
                assert image.annotation_id is None


def run_operations(machine, extra_operations=()):
    operations = [
        machine.import_files,
        machine.reimport_files,
        machine.reimport_files,
        machine.export_dataset,
        machine.correct_annotation,
        machine.restore_annotation,
        machine.rename_class,
        machine.merge_classes,
        machine.undo_import,
        machine.undo_import,
    ] * REPETITIONS + list(extra_operations)
    machine.rng.shuffle(operations)
    for operation in (machine.import_files, *operations):
        print(operation.__name__)  # pytest shows the sequence if an invariant fails.
        operation()
        collect_garbage()
        machine.check_invariants()


def test_no_annotation_becomes_unreachable(tmp_path, run_import, run_job):
    run_operations(DatasetMachine(1, tmp_path, run_import, run_job))


@pytest.mark.django_db(transaction=True)
def test_no_annotation_becomes_unreachable_across_a_restore(tmp_path, run_import, run_job):
    machine = DatasetMachine(2, tmp_path, run_import, run_job)
    run_operations(machine, [machine.back_up_and_restore])

import numpy as np
import pytest

from datasets.formats.reading import read_batch, survey
from ftsite.errors import UserError
from tests.datasets.formats.files import (
    SHAPE,
    create_photo,
    encode_image,
    make_coco_json,
    make_json_shape,
    make_labelme_json,
    make_labelme_xml,
    make_xml_object,
    write_files,
)

JPEG = create_photo()
CAR_XML = make_labelme_xml(make_xml_object(), filename="")


@pytest.mark.parametrize(
    ("path", "expected_name"),
    [
        ("..\\photos\\p.jpg", "photos/p.jpg"),
        ("C:\\Users\\me\\photos\\p.JPG", "photos/p.jpg"),
        ("https://example.invalid/photos/p.jpg", "photos/p.jpg"),
    ],
)
def test_match_photos_resolves_by_path(import_files, path, expected_name):
    photos = dict.fromkeys(["photos/p.jpg", "other/p.jpg"], JPEG)
    result = import_files(
        photos | {"labels/own.json": make_labelme_json(make_json_shape(), path=path)}
    )
    assert (result.labels_by_photo, result.skipped) == ({expected_name: ["car"]}, [])


@pytest.mark.parametrize("path", ["p.jpg", "missing.jpg", "own.json", ""])
def test_match_photos_prefers_sidecar_stem_to_stale_path(import_files, path):
    photos = dict.fromkeys(["photos/p.jpg", "photos/own.JPEG"], JPEG)
    result = import_files(
        photos | {"labels/own.json": make_labelme_json(make_json_shape(), path=path)}
    )
    assert result.labels_by_photo == {"photos/own.JPEG": ["car"]}
    assert ("by its own name" in result.report) == path.endswith(".jpg")


def test_match_photos_prefers_file_with_shapes(import_files):
    files = {"a.xml": make_labelme_xml(), "a.json": make_labelme_json(make_json_shape())}
    assert import_files(files | {"a.jpg": JPEG}).labels == ["car"]


def test_annotations_alone_are_matched_to_known_photos(tmp_path):
    known_names = ["x/a.jpg", "x/b.jpg", "y/b.jpg", "c.jpg", "c (2).jpg", "x/d.jpg", "x/e.jpg"]
    files = {f"{stem}.xml": CAR_XML for stem in "abc"}
    write_files(tmp_path, files | {"masks/d.png": encode_image(np.full(SHAPE, 255, np.uint8))})
    result = survey(tmp_path, known_photo_names=known_names)
    items = list(read_batch(tmp_path, result.batches[0], dict.fromkeys(known_names, JPEG).get))
    assert [(item.name, item.is_known_photo, len(item.areas)) for item in items] == [
        ("x/a.jpg", True, 1),
        ("x/d.jpg", True, 1),
    ]
    ambiguous_files = [record.file for record in result.skipped if "equally" in record.reason]
    assert ambiguous_files == ["b.xml", "c.xml"]


def test_match_photos_does_not_resolve_outside_collection(import_files, tmp_path):
    (tmp_path / "outside.jpg").write_bytes(JPEG)
    for path in ("../outside.jpg", str(tmp_path / "outside.jpg")):
        with pytest.raises(UserError, match=r"outside\.jpg is not in the collection"):
            import_files({"a.json": make_labelme_json(make_json_shape(), path=path)})


def test_match_photos_reports_ambiguous_match(import_files):
    result = import_files(
        {"a.xml": CAR_XML, "a.jpg": JPEG, "a.png": JPEG, "b.xml": CAR_XML, "b.jpg": JPEG}
    )
    assert list(result.labels_by_photo) == ["b.jpg"]
    assert "a.jpg and a.png match a equally well" in result.report


def test_match_photos_disambiguates_by_directory(import_files):
    result = import_files(
        {
            f"Annotations/{name}/a.xml": make_labelme_xml(make_xml_object(name))
            for name in ("x", "y", "z")
        }
        | {f"Images/{name}/a.jpg": JPEG for name in ("x", "y", "x/old")}
    )
    assert result.labels_by_photo == {"Images/x/a.jpg": ["x"], "Images/y/a.jpg": ["y"]}
    assert [record.file for record in result.skipped] == ["Annotations/z/a.xml"]


def test_match_photos_assigns_copied_annotation_by_file_stem(import_files):
    files = {
        f"{name}.xml": make_labelme_xml(make_xml_object(name), filename="b.jpg") for name in "abc"
    }
    result = import_files(files | {"a.jpg": JPEG, "b.jpg": JPEG})
    assert result.labels_by_photo == {"a.jpg": ["a"], "b.jpg": ["b"]}
    assert "c.xml |  | b.jpg is also annotated in b.xml, which was read." in result.report


def test_match_photos_prefers_earlier_format(import_files):
    converted = make_coco_json({"bbox": [0, 0, 9, 9]}, names=["a.jpg", "b.jpg"])
    result = import_files(
        {
            "a.json": make_labelme_json(make_json_shape("van")),
            "all.json": converted,
            "a.jpg": JPEG,
            "b.jpg": JPEG,
        }
    )
    assert result.labels_by_photo == {"a.jpg": ["van"], "b.jpg": []}
    assert "also annotated in a.json" in result.report


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_assign_splits_reads_split_lists(import_files, encoding):
    stems = ["caf\xe9 1", "b.2", "c", "d", "e"]
    files = {f"images/{stem}.jpg": JPEG for stem in [*stems, "unannotated"]}
    files |= {f"xml/{stem}.xml": CAR_XML for stem in stems}
    files["sets/train.txt"] = "caf\xe9 1\r\n\r\nb.2 \r\nunannotated.jpg\r\n".encode(encoding)
    files["sets/Val.txt"] = ".\\images\\c.JPG"
    files["sets/test.txt"] = "# held out\n/old/images/d.jpg /old/labels/d.png\n"
    result = import_files(files)
    assert [result.splits[f"images/{stem}.jpg"] for stem in [*stems, "unannotated"]] == [
        *("train", "train", "val", "test"),
        *(None, None),
    ]
    assert [record.file for record in result.skipped] == ["sets/train.txt"] * (encoding == "cp1252")


def test_assign_splits_prefers_test_for_photo_in_two_lists(import_files):
    result = import_files(
        {"a.xml": CAR_XML, "a.jpg": JPEG, "train.txt": "a\nmissing", "test.txt": "a"}
    )
    assert result.splits == {"a.jpg": "test"}
    assert [record.object for record in result.skipped] == ["missing", "a"]


def test_assign_splits_defaults_to_train_with_only_test_list(import_files):
    result = import_files(
        {"a.xml": CAR_XML, "a.jpg": JPEG, "b.xml": CAR_XML, "b.jpg": JPEG, "test.txt": "b"}
    )
    assert result.splits == {"a.jpg": "train", "b.jpg": "test"}


def test_assign_splits_uses_directory_and_coco_file_names(import_files):
    split_by_directory = {
        "Training": "train",
        "valid": "val",
        "test_images": "test",
        "train_station": None,
    }
    files = {
        f"{directory}/a.{suffix}": content
        for directory in split_by_directory
        for suffix, content in [("xml", CAR_XML), ("jpg", JPEG)]
    }
    assert import_files(files).splits == {
        f"{directory}/a.jpg": split for directory, split in split_by_directory.items()
    }

    files = {
        f"annotations/instances_{name}.json": make_coco_json() for name in ("train2017", "val2017")
    }
    result = import_files(files | {"train2017/a.jpg": JPEG, "val2017/a.jpg": JPEG})
    assert result.splits == {"train2017/a.jpg": "train", "val2017/a.jpg": "val"}


def test_assign_splits_prefers_voc_segmentation_lists(import_files):
    lists = {"ImageSets/Segmentation/train.txt": "a", "ImageSets/Main/val.txt": "a"}
    result = import_files(lists | {"a.jpg": JPEG, "a.xml": CAR_XML})
    assert (result.splits, result.skipped) == ({"a.jpg": "train"}, [])

import json
import re
from dataclasses import replace
from operator import attrgetter
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from datasets.formats.writing import EXPORT_FORMATS, Exporter, ExportImage, make_unique_names
from datasets.masks import rle
from datasets.masks.mask import Mask
from datasets.scene import BACKGROUND, Kind, Scene, SceneClass, SceneObject
from ftsite.errors import UserError
from tests.datasets.formats.files import create_photo, make_rectangle, read_collection, write_files

VECTOR_FORMATS = [name for name in EXPORT_FORMATS if name not in ("label-maps", "yolo")]
CLASSES = [
    SceneClass(1, "Car", Kind.THING),
    SceneClass(4, "sky", Kind.STUFF),
    SceneClass(9, '窗 <&>, "x"', Kind.THING),
]
NAMES = ["a.jpg", "sub/a.jpg", "sub/deep/é 1.2_mask.jpg", "labels/b.jpg"]


def generate_scene(rng):
    shape = tuple(rng.integers(12, 40, 2).tolist())
    objects = []
    for _ in range(rng.integers(7)):
        polygon_count = rng.integers(3)
        polygons = tuple(rng.uniform(-5, 45, (rng.integers(3, 9), 2)) for _ in range(polygon_count))
        counts = ""
        if not polygon_count or rng.random() < 0.2:
            counts = rle.encode(
                Mask.from_array(rng.random((7, 9)) < 0.7, *rng.integers(0, 4, 2).tolist()), shape
            )
        label = rng.choice([BACKGROUND, *(scene_class.name for scene_class in CLASSES)])
        objects.append(SceneObject(str(label), polygons, counts, ignore=rng.random() < 0.15))
    scene = Scene(shape[1], shape[0], objects, ordered=rng.random() < 0.7)
    return replace(
        scene,
        objects=[scene_object for scene_object in objects if scene.compute_mask(scene_object).area],
    )


def generate_images(seed):
    rng = np.random.default_rng(seed)
    scenes = [generate_scene(rng) for _ in NAMES]
    splits = ["train", "val", "test", None]
    return [
        ExportImage(name, scene, create_photo(scene.shape), split)
        for name, scene, split in zip(NAMES, scenes, splits, strict=True)
    ]


def export_images(directory, format, images, classes=CLASSES, background=True, **options):
    def sink(name, chunks):
        assert not (directory / name).exists()
        write_files(directory, {name: b"".join(chunks)})

    exporter = Exporter(format, classes, background, **options)
    fragments = [exporter.write_batch(batch, sink) for batch in (images[:1], images[1:])]
    exporter.finish(lambda: iter(fragments), sink)
    return directory


def index_by_export_name(result):
    return {re.sub("^(images|default)/", "", name): item for name, item in result.items.items()}


def get_labelled_masks(scene):
    return [
        (
            scene_object.ignore or scene_object.label,
            scene.compute_mask(scene_object).to_array(scene.shape).tolist(),
        )
        for scene_object in scene.objects
    ]


def render_label_map(scene):
    labels = np.full(scene.shape, BACKGROUND, object)
    for scene_object in scene.objects:
        scene.compute_mask(scene_object).paint(
            labels, None if scene_object.ignore else scene_object.label
        )
    return labels.tolist()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("format", [*VECTOR_FORMATS, "label-maps"])
def test_export_round_trips_through_import(tmp_path, format, seed):
    images = generate_images(seed)
    unannotated = ExportImage("unannotated.jpg", None, create_photo())
    result = read_collection(export_images(tmp_path, format, [*images, unannotated]))
    items = index_by_export_name(result)
    assert (result.survey.format, result.survey.background) == (format, True)
    assert [SceneClass(row.id, row.name, row.kind) for row in result.survey.classes] == CLASSES
    assert result.skipped == []
    assert items.pop(unannotated.name).scene is None
    assert len(items) == len(images)
    for image in images:
        item = items[image.name]
        assert (item.data, item.split, item.is_prediction) == (image.photo, image.split, False)
        assert item.is_reviewed
        assert render_label_map(item.scene) == render_label_map(image.scene)
        if format != "label-maps" and image.scene.objects:
            assert get_labelled_masks(item.scene) == get_labelled_masks(image.scene)
            assert item.scene.ordered == image.scene.ordered


def test_label_map_export_supports_more_than_255_classes(tmp_path):
    classes = [SceneClass(class_id, f"c{class_id}", Kind.THING) for class_id in range(1, 301)]
    labels = np.arange(1, 301).reshape(15, 20)
    image = ExportImage("a.jpg", Scene(20, 15), create_photo((15, 20)), labels=labels)
    result = read_collection(export_images(tmp_path, "label-maps", [image], classes))
    assert result.labels == [scene_class.name for scene_class in classes]


@pytest.mark.filterwarnings("ignore:__array__ implementation")
def test_coco_export_is_readable_by_pycocotools(tmp_path):
    images = generate_images(1)
    coco = COCO(export_images(tmp_path, "coco", images) / "annotations/instances_default.json")
    intersection = union = 0
    for coco_image, image in zip(coco.loadImgs(coco.getImgIds()), images, strict=True):
        assert (tmp_path / "images" / coco_image["file_name"]).read_bytes() == image.photo
        records = coco.imgToAnns[coco_image["id"]]
        for record, scene_object in zip(records, image.scene.objects, strict=True):
            assert coco.cats[record["category_id"]]["name"] == scene_object.label
            assert record["category_id"] > 0
            assert coco_mask.frPyObjects(record["segmentation"], *image.scene.shape)
            assert record["iscrowd"] == scene_object.ignore
            expected = image.scene.compute_mask(scene_object).to_array(image.scene.shape)
            actual = coco.annToMask(record) > 0
            intersection += (expected & actual).sum()
            union += (expected | actual).sum()
    assert intersection / union > 0.93


def make_prediction(name="a.jpg"):
    rows, columns = np.indices((60, 80))
    distance = np.hypot(rows - 30, columns - 30)
    masks = {"sky": rows < 25, "Car": distance < 15, CLASSES[2].name: abs(distance - 22) < 3}
    objects = [
        SceneObject(name, rle=rle.encode(Mask.from_array(pixels), (60, 80)), score=0.75)
        for name, pixels in masks.items()
    ]
    return ExportImage(name, Scene(80, 60, objects), create_photo((60, 80)), is_prediction=True)


@pytest.mark.parametrize("format", VECTOR_FORMATS)
def test_prediction_export_has_polygons_order_and_scores(tmp_path, format):
    image = make_prediction()
    scene = read_collection(export_images(tmp_path, format, [image])).scene
    assert [(scene_object.label, scene_object.score) for scene_object in scene.objects] == [
        (scene_object.label, 0.75) for scene_object in image.scene.objects
    ]
    assert [bool(scene_object.polygons) for scene_object in scene.objects] == [True, True, False]
    assert len(scene.objects[1].polygons[0]) < 30
    assert all(
        actual.compute_iou(expected) >= 0.95
        for actual, expected in zip(scene.compute_masks(), image.scene.compute_masks(), strict=True)
    )


def find_annotation_file(directory):
    files = [*directory.rglob("*.xml"), *directory.rglob("*.json"), *directory.glob("labels/*")]
    [file] = [file for file in files if file.name not in ("labels.json", "label_config.xml")]
    return file


def reserialize_file(file, keep_digest):
    """Rewrite `file` with different whitespace, number formatting or PNG settings."""
    if file.suffix == ".png":
        Image.open(file).convert("P").save(file)
        return
    if file.suffix == ".json":
        text = json.dumps(json.loads(file.read_bytes()), indent=2, sort_keys=True)
    else:
        root = ElementTree.fromstring(file.read_bytes())
        ElementTree.indent(root)
        text = ElementTree.tostring(root, encoding="unicode").replace(".0,", ".00,")
    file.write_bytes((text if keep_digest else re.sub(r"prediction\b", "x", text)).encode())


@pytest.mark.parametrize("format", [*VECTOR_FORMATS, "label-maps"])
def test_prediction_digest_survives_reserialization(tmp_path, format):
    for name in ("no_manifest", "manifest_only"):
        export_images(tmp_path / name, format, [make_prediction()])
    (tmp_path / "no_manifest/findthings.toml").unlink()
    if format != "label-maps":
        reserialize_file(find_annotation_file(tmp_path / "no_manifest"), keep_digest=True)
    reserialize_file(find_annotation_file(tmp_path / "manifest_only"), keep_digest=False)
    for order in ("auto", "file", "infer"):
        items = read_collection(tmp_path, order).items.values()
        assert [item.mark_matches for item in items] == [True, True]


@pytest.mark.parametrize("edit", ["class", "shape", "order", "deletion"])
@pytest.mark.parametrize("format", EXPORT_FORMATS)
def test_prediction_digest_is_invalidated_by_any_edit(tmp_path, format, edit):
    image = make_prediction()
    sky, car, ring = image.scene.objects
    enlarged_sky = replace(sky, rle=rle.encode(Mask(0, 0, np.ones((26, 80), bool)), (60, 80)))
    objects = {
        "class": [sky, replace(car, label="sky"), ring],
        "shape": [enlarged_sky, car, ring],
        "order": [car, sky, ring],
        "deletion": [sky, car],
    }[edit]
    export_images(tmp_path / "original", format, [image])
    edited = replace(
        image, scene=replace(image.scene, objects=objects), is_prediction=format != "label-maps"
    )
    file = find_annotation_file(export_images(tmp_path / "edited", format, [edited]))
    # The edited export retains the digests of the original.
    manifest = (tmp_path / "original/findthings.toml").read_text()
    (tmp_path / "edited/findthings.toml").write_text(manifest)
    original_digest = re.search(r"p[0-9a-f]{16}", manifest)[0].encode()
    file.write_bytes(re.sub(rb"p[0-9a-f]{16}", original_digest, file.read_bytes()))
    assert read_collection(tmp_path / "original").item.mark_matches
    assert read_collection(tmp_path / "edited").item.mark_matches is False


@pytest.mark.parametrize("format", EXPORT_FORMATS)
def test_empty_prediction_has_digest(tmp_path, format):
    image = ExportImage("a.jpg", Scene(40, 30), create_photo(), is_prediction=True)
    assert read_collection(export_images(tmp_path, format, [image])).item.is_prediction


def make_square(left, label="Car", **fields):
    return SceneObject(label, (np.array(make_rectangle(left, 5, left + 10, 15), float),), **fields)


def export_scene(directory, format, scene, **options):
    return export_images(
        directory, format, [ExportImage("a.jpg", scene, create_photo())], **options
    )


@pytest.mark.parametrize("format", VECTOR_FORMATS)
def test_export_keeps_attributes_boxes_masks_and_ignored_class(tmp_path, format):
    attributes = {
        "occluded": True,
        "note": 'a, b="c" \\ é',
        "wheels": 4,
        "length": 4.5,
        "new": False,
    }
    counts = rle.encode(Mask.from_array(np.eye(5, dtype=bool), 2, 3), (30, 40))
    objects = [
        make_square(2, attributes=attributes, is_box=True),
        make_square(4, "sky", ignore=True),
        SceneObject("Car", rle=counts),
    ]
    scene = read_collection(export_scene(tmp_path, format, Scene(40, 30, objects))).scene
    get_fields = attrgetter("label", "ignore", "is_box", "attributes", "rle")
    assert list(map(get_fields, scene.objects)) == list(map(get_fields, objects))


@pytest.mark.parametrize(
    ("format", "pattern"),
    [("cvat", r'(z_order=")0'), ("coco", r'("layer": )0'), ("labelme-xml", r"( layer=)0")],
)
def test_corrected_inferred_order_is_stated(tmp_path, format, pattern):
    export_scene(tmp_path, format, Scene(40, 30, [make_square(2), make_square(6, "sky")], False))
    assert not read_collection(tmp_path).scene.ordered
    file = find_annotation_file(tmp_path)
    file.write_text(re.sub(pattern, r"\g<1>2", file.read_text()))
    result = read_collection(tmp_path)
    assert (result.labels, result.scene.ordered) == (["sky", "Car"], True)


@pytest.mark.parametrize(("masks", "areas"), [("amodal", [100] * 3), ("visible", [40, 100])])
def test_export_writes_amodal_or_visible_masks(tmp_path, masks, areas):
    scene = Scene(40, 30, [make_square(2), make_square(6), make_square(6, "sky")])
    assert read_collection(export_scene(tmp_path, "coco", scene, masks=masks)).item.areas == areas


@pytest.mark.parametrize("format", EXPORT_FORMATS)
def test_export_keeps_unused_images_and_ignored_classes(tmp_path, format):
    image = ExportImage("a.jpg", Scene(40, 30, [make_square(2)]), create_photo(), "unused")
    result = read_collection(export_images(tmp_path, format, [image], ignored_names=["sky"]))
    assert result.item.split == "unused"
    assert [row.name for row in result.survey.classes if row.ignored] == ["sky"]


@pytest.mark.parametrize("name", ["../a.jpg", " ../a.jpg", "/a.jpg", "a" * 300 + ".jpg"])
def test_export_validates_paths_that_make_unique_names_repairs(tmp_path, name):
    image = ExportImage(name, Scene(40, 30), create_photo())
    with pytest.raises(UserError):
        export_images(tmp_path / "out", "labelme-json", [image])
    assert not list(tmp_path.iterdir())
    [valid_name] = make_unique_names([name])
    export_images(tmp_path, "labelme-json", [replace(image, name=valid_name)])
    assert (tmp_path / valid_name).read_bytes() == image.photo


def test_make_unique_names_shortens_long_names_and_paths():
    names = make_unique_names(["é" * 200 + "a.jpg", "é" * 200 + "b.jpg", "dir/" * 800 + "c.jpg"])
    assert names[:2] == ["é" * 100 + ".jpg", "é" * 100 + "-2.jpg"]
    assert names[2] == "dir/" * 148 + "c.jpg"


def test_make_unique_names_sanitizes_and_deduplicates():
    names = ["a.jpg", "A.png", "a-2.jpg", "../../x/b?.jpg", "C:\\y\\c.jpg"]
    assert make_unique_names(names) == ["a.jpg", "A-3.png", "a-2.jpg", "x/b_.jpg", "C_/y/c.jpg"]
    assert make_unique_names(["Images/x/a.jpg", "images/b.jpg"]) == ["x/a.jpg", "b.jpg"]

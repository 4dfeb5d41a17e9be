import re

import numpy as np
import pytest

from tests.datasets.formats.files import (
    SHAPE,
    create_photo,
    encode_image,
    make_labelme_xml,
    make_rectangle,
    make_xml_object,
)

REFERENCE_XML = make_labelme_xml(
    make_xml_object("caf\xe9"),
    make_xml_object("deleted", extra_xml="<deleted>1</deleted>"),
    size=SHAPE,
)


@pytest.mark.parametrize(
    "content",
    [
        REFERENCE_XML,
        "\r" + REFERENCE_XML.replace(">", ">\r").replace("</", "\r</"),
        REFERENCE_XML.encode("utf-16"),
        REFERENCE_XML.encode("utf-8-sig"),
        ('<?xml version="1.0" encoding="ISO-8859-1"?>' + REFERENCE_XML).encode("latin-1"),
        REFERENCE_XML.replace("</y></pt>", "</y><time>17</time></pt>", 2),
        re.sub("(<x>.*?</x>)(<y>.*?</y>)", r"\2\1", REFERENCE_XML),
        re.sub("<imagesize>.*</imagesize>", "", REFERENCE_XML),
        make_labelme_xml(
            make_xml_object("caf\xe9", [[2, 3], [12, 8]], "<type>bounding_box</type>")
        ),
    ],
)
def test_read_accepts_encoding_and_layout_variants(import_files, content):
    result = import_files({"Images/a.jpg": create_photo(), "Annotations/a.xml": content})
    assert (result.labels, result.class_names, result.skipped) == (["caf\xe9"], ["caf\xe9"], [])
    assert (result.item.boxes, result.item.areas) == ([(3, 2, 8, 12)], [50])


def test_read_clips_polygon_to_image(import_files):
    result = import_files(
        {
            "a.jpg": create_photo(),
            "a.xml": make_labelme_xml(make_xml_object(points=make_rectangle(-1, -1, 40, 30))),
        }
    )
    assert result.item.covered_area == 30 * 40


@pytest.mark.parametrize("variant", ["translucent", "opaque", "cropped"])
def test_read_treats_mask_image_as_object_not_photo(import_files, variant):
    pixels = np.zeros((*SHAPE, 4), np.uint8)
    pixels[3:8, 2:12] = (0, 0, 153, 153)
    variants = {"translucent": pixels, "opaque": pixels[..., :3], "cropped": pixels[3:8, 2:12, :3]}
    box = "<box><xmin>2</xmin><ymin>3</ymin></box>"
    object_template = f"<object><name>car</name><segm>{box}<mask>{{}}</mask></segm></object>"
    result = import_files(
        {
            "Images/f/a.jpg": create_photo(),
            "Annotations/f/a.xml": make_labelme_xml(
                object_template.format("m.png"),
                object_template.format("missing.png"),
                directory="f",
                size=SHAPE,
            ),
            "Masks/f/m.png": encode_image(variants[variant]),
            "Scribbles/f/a_scribble_0.png": encode_image(pixels),
        }
    )
    assert (list(result.items), result.item.boxes) == (["Images/f/a.jpg"], [(3, 2, 8, 12)])
    assert "object 2 (car) | The mask missing.png is not in" in result.report


CVAT_SOURCE = "<source><sourceAnnotation>Datumaro</sourceAnnotation></source>"


def test_read_counts_from_zero_and_rotates_boxes_in_cvat_files(import_files):
    fields = "<type>bounding_box</type><attributes>rotation=90.0, parked=True</attributes>"
    box = make_xml_object("car", make_rectangle(9, 12, 29, 16), fields)
    item = import_files({"a.jpg": create_photo(), "a.xml": make_labelme_xml(CVAT_SOURCE, box)}).item
    [scene_object] = item.scene.objects
    assert scene_object.polygons[0].min(axis=0).tolist() == [18, 5]
    assert (scene_object.is_box, scene_object.attributes) == (True, {"parked": True})


@pytest.mark.parametrize(("source", "expected"), [("", True), (CVAT_SOURCE, False)])
def test_empty_file_is_reviewed_unless_cvat_wrote_it(import_files, source, expected):
    result = import_files({"a.jpg": create_photo(), "a.xml": make_labelme_xml(source)})
    assert result.item.is_reviewed == expected

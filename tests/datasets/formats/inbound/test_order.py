import itertools

import numpy as np
import pytest

from datasets.formats.inbound import order as order_module
from datasets.formats.inbound.order import sort_topologically
from tests.datasets.formats.files import (
    SHAPE,
    create_photo,
    encode_image,
    make_json_shape,
    make_labelme_json,
    make_labelme_xml,
    make_rectangle,
    make_xml_object,
)


def infer_label_order(import_files, objects, photo_data=None):
    """Return the labels from back to front, asserting that the file order has no effect."""
    orders = set()
    for permutation in itertools.permutations(objects):
        result = import_files(
            {"a.jpg": photo_data or create_photo(), "a.xml": make_labelme_xml(*permutation)}
        )
        assert not result.scene.ordered
        orders.add(" ".join(result.labels))
    [order] = orders
    return order


def test_infer_order_matches_back_layer_classes_by_full_name(import_files):
    bus = make_xml_object("bus", make_rectangle(0, 0, 30, 20))
    assert infer_label_order(import_files, [bus, make_xml_object("Road")]) == "Road bus"
    assert infer_label_order(import_files, [bus, make_xml_object("roadsign")]) == "bus roadsign"


def test_infer_order_puts_object_with_more_inner_vertices_in_front(import_files):
    jagged_edge = [[20, 12], [22, 13], [20, 14], [22, 15], [20, 16]]
    objects = [
        make_xml_object("big", [[0, 0], [20, 0], *jagged_edge, [20, 29], [0, 29]]),
        make_xml_object("small", make_rectangle(15, 9, 30, 20)),
    ]
    assert infer_label_order(import_files, objects) == "small big"


@pytest.mark.parametrize(("boundary_column", "expected"), [(22, "right left"), (14, "left right")])
def test_infer_order_falls_back_to_overlap_colour(import_files, boundary_column, expected):
    pixels = np.full((*SHAPE, 3), (20, 20, 220), np.uint8)
    pixels[:, :boundary_column] = (220, 20, 20)
    objects = [
        make_xml_object("left", make_rectangle(0, 0, 22, 20)),
        make_xml_object("right", make_rectangle(14, 8, 39, 29)),
    ]
    assert infer_label_order(import_files, objects, encode_image(pixels)) == expected


@pytest.mark.parametrize("order", ["auto", "file"])
@pytest.mark.parametrize(
    ("part_xml", "parent_xml"), [("<ispartof>7</ispartof>", ""), ("", "<hasparts>3, 1</hasparts>")]
)
def test_read_batch_puts_part_in_front_of_parent(import_files, order, part_xml, parent_xml):
    objects = [
        make_xml_object(
            "wall", make_rectangle(0, 0, 30, 20), f"<id>1</id><parts>{part_xml}</parts>"
        ),
        make_xml_object("house", extra_xml=f"<id>7</id><parts>{parent_xml}</parts>"),
    ]
    files = {"a.jpg": create_photo(), "a.xml": make_labelme_xml(*objects)}
    assert import_files(files, order).labels == ["house", "wall"]


def test_order_option_overrides_format_default(import_files):
    xml_files = {
        "a.jpg": create_photo(),
        "a.xml": make_labelme_xml(make_xml_object(), make_xml_object("sky")),
    }
    json_files = {
        "a.jpg": create_photo(),
        "a.json": make_labelme_json(make_json_shape(), make_json_shape("sky")),
    }
    for files, order, uses_file_order in [
        (xml_files, "file", True),
        (json_files, "auto", True),
        (json_files, "infer", False),
    ]:
        result = import_files(files, order)
        assert (result.labels == ["car", "sky"]) == uses_file_order
        assert result.scene.ordered == uses_file_order


def test_infer_order_preserves_exported_layers_with_added_object(import_files):
    objects = [
        make_xml_object("bus", make_rectangle(0, 0, 30, 20), "<attributes>layer=1</attributes>"),
        make_xml_object("car", extra_xml="<attributes>layer=0</attributes>"),
        make_xml_object("sky", make_rectangle(0, 0, 39, 9)),
    ]
    assert infer_label_order(import_files, objects) == "sky car bus"


def test_sort_topologically_breaks_cycle_at_largest_object():
    cycle, largest_first = [(0, 1), (1, 2), (2, 0)], [3, 1, 0, 2]
    assert sort_topologically(largest_first, [], [*cycle, (2, 3)]) == [1, 2, 3, 0]
    assert sort_topologically(largest_first, [(0, 1)], cycle) == [3, 0, 1, 2]


@pytest.mark.parametrize(("left", "expected"), [(2, ["bus", "car"]), (32, ["car", "bus"])])
def test_equal_layers_are_inferred_only_if_they_overlap(import_files, left, expected):
    objects = [
        make_xml_object(name, points, f"<attributes>layer={layer}</attributes>")
        for name, points, layer in [
            ("sky", make_rectangle(0, 0, 39, 9), 1),
            ("car", make_rectangle(left, 3, left + 5, 8), 0),
            ("bus", make_rectangle(0, 0, 30, 20), 0),
        ]
    ]
    result = import_files({"a.jpg": create_photo(), "a.xml": make_labelme_xml(*objects)})
    assert (result.labels, result.scene.ordered) == ([*expected, "sky"], left == 32)
    assert result.item.has_stated_layers


def test_infer_order_over_budget_keeps_nested_objects_visible(import_files, monkeypatch):
    monkeypatch.setattr(order_module, "MAX_COMPARISON_COST", 5 * order_module.PAIR_COST)
    objects = [
        make_xml_object(str(inset), make_rectangle(inset, inset, 39 - inset, 29 - inset))
        for inset in (3, 6, 0, 5, 1, 4, 2)
    ]
    result = import_files({"a.jpg": create_photo(), "a.xml": make_labelme_xml(*objects)})
    assert "".join(result.labels) == "0123456"
    assert "ordered by area alone" in result.report

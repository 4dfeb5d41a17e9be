from datasets.palette import build_palette, get_class_colour, get_css_colour


def test_get_class_colour_is_unique_per_class():
    assert len({get_class_colour(class_id) for class_id in range(233)}) == 233


def test_get_css_colour_matches_palette():
    assert [get_css_colour(class_id) for class_id in range(41)] == [
        "#" + row.tobytes().hex() for row in build_palette(40)
    ]

from datasets.models import ObjectClass
from tests.datasets.collection import STREET, write_image


def infer_kinds(run_import, directory):
    run_import(directory)
    return dict(ObjectClass.objects.values_list("name", "kind"))


def test_import_infers_stuff_for_objects_truncated_by_image_border(run_import, tmp_path):
    road_fragments = [("road", left, 2, left + 1, 3) for left in range(5, 30, 5)]
    small_border_object = ("bird", 0, 2, 3, 5)
    assert infer_kinds(
        run_import, write_image(tmp_path, "a", [*STREET, *road_fragments, small_border_object])
    ) == {
        "sky": "stuff",
        "road": "stuff",
        "car": "thing",
        "bird": "thing",
    }


def test_import_infers_thing_for_close_up_touching_one_border(run_import, tmp_path):
    write_image(tmp_path, "a", [("cat", 8, 5, 30, 30)])
    write_image(tmp_path, "b", [("lawn", 0, 20, 40, 30)])
    assert infer_kinds(run_import, tmp_path) == {"cat": "thing", "lawn": "stuff"}

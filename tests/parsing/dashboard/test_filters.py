from urllib.parse import urlencode

from django.http import QueryDict

from datasets.scene import Kind
from parsing.dashboard.filters import EvaluatedImageFilterSet, ImageFilterSet, MistakeFilterSet
from parsing.engine.metrics import SIZE_BIN_EDGES


def make_query(params):
    return QueryDict(urlencode(params))


def test_image_filter_ignores_invalid_value_and_applies_valid_one(trained_model):
    dataset = trained_model.dataset
    filter_set = ImageFilterSet(make_query({"class": "none", "split": "test"}), dataset)
    assert list(filter_set.qs) == list(dataset.images.filter(split="test"))
    assert filter_set.form.active_params == {"split": "test"}
    assert list(filter_set.errors) == ["class"]


def test_evaluated_image_filter_sorts_and_selects_directory(model_evaluation):
    def filter_rows(**params):
        return list(EvaluatedImageFilterSet(make_query(params), model_evaluation).qs)

    rates = sorted(row.miou for row in model_evaluation.images.all())
    assert [row.miou for row in filter_rows(sort="invalid")] == rates
    assert [row.miou for row in filter_rows(sort="best")] == rates[::-1]
    assert len(model_evaluation.folders) > 1
    for directory, measures in model_evaluation.folders.items():
        actual = [row.folder for row in filter_rows(folder=directory)]
        assert actual == [directory] * measures["images"]


def test_mistake_filter_selects_by_class_kind_size_and_score(model_evaluation):
    ids_by_kind = {
        scene_class.kind: scene_class.id for scene_class in model_evaluation.scene_classes
    }
    bin_edge = SIZE_BIN_EDGES[1]
    model_evaluation.mistakes.all().delete()
    fields = {"evaluated": model_evaluation.images.first(), "kind": "false", "bbox": [0, 0, 5, 5]}
    small_thing = model_evaluation.mistakes.create(
        class_id=ids_by_kind[Kind.THING], area=bin_edge - 1, score=0.57, **fields
    )
    large_stuff = model_evaluation.mistakes.create(
        class_id=ids_by_kind[Kind.STUFF], area=bin_edge, score=0.2, **fields
    )

    def filter_mistakes(params):
        return list(MistakeFilterSet(make_query(params), model_evaluation, "false").qs)

    assert filter_mistakes({"class": small_thing.class_id}) == [small_thing]
    assert filter_mistakes({"kind": "stuff"}) == [large_stuff]
    assert filter_mistakes({"size": SIZE_BIN_EDGES[0]}) == [small_thing]
    assert filter_mistakes({"size": bin_edge}) == [large_stuff]
    assert filter_mistakes({"score": 0.57}) == [small_thing]
    assert filter_mistakes({"score": 2, "size": 1.5}) == [large_stuff, small_thing]

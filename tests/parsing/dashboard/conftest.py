import pytest
from django.urls import reverse


@pytest.fixture
def page_paths(model_evaluation):
    """The path of every page that shows the data of `model_evaluation`, by URL name."""
    dataset, image = model_evaluation.model.dataset, model_evaluation.images.first().image
    args_by_name = dict.fromkeys(["home", "jobs", "try", "compare"], ())
    for name in "images", "classes", "overlaps", "models", "label-next", "tables", "train":
        args_by_name[name] = [dataset.pk]
    for name in "evaluation", "confusion", "evaluated", "missed", "false", "order":
        args_by_name[name] = [model_evaluation.pk]
    args_by_name |= {
        "job": [model_evaluation.job_id],
        "class": [dataset.pk, dataset.classes.get(name="car").number],
        "image": [image.pk],
        "evaluate": [model_evaluation.model_id],
        "parse-many": [model_evaluation.model_id],
        "evaluated-image": [model_evaluation.pk, image.pk],
    }
    return {name: reverse(f"dashboard:{name}", args=args) for name, args in args_by_name.items()}

"""Model files of format 1 load and parse."""

import pytest

from datasets.photo import decode
from ftsite.errors import UserError
from parsing.engine.model import Model
from parsing.engine.pipeline import Parser
from tests.compatibility import artifacts


@pytest.mark.parametrize("model_name", artifacts.MODEL_IDS)
def test_parse_matches_stored_parse(model_name):
    parser = Parser(Model.from_bytes(artifacts.read_model_bytes(model_name)))
    for stem in artifacts.UNANNOTATED_STEMS:
        parse = parser.parse(decode(artifacts.read_photo_bytes(stem)))
        artifacts.assert_matches_stored_parse(model_name, stem, parse.labels, parse.as_json())


@pytest.mark.parametrize(
    ("model_name", "prefix"), [("default", "refiner."), ("paper", "detectors.")]
)
def test_parser_rejects_unknown_weight_prefix(model_name, prefix):
    model = Model.from_bytes(artifacts.read_model_bytes(model_name))
    for key in [key for key in model.weights if key.startswith(prefix)]:
        model.weights[f"renamed_{key}"] = model.weights.pop(key)
    with pytest.raises(UserError, match="renamed_"):
        Parser(model)

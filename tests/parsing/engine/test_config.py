import re
from pathlib import Path

import pytest

from ftsite.errors import UserError
from parsing.engine.config import PRESETS

DEFAULT_CONFIG = PRESETS["default"]


def test_changed_coerces_strings_and_returns_copy():
    config = DEFAULT_CONFIG.changed(
        {"crf.iterations": "7", "instances.learned_order": "false", "seed": "3"}
    )
    assert (config.crf.iterations, config.instances.learned_order, config.seed) == (7, False, 3)
    assert DEFAULT_CONFIG.seed == 0


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("crf.knd", "none", "Did you mean 'crf.kind'"),
        ("crf.kind", "sparse", "'dense', 'graph_cut' or 'none', not 'sparse'"),
        ("instances.object_weight", "0.5", "less than 0.5"),
        ("learned.effort", "nan", "finite"),
    ],
)
def test_changed_reports_unknown_key_or_invalid_value(key, value, message):
    with pytest.raises(UserError, match=message):
        DEFAULT_CONFIG.changed({key: value})


def test_override_for_inference_rejects_training_settings():
    assert DEFAULT_CONFIG.override_for_inference({"crf.kind": "none"}).crf.kind == "none"
    with pytest.raises(UserError, match="Train a new model"):
        DEFAULT_CONFIG.override_for_inference({"learned.effort": "2"})


def test_manual_lists_every_setting_with_preset_values():
    manual = (Path(__file__).parents[3] / "docs/configuration.md").read_text()
    rows = dict(re.findall(r"^\| `([\w.]+)`((?: \| `[^`]+`)+) \|", manual, re.MULTILINE))
    assert rows.keys() == DEFAULT_CONFIG.flatten().keys()
    for preset, column in ("default", 0), ("paper", -1):
        documented_values = {
            key: re.findall("`(.+?)`", cells)[column] for key, cells in rows.items()
        }
        if preset == "paper":
            documented_values = {
                key: value for key, value in documented_values.items() if "learned." not in key
            }
        config = PRESETS[preset]
        assert config.changed(documented_values).flatten() == pytest.approx(config.flatten())

"""A backup of format 1 restores, migrates and remains usable through the commands."""

import json

import numpy as np
from PIL import Image

from datasets.generated.collection import write_collection
from parsing.engine.model import Model
from tests.compatibility import artifacts


def load_newest_model(data_directory):
    model_paths = [path for path in (data_directory / "files/models").rglob("*") if path.is_file()]
    return Model.from_bytes(max(model_paths, key=lambda path: path.stat().st_mtime).read_bytes())


def test_restored_backup_parses_evaluates_and_updates(cli, tmp_path):
    assert cli.run_json("restore", artifacts.BACKUP_PATH)["files"] == 26
    # A running server keeps PostgreSQL and the workers alive between the commands.
    cli.start("web", "--port", 0)

    # The photo is passed as a file with a trailing byte, so that no restored parse is reused.
    stem = artifacts.UNANNOTATED_STEMS[0]
    photo_path = tmp_path / f"{stem}.jpg"
    photo_path.write_bytes(artifacts.read_photo_bytes(stem) + b"\0")
    output_directory = tmp_path / "output"
    cli.run_json("parse", "scenes", photo_path, "--model", 3, "--out", output_directory)
    artifacts.assert_matches_stored_parse(
        "updated",
        stem,
        np.array(Image.open(output_directory / f"{stem}.png")),
        json.loads((output_directory / f"{stem}.json").read_text()),
    )

    metrics = cli.run_json("evaluate", "scenes", "--model", 1)
    assert metrics["images"] == 4
    assert abs(metrics["per_pixel"] - 85.47) < 1

    new_scenes = write_collection(tmp_path / "new", train=1, test=0, seed=70)
    cli.run_json("import_dataset", new_scenes, "--name", "scenes", "--order", "file")
    assert cli.run_json("update", "scenes", "--model", 3)["images"] == 17

    # Only an incremental update records ages: the 16 restored images were recognised as seen.
    previous_weights = Model.from_bytes(artifacts.read_model_bytes("updated")).weights
    weights = load_newest_model(cli.data_directory).weights
    assert (weights["ages.images"] > 0).sum() == 16
    mask_head_key = next(key for key in previous_weights if key.startswith("refiner."))
    np.testing.assert_array_equal(weights[mask_head_key], previous_weights[mask_head_key])

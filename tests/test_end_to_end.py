"""End-to-end test of the `up` command, the admin in a browser, and the API over HTTP."""

import io
import json
import signal
from contextlib import contextmanager

import numpy as np
import requests
from PIL import Image

from datasets.generated.classes import CLASSES
from datasets.generated.collection import write_collection
from datasets.generated.street import generate
from datasets.masks import rle
from parsing.engine.truth import draw_truth
from tests.model_fixtures import FAST_TRAINING_OVERRIDES, IMAGE_SHAPE, TEST_COUNT, TRAIN_COUNT
from tests.processes import find_free_port

UNSEEN_SEED = 100
SET_OPTIONS = [f"--set={key}={value}" for key, value in FAST_TRAINING_OVERRIDES.items()]


@contextmanager
def run_service(cli, log_path, *arguments):
    """Start `up`, yield the JSON that it prints when ready, and check that SIGINT stops it."""
    with log_path.open("w") as log_file:
        process = cli.start("up", *arguments, "--port", find_free_port(), "--json", stderr=log_file)
    ready_line = process.stdout.readline()
    assert ready_line, log_path.read_text()
    yield json.loads(ready_line)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
    assert cli.find_processes() == []
    assert "Traceback" not in log_path.read_text()


def test_up_trains_on_admin_import_and_serves_parses(cli, page, tmp_path):
    pixels, scene = generate(UNSEEN_SEED, IMAGE_SHAPE)
    photo_directory, log_path = tmp_path / "my streets", tmp_path / "up.log"
    photo_directory.mkdir()
    Image.fromarray(pixels).save(photo_directory / "new.png")
    annotated_zip = write_collection(
        tmp_path / "annotated.zip", TRAIN_COUNT, TEST_COUNT, shape=IMAGE_SHAPE
    )

    with run_service(cli, log_path, photo_directory, *SET_OPTIONS) as service:
        assert "no annotated training images" in log_path.read_text()
        page.goto(service["sign_in"])
        page.goto(f"{service['url']}/admin/datasets/dataset/add/")
        page.get_by_label("Zip").set_input_files(annotated_zip)
        page.get_by_label("Or add to").select_option(label="my streets")
        page.get_by_label("Which object is in front").select_option("file")
        page.get_by_role("button", name="Import").click()
        image_count = TRAIN_COUNT + TEST_COUNT + 1
        page.get_by_text(f"Dataset my streets holds {image_count} images").wait_for()

    with (
        run_service(cli, log_path, photo_directory, *SET_OPTIONS) as service,
        requests.Session() as client,
    ):
        api_url = f"{service['url']}/api/v1"
        assert client.get(f"{service['url']}/healthz").ok
        assert client.get(f"{api_url}/jobs/").status_code == 401
        client.headers["Authorization"] = f"Bearer {cli('token').stdout.strip()}"
        assert client.get(f"{api_url}/jobs/?kind=import").json()["count"] == 2
        evaluation = client.get(f"{api_url}/evaluations/{service['evaluation']}/").json()
        assert evaluation["measures"]["per_pixel"] > 60

        files = {"image": ("new.png", (photo_directory / "new.png").read_bytes())}
        response = client.post(f"{api_url}/parses/", {"dataset": "my streets"}, files=files)
        assert response.status_code == 202
        parse = client.get(response.headers["Location"], params={"wait": 60}).json()
        assert parse["status"] == "succeeded"
        label_map = np.array(Image.open(io.BytesIO(client.get(parse["labels"]).content)))
        assert_parse_matches_scene(parse["result"], label_map, scene)

    with run_service(cli, log_path, photo_directory) as restarted_service:
        assert restarted_service["model"] == service["model"]
        assert restarted_service["evaluation"] == service["evaluation"]


def assert_parse_matches_scene(result, label_map, scene):
    ground_truth = draw_truth(scene, CLASSES)
    id_by_name = {row["name"]: row["id"] for row in result["classes"]}
    class_ids = np.array([id_by_name[scene_class.name] for scene_class in CLASSES])
    assert (label_map == class_ids[ground_truth.labels]).mean() > 0.6

    def is_true_positive(instance):
        mask = rle.decode(instance["segmentation"]["counts"], IMAGE_SHAPE)
        return any(
            mask.compute_iou(true_object.mask) > 0.5
            for true_object in ground_truth.objects
            if CLASSES[true_object.label].name == instance["label"]
        )

    assert sum(map(is_true_positive, result["instances"])) >= 2

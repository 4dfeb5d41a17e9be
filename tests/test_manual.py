"""Run every Python example in docs/, and the shell examples of api.md."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from datasets.generated.collection import write_collection
from datasets.services import update_dataset
from ftsite.accounts.services import create_token
from parsing.models import TrainedModel
from tests.model_fixtures import IMAGE_SHAPE

DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"
INTERPRETERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
PAGES_WITH_DEDICATED_TEST = {"api.md", "engine.md"}
# Code that runs before the examples of a page.
SETUP_BY_PAGE = {
    # The example writes thousands of scenes, so the counts are capped.
    "dashboard.md": """
from datasets.generated import collection

write_uncapped = collection.write_collection
collection.write_collection = lambda path, train, test, **options: write_uncapped(
    path, min(train, 2), min(test, 2), **options
)
""",
    # The example takes `classes` and (parse, scene) `results` as given.
    "measures.md": """
import numpy as np

from datasets.generated.classes import CLASSES as classes
from datasets.generated.street import generate
from parsing.engine.structures.result import ParseResult

scene = generate(0, (64, 96))[1]
results = [(ParseResult(classes, np.ones(scene.shape, np.uint16), []), scene)]
""",
    # The example verifies a signed request.
    "operating.md": """
from datetime import UTC, datetime

from standardwebhooks import Webhook

secret, request_body, now = "whsec_c2VjcmV0", "{}", datetime.now(UTC)
request_headers = {
    "webhook-id": "1",
    "webhook-timestamp": str(int(now.timestamp())),
    "webhook-signature": Webhook(secret).sign("1", now, request_body),
}
""",
}


def read_examples(page_name, language_pattern="python"):
    """Return the (language, code) of each matching fenced block of a page."""
    text = (DOCS_DIRECTORY / page_name).read_text()
    return re.findall(rf"```({language_pattern})\n(.*?)```", text, re.DOTALL)


def run_example(language, code, working_directory, environment):
    """Run `code` in a subprocess, assert that it succeeds, and return its standard output."""
    completed = subprocess.run(
        [*INTERPRETERS[language], code],
        cwd=working_directory,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert completed.returncode == 0, f"{code}\n{completed.stdout}\n{completed.stderr}"
    return completed.stdout


def run_page_without_django(page_name, working_directory):
    """Run a page's Python examples as one script, with a small `streets.zip` as input."""
    write_collection(working_directory / "streets.zip", train=3, test=2, shape=IMAGE_SHAPE)
    blocks = [
        "import sys; sys.modules['django'] = None",
        SETUP_BY_PAGE.get(page_name, ""),
        *(code for _, code in read_examples(page_name)),
    ]
    environment = {"PYTHONPATH": str(DOCS_DIRECTORY.parent)}
    return run_example("python", "\n".join(blocks), working_directory, environment)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
def test_api_examples_succeed_against_live_server(
    trained_model, worker, editor, live_server, generated_directory, tmp_path
):
    update_dataset(trained_model.dataset, name="streets")
    shutil.copy(next(generated_directory.rglob("scene_00016.jpg")), tmp_path / "street.jpg")
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.write(tmp_path / "street.jpg", "street.jpg")
    write_collection(tmp_path / "more.zip", train=1, test=0, shape=IMAGE_SHAPE, seed=50)
    write_collection(tmp_path / "corrected.zip", train=1, test=0, shape=IMAGE_SHAPE, seed=60)
    shutil.unpack_archive(tmp_path / "photos.zip", tmp_path / "new")
    environment = {"URL": live_server.url, "TOKEN": create_token(editor, "manual"), "no_proxy": "*"}
    environment["PYTHONPATH"] = str(DOCS_DIRECTORY.parent)

    stdout = "".join(
        run_example(language, code, tmp_path, environment)
        for language, code in read_examples("api.md", "sh|python")
    )

    def read_response(name):
        return json.loads((tmp_path / f"{name}.json").read_text())

    assert stdout.count("pixels, covers") == len(read_response("parse")["result"]["instances"]) > 0
    assert "annotations.xml" in zipfile.ZipFile(tmp_path / "prelabels.zip").namelist()
    assert read_response("import")["result"]["added"] == 1
    assert read_response("evaluation")["result"]["per_pixel"] > 60
    assert read_response("training")["kind"] == "train"
    assert re.search(r"^miou [\d.]+ -> [\d.]+$", stdout, re.MULTILINE)
    assert TrainedModel.objects.get(imported=True).dataset.name == "streets copy"


def test_client_imports_neither_torch_nor_django():
    code = "import sys, parsing.client; print(*sys.modules)"
    modules = run_example("python", code, DOCS_DIRECTORY.parent, {}).split()
    assert "requests" in modules and not {"torch", "django", "numpy"} & set(modules)


def test_engine_examples_train_parse_and_evaluate_without_django(generated_directory, tmp_path):
    shutil.copy(next(generated_directory.rglob("scene_00016.jpg")), tmp_path / "street.jpg")
    shape, *_, per_pixel = run_page_without_django("engine.md", tmp_path).splitlines()
    assert shape == str(IMAGE_SHAPE) and float(per_pixel) > 50


@pytest.mark.parametrize(
    "page_name",
    sorted(
        path.name
        for path in DOCS_DIRECTORY.glob("*.md")
        if path.name not in PAGES_WITH_DEDICATED_TEST and read_examples(path.name)
    ),
)
def test_python_examples_succeed_without_django(page_name, tmp_path):
    run_page_without_django(page_name, tmp_path)

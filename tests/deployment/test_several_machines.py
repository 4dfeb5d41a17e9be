import shutil

from datasets.generated.collection import write_collection
from tests.deployment.machines import create_api_session, deploy_service
from tests.processes import wait_until

# Large enough that training splits into several batches.
IMAGE_COUNT = 140
SETTINGS = ["learned.patches=48", "learned.views=1", "learned.effort=0.02"]


def parse_through_api(cli, api_url, photo_path):
    """Return the parse result of `photo_path`, and the service's only training job."""
    session = create_api_session(cli)
    form = {"dataset": (None, "scenes"), "image": (photo_path.name, photo_path.read_bytes())}
    parse_url = session.post(f"{api_url}/parses/", files=form).headers["Location"]
    result = wait_until(lambda: session.get(parse_url, params={"wait": 30}).json()["result"], 300)
    (training_job,) = session.get(f"{api_url}/jobs/", params={"kind": "train"}).json()["results"]
    return result, training_job


def test_results_are_identical_across_worker_counts_and_after_restore(external_servers, tmp_path):
    collection = write_collection(tmp_path / "scenes", train=IMAGE_COUNT, test=8)
    photo_paths = [shutil.copy(path, tmp_path) for path in sorted(collection.rglob("*.jpg"))[-3:]]
    photo_path, outcomes = tmp_path / photo_paths[0], []
    for worker_count in (1, 2):
        directory = tmp_path / f"{worker_count} workers"
        environment = external_servers.create_environment()
        with deploy_service(environment, directory, worker_count) as (cli, api_url, log_paths):
            assert cli.run_json("health") == {"database": "ok", "broker": "ok", "files": "ok"}
            import_report = cli.run_json("import_dataset", collection, "--order", "file")
            cli.run_json("train", "scenes", *(f"--set={setting}" for setting in SETTINGS))
            evaluation = cli.run_json("evaluate", "scenes")
            cli.run_json("parse", "scenes", *photo_paths, "--out", directory / "out")
            parse_result, training_job = parse_through_api(cli, api_url, photo_path)
            cli.run_json("backup", directory / "backup.zip")
        assert all(f"job={training_job['id']} " in path.read_text() for path in log_paths)
        assert not list(directory.glob("*/files/*"))
        measures = {name: value for name, value in evaluation.items() if isinstance(value, float)}
        outputs = {path.name: path.read_bytes() for path in (directory / "out").glob("scene_*")}
        assert len(outputs) == 9
        assert measures["per_pixel"] > 50
        outcomes.append((import_report["objects"], measures, outputs, parse_result))
    assert outcomes[0] == outcomes[1]

    environment = external_servers.create_environment()
    with deploy_service(environment, tmp_path / "restored", 1) as (cli, api_url, _):
        cli.run_json("restore", directory / "backup.zip")
        assert parse_through_api(cli, api_url, photo_path)[0] == parse_result

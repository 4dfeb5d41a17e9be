"""Benchmark of encoding on one and on two single-core workers. Run it by path, with `-s`."""

from datasets.generated.collection import write_collection
from tests.deployment.machines import create_api_session, deploy_service
from tests.processes import wait_until

IMAGE_COUNT, PATCH_COUNT = 258, 576


def measure_encoding_seconds(session, api_url, patch_count):
    changes = {"learned.patches": patch_count, "learned.views": 1}
    response = session.post(f"{api_url}/models/", json={"dataset": "scenes", "changes": changes})
    job_url = response.headers["Location"]

    def get_encoding_seconds():
        job = session.get(job_url, params={"wait": 1}).json()
        assert not job["error"]
        return {timing["stage"]: timing["seconds"] for timing in job["timings"]}.get("Encoding")

    elapsed_seconds = wait_until(get_encoding_seconds, 900)
    session.post(f"{job_url}cancel/")
    return elapsed_seconds


def test_two_workers_encode_faster_than_one(external_servers, tmp_path):
    collection = write_collection(tmp_path / "scenes", train=IMAGE_COUNT, test=1)
    seconds = {}
    for worker_count in (1, 2):
        environment, directory = external_servers.create_environment(), tmp_path / str(worker_count)
        with deploy_service(environment, directory, worker_count) as (cli, api_url, _):
            cli.run_json("import_dataset", collection)
            session = create_api_session(cli)
            # A warm-up at another patch count loads the encoder in every worker.
            measure_encoding_seconds(session, api_url, 16)
            seconds[worker_count] = measure_encoding_seconds(session, api_url, PATCH_COUNT)
    speedup = seconds[1] / seconds[2]
    print(f"\nOne worker {seconds[1]:.1f} s, two {seconds[2]:.1f} s: {speedup:.2f}×")
    assert speedup > 1

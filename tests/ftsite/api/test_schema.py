"""schemathesis against a running server: no 5xx, and no response that the schema does not describe.

FT_TEST_EXAMPLES sets how many valid and how many invalid requests each operation gets.
"""

import os

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode, checks

from ftsite.accounts.services import create_token
from ftsite.embedded import web
from parsing import inputs
from parsing.services import batches

EXAMPLE_COUNT = int(os.environ.get("FT_TEST_EXAMPLES", 3))
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


def fuzz_operation(operation, client, existing_values):
    @settings(
        max_examples=2 * EXAMPLE_COUNT,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.data())
    def send_request(data):
        mode = data.draw(st.sampled_from(GenerationMode))
        case = data.draw(operation.as_strategy(mode))
        # Generated names and ids would nearly all return 404.
        if not data.draw(st.booleans()):
            for parameters in (case.path_parameters, case.body):
                if isinstance(parameters, dict):
                    parameters.update(
                        {
                            key: existing_values[key]
                            for key in existing_values.keys() & parameters.keys()
                        }
                    )
        # No worker runs, so a valid `wait` would block for its full duration.
        if case.query and "wait" in case.query:
            case.query["wait"] = 0.01
        case.call_and_validate(session=client, checks=[getattr(checks, name) for name in CHECKS])

    send_request()


@pytest.mark.django_db(transaction=True)
def test_every_operation_conforms_to_schema(model_evaluation, editor):
    model = model_evaluation.model
    batches.start_batch(model, inputs.collect_from_dataset(model.dataset, "unannotated"))
    client = requests.Session()
    client.headers["Authorization"] = f"Bearer {create_token(editor, 'test')}"
    with web.run_server("127.0.0.1", 0) as url:
        schema = schemathesis.openapi.from_url(f"{url}/api/v1/schema/", headers=client.headers)
        schema.validate()
        operations = [result.ok() for result in schema.get_all_operations()]
        labels = {operation.label for operation in operations}
        assert {"POST /api/v1/parses/", "GET /api/v1/jobs/"} <= labels
        for operation in sorted(operations, key=lambda operation: operation.method == "delete"):
            rows = client.get(url + operation.path.partition("{")[0]).json().get("results")
            existing_values = {"dataset": model.dataset.name, "model": model.pk}
            fuzz_operation(
                operation, client, existing_values | {"id": rows[0]["id"] if rows else 0}
            )

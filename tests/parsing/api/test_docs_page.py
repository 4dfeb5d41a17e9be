import pytest

from ftsite.accounts.services import make_admin_sign_in_path
from tests.model_fixtures import generate_png


@pytest.mark.parametrize("resource", ["parses", "batches"])
def test_prefilled_request_is_accepted(trained_model, live_server, page, resource):
    page.goto(live_server.url + make_admin_sign_in_path())
    page.goto(f"{live_server.url}/api/v1/docs/#/{resource}/{resource}_create")
    operation = page.locator(f"#operations-{resource}-{resource}_create")
    if resource == "parses":
        photo = {"name": "street.png", "mimeType": "image/png", "buffer": generate_png(100)}
        operation.locator("input[type=file]").set_input_files(photo)
    with page.expect_response(lambda response: response.request.method == "POST") as response_info:
        operation.get_by_role("button", name="Execute").click()
    assert response_info.value.status == 202, response_info.value.text()

from collections import defaultdict

import pytest

from ftsite.api.unknown_fields import RequestSchema


def test_every_operation_rejects_unknown_parameters_and_fields(make_api_client, admin):
    api = make_api_client(admin)
    paths = api.get("/api/v1/schema/").json()["paths"]
    assert len(paths) > 25
    for template, operations in paths.items():
        path = template.format_map(defaultdict(lambda: 1))
        for method, operation in operations.items():
            responses = [getattr(api, method)(f"{path}?typo=1")]
            if method != "get":
                content = operation.get("requestBody", {}).get("content", {})
                body_format = "json" if "application/json" in content else "multipart"
                responses.append(getattr(api, method)(path, {"typo": 1}, body_format))
            for response in responses:
                assert list(response.json()["error"]["fields"]) == ["typo"], (method, path)


@pytest.mark.parametrize("query", ["?status=failed&page=1&page_size=2", "?kind=train"])
def test_documented_parameters_are_accepted(make_api_client, viewer, query):
    assert make_api_client(viewer).get(f"/api/v1/jobs/{query}").status_code == 200


def test_nested_fields_are_checked_and_free_form_objects_are_not():
    body = {"properties": {"objects": {"items": {"$ref": "#/Object"}}, "changes": {}}}
    schema = RequestSchema({}, body, {"Object": {"properties": {"name": {}}}})
    data = {"objects": [{"name": 1}, {"nmae": 1}], "changes": {"any": 1}}

    assert dict(schema.find_errors(data, body)) == {
        "objects.1.nmae": "Unknown field; expected one of name."
    }

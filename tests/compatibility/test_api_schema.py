"""The API keeps every operation, parameter and field of format 1. It may add more."""

import json

from drf_spectacular.generators import SchemaGenerator

from tests.compatibility.artifacts import FIXTURE_DIRECTORY


def list_schema_names(schema):
    names = set()
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            parameters = operation.get("parameters", [])
            names.add((path, method, operation["operationId"]))
            names |= {(path, method, parameter["name"]) for parameter in parameters}
            names |= {(path, method, status) for status in operation["responses"]}
    for component_name, component in schema["components"]["schemas"].items():
        names |= {(component_name, field) for field in component.get("properties", {})}
    return names


def test_schema_keeps_released_paths_and_fields():
    released_schema = json.loads((FIXTURE_DIRECTORY / "openapi.json").read_text())
    schema = SchemaGenerator().get_schema(public=True)
    assert list_schema_names(released_schema) - list_schema_names(schema) == set()

"""Reject query parameters and body fields that an operation's OpenAPI schema does not list."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rest_framework import exceptions, permissions
from rest_framework.request import Request

type Schema = dict[str, Any]

CSRF_FIELD = "csrfmiddlewaretoken"
EMPTY_OBJECT: Schema = {"properties": {}}


@dataclass(frozen=True)
class RequestSchema:
    """The JSON schemas of an operation's query and body, and the components that they reference."""

    query: Schema
    body: Schema
    components: dict[str, Schema]

    def find_errors(self, data: Any, schema: Schema, prefix: str = "") -> Iterator[tuple[str, str]]:
        """Yield (dotted field name, message) for each key in `data` that `schema` does not list."""
        if len(schema.get("allOf", [])) == 1:
            schema = schema["allOf"][0]
        if reference := schema.get("$ref"):
            schema = self.components[reference.rpartition("/")[2]]
        if isinstance(data, list) and "items" in schema:
            for index, item in enumerate(data):
                yield from self.find_errors(item, schema["items"], f"{prefix}{index}.")
        elif isinstance(data, Mapping) and "properties" in schema:
            properties = schema["properties"]
            for name in data:
                if name in properties:
                    yield from self.find_errors(data[name], properties[name], f"{prefix}{name}.")
                elif name != CSRF_FIELD and not schema.get("additionalProperties"):
                    expected = f"one of {', '.join(properties)}" if properties else "none"
                    yield prefix + name, f"Unknown field; expected {expected}."


class HasNoUnknownFields(permissions.BasePermission):
    """A permission class, because those run before every handler and after authentication.

    An operation that is excluded from the schema accepts any field.
    """

    def has_permission(self, request: Request, view: Any) -> bool:
        method = request._request.method or ""
        if method in ("HEAD", "OPTIONS") or not hasattr(view, method.lower()):
            return True
        if request.resolver_match and (
            schema := _build_request_schema(request.resolver_match.func, method)
        ):
            errors = dict(schema.find_errors(request.query_params, schema.query))
            if method != "GET":
                errors.update(schema.find_errors(request.data, schema.body))
            if errors:
                raise exceptions.ValidationError(errors)
        return True


@functools.cache
def _build_request_schema(view_function: Any, method: str) -> RequestSchema | None:
    from drf_spectacular.generators import SchemaGenerator
    from drf_spectacular.plumbing import build_mock_request

    view_class = getattr(view_function, "cls", None)
    if view_class is None or view_function.initkwargs.get("schema", view_class.schema) is None:
        return None
    generator = SchemaGenerator()
    view = generator.create_view(view_function, method)
    view.request = build_mock_request(method, "/", view, None)
    operation = view.schema.get_operation("/", "", "", method, generator.registry)
    if not operation:
        return None
    parameters = operation.get("parameters", [])
    query_fields: Schema = {item["name"]: {} for item in parameters if item["in"] == "query"}
    media_types = operation.get("requestBody", {}).get("content", {}).values()
    return RequestSchema(
        query={"properties": query_fields},
        body=next((media_type["schema"] for media_type in media_types), EMPTY_OBJECT),
        components=generator.registry.build({}).get("schemas", {}),
    )

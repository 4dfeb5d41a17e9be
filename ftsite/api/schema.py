"""The error responses and the security scheme that every OpenAPI operation shares."""

from typing import Any

from drf_spectacular import openapi
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.utils import OpenApiResponse, extend_schema_serializer
from rest_framework import serializers

from ftsite.accounts.roles import SAFE_METHODS

COMMON_ERRORS = {
    400: "The request is not valid.",
    401: "The token is missing or invalid.",
    404: "The resource does not exist.",
    409: "The request conflicts with the resource's current state.",
    503: "The database is unreachable. See `Retry-After`.",
}
WRITE_ERRORS = {
    403: "The editor role is required.",
    413: "The request is too large.",
    415: "The endpoint does not support the body's media type.",
    429: "The queue is full or the rate limit is exceeded. See `Retry-After`.",
}


@extend_schema_serializer(component_name="Cause")
class ErrorDetailSerializer(serializers.Serializer):
    code = serializers.CharField(help_text="Machine-readable, such as `invalid` or `queue_full`.")
    message = serializers.CharField(help_text="Human-readable.")

    def get_fields(self) -> dict[str, Any]:
        # A class attribute named `fields` would shadow `Serializer.fields`.
        messages = serializers.ListField(child=serializers.CharField())
        return super().get_fields() | {"fields": serializers.DictField(child=messages)}


class ErrorSerializer(serializers.Serializer):
    error = ErrorDetailSerializer()


class ErrorAwareSchema(openapi.AutoSchema):
    def _get_response_bodies(self, direction: Any = "response") -> Any:
        errors = COMMON_ERRORS if self.method in SAFE_METHODS else COMMON_ERRORS | WRITE_ERRORS
        if role := getattr(self.view, "required_role", None):
            errors = errors | {403: f"The {role} role is required."}
        error_responses = {
            str(status): self._get_response_for_code(
                OpenApiResponse(ErrorSerializer, description), str(status), ["application/json"]
            )
            for status, description in errors.items()
        }
        return dict(sorted((error_responses | super()._get_response_bodies(direction)).items()))


class BearerScheme(OpenApiAuthenticationExtension):
    target_class = "ftsite.api.access.BearerAuthentication"
    name = "token"

    def get_security_definition(self, auto_schema: openapi.AutoSchema) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}

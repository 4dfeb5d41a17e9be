from typing import Any

from rest_framework.request import Request
from rest_framework.serializers import Serializer


def validate_request(
    serializer_class: type[Serializer], request: Request, partial: bool = False
) -> dict[str, Any]:
    """Return the validated request body, or raise `ValidationError`, which becomes HTTP 400."""
    serializer = serializer_class(data=request.data, partial=partial)
    serializer.is_valid(raise_exception=True)
    return serializer.validated_data

"""API authentication, role permissions and rate limiting."""

from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.contrib.auth.models import User
from rest_framework import authentication, exceptions, permissions, throttling
from rest_framework.request import Request

from ftsite.accounts.dataset_access import activate_scope
from ftsite.accounts.roles import SAFE_METHODS, Role
from ftsite.accounts.services import authenticate_bearer

if TYPE_CHECKING:
    from rest_framework.views import APIView


class BearerAuthentication(authentication.BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, None] | None:
        header = request.headers.get("Authorization")
        if not header:
            return None
        if user := authenticate_bearer(header):
            return user, None
        raise exceptions.AuthenticationFailed(
            "The token is invalid or revoked. Send 'Authorization: Bearer TOKEN'."
        )

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class HasRole(permissions.BasePermission):
    """Also activates the user's scope, without which a view finds no dataset."""

    def has_permission(self, request: Request, view: APIView) -> bool:
        if not request.user.is_authenticated:
            raise exceptions.NotAuthenticated(
                "Send 'Authorization: Bearer TOKEN'. Create a token at /accounts/tokens/."
            )
        role = getattr(view, "required_role", None) or Role.from_method(request.method)
        self.message = role.denial_message
        activate_scope(request.user, role)
        return role.is_held_by(request.user)


class WriteRateThrottle(throttling.UserRateThrottle):
    """Safe methods are exempt, so that polling a job does not consume the submission quota."""

    def get_rate(self) -> str:
        return f"{settings.FT_MAX_RATE}/minute"

    def allow_request(self, request: Request, view: Any) -> bool:
        return request.method in SAFE_METHODS or super().allow_request(request, view)

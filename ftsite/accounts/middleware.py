"""Default-deny access control: a view declares a role only to override the default."""

from collections.abc import Callable
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.utils.cache import patch_cache_control
from django.utils.deprecation import MiddlewareMixin

from ftsite.accounts.dataset_access import activate_scope
from ftsite.accounts.redirects import redirect_to_sign_in
from ftsite.accounts.roles import SAFE_METHODS, Role
from ftsite.accounts.services import authenticate_bearer
from ftsite.scope import EMPTY_SCOPE, use_scope


class RoleMiddleware(MiddlewareMixin):
    """Safe methods require the viewer role, and other methods the editor role.

    A bearer token authenticates only safe methods here. API views are exempt, and
    `ftsite.api.access` enforces the same roles for them. A request's queries find no dataset until
    one of the two has activated its user's scope.
    """

    def __call__(self, request: HttpRequest) -> Any:
        with use_scope(EMPTY_SCOPE):
            return super().__call__(request)

    def process_view(
        self, request: HttpRequest, view: Callable[..., Any], args: Any, kwargs: Any
    ) -> HttpResponse | None:
        if not getattr(view, "login_required", True):
            return None
        if request.method in SAFE_METHODS:
            authorization = request.headers.get("Authorization", "")
            request.user = authenticate_bearer(authorization) or request.user
        if not request.user.is_authenticated:
            return redirect_to_sign_in(request)
        role = getattr(view, "required_role", None) or Role.from_method(request.method)
        if not role.is_held_by(request.user):
            raise PermissionDenied(role.denial_message)
        is_admin_site = request.resolver_match and request.resolver_match.app_name == "admin"
        activate_scope(request.user, Role.EDITOR if is_admin_site else role)
        return None


class PrivateCacheMiddleware(MiddlewareMixin):
    """Prevents shared caches from storing authenticated responses."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        patch_cache_control(response, private=True)
        return response

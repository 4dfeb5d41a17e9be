"""Sign-in by password, by one-time link and by invitation, and password changes."""

from typing import Any

from django.contrib import auth, messages
from django.contrib.auth import views
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from ftsite.accounts import one_time_links, services
from ftsite.accounts.forms import SignInForm
from ftsite.accounts.roles import Role


class SignInView(views.LoginView):
    form_class = SignInForm
    template_name = "accounts/sign_in.html"

    def form_invalid(self, form: Any) -> HttpResponse:
        response = super().form_invalid(form)
        if form.has_error(NON_FIELD_ERRORS, "too_many"):
            response.status_code = 429
            response["Retry-After"] = services.ATTEMPT_WINDOW.seconds
        return response


def redirect_admin_login(request: HttpRequest) -> HttpResponse:
    """Replaces the admin site's login form, which has no rate limit."""
    if not request.user.is_staff:
        raise PermissionDenied(Role.EDITOR.denial_message)
    return redirect("admin:index")


@login_not_required
@require_GET
@never_cache
def sign_in_with_link(request: HttpRequest, uidb64: str, token: str) -> HttpResponse:
    user = one_time_links.find_user(uidb64)
    if one_time_links.SIGN_IN.check_token(user, token):
        auth.login(request, user)
    elif request.user != user:
        return render(request, "accounts/expired_link.html", status=403)
    return redirect("/")


class AcceptInvitationView(views.PasswordResetConfirmView):
    """A GET does not consume the link, so a chat client's link preview leaves it valid."""

    token_generator = one_time_links.SET_PASSWORD
    template_name = "accounts/password.html"
    post_reset_login = True
    success_url = "/"

    def get_user(self, uidb64: str) -> Any:
        return one_time_links.find_user(uidb64)

    def form_valid(self, form: Any) -> HttpResponse:
        services.clear_sign_in_attempts(form.user.username)
        return super().form_valid(form)

    def render_to_response(self, context: dict[str, Any], **options: Any) -> HttpResponse:
        if not self.validlink:
            return render(self.request, "accounts/expired_link.html", status=403)
        return super().render_to_response(context, **options)


class ChangePasswordView(views.PasswordChangeView):
    template_name = "accounts/password.html"
    success_url = "/"

    def get_form_class(self) -> Any:
        assert self.request.user.is_authenticated
        return PasswordChangeForm if self.request.user.has_usable_password() else SetPasswordForm

    def form_valid(self, form: Any) -> HttpResponse:
        messages.success(self.request, "Your password is set.")
        return super().form_valid(form)

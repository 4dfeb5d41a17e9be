"""List, create and revoke the current user's API tokens."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from ftsite.accounts import services
from ftsite.accounts.forms import TokenForm
from ftsite.accounts.models import Token
from ftsite.accounts.roles import Role, require_role


@require_role(Role.VIEWER)
@never_cache
def manage_tokens(request: HttpRequest) -> HttpResponse:
    assert request.user.is_authenticated
    form = TokenForm(request.POST or None)
    if form.is_valid():
        # The session carries the secret through a redirect, so that a reload repeats no POST.
        request.session["new_token"] = services.create_token(
            request.user, form.cleaned_data["name"]
        )
        return redirect("accounts:tokens")
    secret = request.session.pop("new_token", None)
    context = {"form": form, "secret": secret, "tokens": request.user.tokens.all()}
    return render(request, "accounts/tokens.html", context)


@require_role(Role.VIEWER)
@require_POST
def revoke_token(request: HttpRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(Token, pk=pk, user=request.user)
    token.delete()
    messages.success(request, f"The token “{token.name}” no longer works.")
    return redirect("accounts:tokens")

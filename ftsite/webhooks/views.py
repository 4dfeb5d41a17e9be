"""The admins' page that adds, tests and removes webhook endpoints."""

from urllib.parse import urlsplit

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from ftsite.accounts.roles import Role, require_role
from ftsite.webhooks.events import queue_event
from ftsite.webhooks.models import Endpoint


class EndpointForm(forms.ModelForm):
    class Meta:
        model = Endpoint
        fields = ["url", "includes_quick_jobs"]

    def clean_url(self) -> str:
        # Django's URLValidator rejects the single-label host names of a private network.
        url = self.cleaned_data["url"]
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise forms.ValidationError("Expected an address such as https://ci.example.org/hook.")
        return url


@require_role(Role.ADMIN)
@never_cache
def manage_endpoints(request: HttpRequest) -> HttpResponse:
    form = EndpointForm(request.POST or None)
    if form.is_valid():
        form.save()
        return redirect("webhooks:endpoints")
    context = {"form": form, "endpoints": Endpoint.objects.all()}
    return render(request, "accounts/webhooks.html", context)


@require_role(Role.ADMIN)
@require_POST
def send_test_event(request: HttpRequest, pk: int) -> HttpResponse:
    queue_event(get_object_or_404(Endpoint, pk=pk), "webhook.test", {"id": pk})
    messages.success(request, "A test event is queued. Reload this page to see the outcome.")
    return redirect("webhooks:endpoints")


@require_role(Role.ADMIN)
@require_POST
def delete_endpoint(request: HttpRequest, pk: int) -> HttpResponse:
    with transaction.atomic():
        # The lock keeps an ending job from adding a message during the deletion.
        for endpoint in Endpoint.objects.select_for_update().filter(pk=pk):
            endpoint.delete()
    messages.success(request, "The webhook is removed.")
    return redirect("webhooks:endpoints")

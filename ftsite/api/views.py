"""The OpenAPI schema, Swagger UI, and the 404 response for unknown API paths."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView
from rest_framework import exceptions
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.views import APIView

schema_view = SpectacularAPIView.as_view(renderer_classes=[JSONRenderer])
_swagger_view = SpectacularSwaggerSplitView.as_view()


def show_docs(request: HttpRequest) -> HttpResponse:
    """A plain Django view, so that an anonymous user is redirected to the sign-in page."""
    return _swagger_view(request)


def redirect_to_docs(request: HttpRequest) -> HttpResponse:
    return redirect("api-docs")


class NotFoundView(APIView):
    schema = None

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        hint = "" if request.path.endswith("/") else " Every path ends with a slash."
        raise exceptions.NotFound(f"There is no such endpoint; /api/v1/docs/ lists them.{hint}")

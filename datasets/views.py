from collections.abc import Callable

from django.http import FileResponse, HttpRequest
from django.shortcuts import get_object_or_404
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from datasets.models import Image
from ftsite.accounts.files import make_file_response

CACHE_TTL_SECONDS = 3600


@require_safe
@cache_control(private=True, max_age=CACHE_TTL_SECONDS)
def serve_image(request: HttpRequest, pk: int, get_jpeg: Callable[[str], bytes]) -> FileResponse:
    return make_file_response(get_jpeg(get_object_or_404(Image, pk=pk).sha256), f"{pk}.jpg")

from collections.abc import Callable

from django.contrib.auth.decorators import login_not_required
from django.db import Error, connection
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

View = Callable[[HttpRequest], HttpResponseBase]


@login_not_required
@require_safe
@never_cache
def check_health(request: HttpRequest) -> JsonResponse:
    """Return 200 if the database is reachable. Jobs are accepted even if the broker is not."""
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return JsonResponse({"status": "no database"}, status=503)
    return JsonResponse({"status": "ok"})


def intercept_health_checks(get_response: View) -> View:
    """Middleware. Load balancers probe by IP address over HTTP, which later middleware rejects."""

    def handle_request(request: HttpRequest) -> HttpResponseBase:
        return check_health(request) if request.path == "/healthz" else get_response(request)

    return handle_request

from django.contrib import admin
from django.urls import include, path

from ftsite.accounts.files import serve_stored_file
from ftsite.accounts.views.login import redirect_admin_login
from ftsite.health import check_health

admin.autodiscover()
admin.site.site_header = admin.site.site_title = "Finding Things"
handler400 = "ftsite.error_pages.show_bad_request"

urlpatterns = [
    path("healthz", check_health, name="healthz"),
    path("admin/login/", redirect_admin_login),
    path("admin/", admin.site.urls),
    path("files/<path:name>", serve_stored_file, name="file"),
    path("images/", include("datasets.urls")),
    path("accounts/", include("ftsite.accounts.urls")),
    path("webhooks/", include("ftsite.webhooks.urls")),
    path("api/v1/", include("parsing.integrations.api")),
    path("api/v1/", include("ftsite.api.urls")),
    path("", include("parsing.review.urls")),
    path("", include("parsing.checks.urls")),
    path("", include("parsing.integrations.urls")),
    path("", include("parsing.dashboard.urls")),
]

from django.urls import include, path, re_path
from rest_framework.routers import SimpleRouter

from ftsite.api import views
from ftsite.api.jobs import JobViewSet

router = SimpleRouter()
router.register("jobs", JobViewSet)

urlpatterns = [
    path("", include(router.urls)),
    path("", include("datasets.api.urls")),
    path("", include("parsing.api.urls")),
    path("", include("parsing.checks.api")),
    path("", views.redirect_to_docs),
    path("docs/", views.show_docs, name="api-docs"),
    path("schema/", views.schema_view, name="schema"),
    re_path("", views.NotFoundView.as_view()),
]

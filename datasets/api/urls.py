from django.urls import path
from rest_framework.routers import SimpleRouter

from datasets.api import access, transfers, views

router = SimpleRouter()
router.register("datasets", views.DatasetViewSet)
router.register("classes", views.ClassViewSet)
router.register("images", views.ImageViewSet)
router.register("imports", transfers.ImportViewSet, "import")

urlpatterns = [
    *router.urls,
    path("datasets/<int:pk>/access/", access.AccessView.as_view(), name="dataset-access"),
    path("jobs/<int:pk>/download/", transfers.DownloadView.as_view(), name="job-download"),
]

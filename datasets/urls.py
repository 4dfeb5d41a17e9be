from django.urls import path

from datasets.storage.photo_files import get_preview, get_thumbnail
from datasets.views import serve_image

app_name = "datasets"
urlpatterns = [
    path("<int:pk>/thumbnail.jpg", serve_image, {"get_jpeg": get_thumbnail}, name="thumbnail"),
    path("<int:pk>/preview.jpg", serve_image, {"get_jpeg": get_preview}, name="preview"),
]

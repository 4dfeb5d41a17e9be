from django.urls import path

from parsing.checks import views

app_name = "checks"
urlpatterns = [
    path("datasets/<int:pk>/checks/", views.list_findings, name="findings"),
    path("datasets/<int:pk>/checks/start/", views.start_check, name="start"),
    path("datasets/<int:pk>/checks/embed/", views.start_embedding, name="embed"),
    path("images/<int:pk>/similar/", views.list_similar_images, name="similar"),
    path("findings/<int:pk>.jpg", views.get_finding_crop, name="crop"),
    path("findings/<int:pk>/dismiss/", views.set_dismissed, {"dismissed": True}, name="dismiss"),
    path("findings/<int:pk>/restore/", views.set_dismissed, {"dismissed": False}, name="restore"),
]

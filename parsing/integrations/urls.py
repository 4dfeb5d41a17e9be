from django.urls import path

from parsing.integrations import views
from parsing.integrations.label_studio import backend

app_name = "integrations"
urlpatterns = [
    path("datasets/<int:pk>/tools/", views.show_tools, name="tools"),
    path("datasets/<int:pk>/tools/connect/", views.save_connection, name="connect"),
    path("connections/<int:pk>/delete/", views.delete_connection, name="disconnect"),
    path("connections/<int:pk>/push/", views.start_push, name="push"),
    path("connections/<int:pk>/pull/", views.start_pull, name="pull"),
    path("label-studio/<int:pk>/health", backend.HealthView.as_view(), name="health"),
    path("label-studio/<int:pk>/setup", backend.SetupView.as_view(), name="setup"),
    path("label-studio/<int:pk>/predict", backend.PredictView.as_view(), name="predict"),
    path("label-studio/<int:pk>/webhook", backend.WebhookView.as_view(), name="webhook"),
]

from django.urls import path

from ftsite.webhooks import views

app_name = "webhooks"
urlpatterns = [
    path("", views.manage_endpoints, name="endpoints"),
    path("<int:pk>/test/", views.send_test_event, name="test"),
    path("<int:pk>/delete/", views.delete_endpoint, name="delete"),
]

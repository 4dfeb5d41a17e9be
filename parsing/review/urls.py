from django.urls import include, path

from parsing.dashboard.views import viewer
from parsing.review import views

review_patterns = [
    path("", views.show_review, name="image"),
    path("parse/", views.parse_image, name="parse"),
    path("prepare/", views.prepare_images, name="prepare"),
    path("segment/", views.segment_prompt, name="segment"),
    path("merge/", views.merge_objects, name="merge"),
    path("accept/", views.accept_draft, name="accept"),
]

app_name = "review"
urlpatterns = [
    path("datasets/<int:pk>/review/", views.redirect_to_next, name="next"),
    path("images/<int:pk>/review/", include(review_patterns)),
    path("images/<int:pk>/versions/<int:number>/restore/", viewer.restore_version, name="restore"),
    path("images/<int:pk>/delete/", viewer.delete_image, name="delete-image"),
]

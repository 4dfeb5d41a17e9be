from django.templatetags.static import static
from django.urls import include, path
from django.views.generic import RedirectView

from datasets.photo import MAX_WORKING_SIDE
from datasets.storage.photo_files import THUMBNAIL_SIZE
from parsing.dashboard.views import (
    access,
    compare,
    datasets,
    evaluations,
    home,
    images,
    label_next,
    models,
    overlaps,
    tables,
    uploads,
    viewer,
)
from parsing.models import Mistake

dataset_patterns = [
    path("", datasets.list_images, name="images"),
    path("classes/", datasets.list_classes, name="classes"),
    path("classes/<int:class_id>/", datasets.show_class, name="class"),
    path("overlaps/", overlaps.show_overlaps, name="overlaps"),
    path("models/", models.list_models, name="models"),
    path("label-next/", label_next.list_pending_images, name="label-next"),
    path("label-next/rank/", label_next.rank_images, name="rank"),
    path("tables/", tables.show_tables, name="tables"),
    path("train/", models.train_model, name="train"),
    path("export/", datasets.export_dataset, name="export"),
    path("access/", access.show_access, name="access"),
    path("access/restrict/", access.set_restricted, {"restricted": True}, name="restrict"),
    path("access/unrestrict/", access.set_restricted, {"restricted": False}, name="unrestrict"),
    path("access/members/", access.set_member, name="set-member"),
]
image_patterns = [
    path("", viewer.show_image, name="image"),
    path("truth.png", images.get_ground_truth_overlay, name="truth-overlay"),
    path("objects.jpg", images.get_objects_crop, name="objects-crop"),
    path("parse/", uploads.parse_image, name="parse-image"),
]
model_patterns = [
    path("update/", models.update_model, name="update"),
    path("evaluate/", models.evaluate_model, name="evaluate"),
    path("activate/", models.activate_model, name="activate"),
    path("parse/", models.parse_batch, name="parse-many"),
    path("delete/", models.delete_model, name="delete-model"),
    path("exemplars/<int:exemplar_index>/", viewer.redirect_to_exemplar, name="exemplar"),
    path("exemplars/<int:exemplar_index>.jpg", images.get_exemplar_crop, name="exemplar-crop"),
]
evaluation_patterns = [
    path("", evaluations.show_summary, name="evaluation"),
    path("confusion/", evaluations.show_confusion_matrix, name="confusion"),
    path("images/", evaluations.list_images, name="evaluated"),
    path("images/<int:image_pk>/", viewer.show_evaluated_image, name="evaluated-image"),
    *(
        path(f"{kind}/", evaluations.list_mistakes, {"kind": kind}, name=kind)
        for kind in Mistake.Kind.values
    ),
    path("classes.csv", evaluations.download_csv, name="evaluation-csv"),
    path("measures.json", evaluations.download_json, name="evaluation-json"),
    path("delete/", evaluations.delete_evaluation, name="delete-evaluation"),
]
parse_patterns = [
    path("", viewer.show_upload, name="upload"),
    path("explanation/", viewer.explain_parse, name="explanation"),
    path("labels.png", images.get_parse_overlay, name="parse-overlay"),
    path("thumbnail.jpg", images.get_upload, {"max_side": THUMBNAIL_SIZE}, name="upload-thumbnail"),
    path("preview.jpg", images.get_upload, {"max_side": MAX_WORKING_SIDE}, name="upload-preview"),
    path("delete/", uploads.delete_upload, name="delete-upload"),
]
job_patterns = [
    path("", home.show_job, name="job"),
    path("cancel/", home.cancel_job, name="cancel"),
    path("retry/", home.retry_job, name="retry"),
    path("delete/", home.delete_batch, name="delete-batch"),
]

app_name = "dashboard"
urlpatterns = [
    path("", home.show_home, name="home"),
    # Browsers request it for pages that declare no icon, such as the admin's.
    path("favicon.ico", RedirectView.as_view(url=static("dashboard/logo.svg"))),
    path("compare/", compare.compare_evaluations, name="compare"),
    path("try/", uploads.list_uploads, name="try"),
    path("try/send/", uploads.upload_photos, name="send"),
    path("try/delete/", uploads.delete_uploads, name="delete-uploads"),
    path("jobs/", home.list_jobs, name="jobs"),
    path("jobs/<int:pk>/", include(job_patterns)),
    path("datasets/restricted/", access.create_restricted_dataset, name="create-restricted"),
    path("datasets/<int:pk>/", include(dataset_patterns)),
    path("images/<int:pk>/", include(image_patterns)),
    path("models/import/", models.import_model, name="import-model"),
    path("models/<int:pk>/", include(model_patterns)),
    path("evaluations/<int:pk>/", include(evaluation_patterns)),
    path("evaluated/<int:pk>/truth.png", images.get_snapshot_overlay, name="evaluated-truth"),
    path("evaluated/<int:pk>/errors.png", images.get_error_overlay, name="errors-overlay"),
    path("mistakes/<int:pk>.jpg", images.get_mistake_crop, name="mistake-crop"),
    path("parses/download/", uploads.download_parses, name="download"),
    path("parses/<int:pk>/", include(parse_patterns)),
]

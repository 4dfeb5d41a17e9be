from rest_framework.routers import SimpleRouter

from parsing.api import views

router = SimpleRouter()
router.register("parses", views.ParseViewSet, "parse")
router.register("batches", views.BatchViewSet, "batch")
router.register("models", views.ModelViewSet, "model")
router.register("evaluations", views.EvaluationViewSet, "evaluation")

urlpatterns = router.urls

"""The REST endpoints of label checks and similar photos."""

from typing import Any, cast

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter
from rest_framework.serializers import BaseSerializer

from datasets.models import Dataset, Image
from ftsite.api.errors import Conflict
from ftsite.api.job_submission import AcceptedJob, accept_job, job_action
from parsing.checks import selectors, serializers, services
from parsing.checks.embeddings import get_unembedded_images
from parsing.checks.models import Finding
from parsing.engine.checks.findings import FindingKind

ID_PATTERN = "[0-9]{1,18}"


class FindingFilter(filters.FilterSet):
    dataset = filters.CharFilter("label_check__dataset__name", label="The dataset's name.")
    kind = filters.ChoiceFilter(choices=[(kind.value, kind.value) for kind in FindingKind])
    dismissed = filters.BooleanFilter()


class FindingViewSet(mixins.UpdateModelMixin, viewsets.ReadOnlyModelViewSet):
    """The findings of each dataset's latest label check, by kind and then by rank."""

    queryset = Finding.objects.none()
    serializer_class = serializers.FindingSerializer
    filterset_class = FindingFilter
    lookup_value_regex = ID_PATTERN
    http_method_names = ["get", "patch", "head", "options"]

    def get_queryset(self) -> QuerySet[Finding]:
        return selectors.get_current_findings()

    def perform_update(self, serializer: BaseSerializer[Any]) -> None:
        if "dismissed" in serializer.validated_data:
            finding = cast(Finding, serializer.instance)
            services.set_dismissed(finding, serializer.validated_data["dismissed"])


class DatasetCheckViewSet(viewsets.GenericViewSet):
    queryset = Dataset.objects.all()
    lookup_value_regex = ID_PATTERN

    @job_action(None, url_path="check")
    def check(self, request: Request, pk: str) -> AcceptedJob:
        """Check the labels and index the photos. The results are listed by `findings/`."""
        return accept_job(services.start_check(self.get_object(), cast(User, request.user)))


class SimilarImageViewSet(viewsets.GenericViewSet):
    queryset = Image.objects.all()
    lookup_value_regex = ID_PATTERN
    pagination_class = None

    @extend_schema(
        parameters=[serializers.SimilarQuerySerializer],
        responses=serializers.SimilarImageSerializer(many=True),
    )
    @action(detail=True)
    def similar(self, request: Request, pk: str) -> Response:
        """The indexed images of the same dataset, by decreasing similarity."""
        query = serializers.SimilarQuerySerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        image = self.get_object()
        if get_unembedded_images(image.dataset_id).filter(pk=image.pk).exists():
            raise Conflict(
                f"Image {image.pk} is not indexed."
                f" POST /api/v1/datasets/{image.dataset_id}/check/ indexes it."
            )
        rows = selectors.find_similar_images(image, query.validated_data["count"])
        return Response(serializers.SimilarImageSerializer(rows, many=True).data)


router = SimpleRouter()
router.register("findings", FindingViewSet, "finding")
router.register("datasets", DatasetCheckViewSet, "dataset-labels")
router.register("images", SimilarImageViewSet, "image-search")

urlpatterns = router.urls

"""The REST endpoints of connections, pushes, pulls and CVAT's auto-annotation."""

from typing import Any, cast

from django.contrib.auth.models import User
from django_filters import rest_framework as filters
from rest_framework import mixins, serializers, status, viewsets
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from datasets.selectors import get_dataset
from ftsite.accounts.roles import Role
from ftsite.api.job_submission import AcceptedJob, accept_job, job_action
from parsing.integrations import DEFAULT_MIN_SCORE, services
from parsing.integrations.cvat.frames import export_frame_shapes
from parsing.integrations.models import Connection, Tool
from parsing.models import Parse


class ConnectionSerializer(serializers.Serializer):
    id = serializers.IntegerField(read_only=True)
    dataset = serializers.CharField(help_text="The dataset's name.")
    tool = serializers.ChoiceField(Tool.choices)
    url = serializers.CharField(max_length=2000, required=False, help_text="Shown only to admins.")
    token = serializers.CharField(write_only=True, required=False, max_length=4000)
    project_id = serializers.IntegerField(
        min_value=1, max_value=2**31 - 1, required=False, allow_null=True
    )
    organization = serializers.CharField(required=False, allow_blank=True)

    def create(self, validated_data: dict[str, Any]) -> Connection:
        dataset, url = get_dataset(validated_data.pop("dataset")), validated_data.pop("url", "")
        return services.save_connection(dataset, url=url, **validated_data)

    def to_representation(self, instance: Connection) -> dict[str, Any]:
        fields = super().to_representation(instance)
        if not Role.ADMIN.is_held_by(self.context["request"].user):
            del fields["url"]
        return fields


class PushSerializer(serializers.Serializer):
    count = serializers.IntegerField(min_value=1, max_value=2**31 - 1, required=False)
    min_score = serializers.FloatField(min_value=0, max_value=1, default=DEFAULT_MIN_SCORE)


class ConnectionFilter(filters.FilterSet):
    dataset = filters.CharFilter("dataset__name", label="The dataset's name.")


class ConnectionViewSet(
    mixins.CreateModelMixin, mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet
):
    """A dataset's connections to annotation tools. Only an admin creates or deletes one."""

    queryset = Connection.objects.select_related("dataset")
    serializer_class = ConnectionSerializer
    filterset_class = ConnectionFilter
    lookup_value_regex = "[0-9]{1,18}"

    @property
    def required_role(self) -> Role | None:
        return Role.ADMIN if self.action in ("create", "destroy") else None

    def perform_destroy(self, instance: Connection) -> None:
        services.delete_connection(instance)

    @job_action(PushSerializer)
    def push(self, request: Request, pk: str) -> AcceptedJob:
        """Send the unannotated photos, with the active model's pre-labels."""
        connection, body = self.get_object(), PushSerializer(data=request.data)
        body.is_valid(raise_exception=True)
        user = cast(User, request.user)
        return accept_job(services.start_push(connection, **body.validated_data, user=user))

    @job_action(None)
    def pull(self, request: Request, pk: str) -> AcceptedJob:
        """Import the finished annotations. The job's result is an import report."""
        return accept_job(services.start_pull(self.get_object(), user=cast(User, request.user)))


class CvatFrameSerializer(serializers.Serializer):
    parse = serializers.IntegerField(write_only=True, help_text="The id of the frame's parse.")
    name = serializers.CharField(write_only=True, help_text="The frame's file name in CVAT.")
    allow_masks = serializers.BooleanField(write_only=True, default=True)
    shapes = serializers.ListField(child=serializers.DictField(), read_only=True)


class CvatFrameViewSet(viewsets.GenericViewSet):
    serializer_class = CvatFrameSerializer

    def create(self, request: Request) -> Response:
        """Convert a parse to CVAT's shapes, which a later import recognises as pre-labels."""
        body = self.get_serializer(data=request.data)
        body.is_valid(raise_exception=True)
        fields = body.validated_data
        parse = get_object_or_404(Parse.objects.all(), pk=fields["parse"])
        shapes = export_frame_shapes(parse, fields["name"], allow_masks=fields["allow_masks"])
        return Response({"shapes": shapes}, status.HTTP_201_CREATED)


router = SimpleRouter()
router.register("cvat-frames", CvatFrameViewSet, "cvat-frame")
router.register("connections", ConnectionViewSet, "connection")

urlpatterns = router.urls

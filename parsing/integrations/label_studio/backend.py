"""The endpoints of a dataset's ML backend, which Label Studio calls."""

from typing import Any, cast

from django.contrib.auth.models import User
from django.shortcuts import get_object_or_404
from rest_framework import authentication, exceptions, serializers
from rest_framework.parsers import JSONParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from datasets.formats.tools.label_studio_config import parse_label_config
from datasets.models import Dataset
from ftsite.accounts.services import authenticate_bearer
from ftsite.api.access import HasRole
from ftsite.api.job_submission import check_queue_capacity
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import wait_for_job
from parsing.integrations import services
from parsing.integrations.models import Connection, Tool

# Label Studio waits for 100 seconds.
PREDICTION_TIMEOUT_SECONDS = 90
MAX_TASK_COUNT = 1000


class TokenAsPasswordAuthentication(authentication.BasicAuthentication):
    """Label Studio supports only HTTP Basic. The password is an API token, with any user name."""

    def authenticate_credentials(
        self, userid: str, password: str, request: Request | None = None
    ) -> tuple[User, None]:
        if user := authenticate_bearer(f"Bearer {password}"):
            return user, None
        raise exceptions.AuthenticationFailed("The password must be a valid API token.")


class SetupSerializer(serializers.Serializer):
    project = serializers.CharField(max_length=100, help_text="ID.CREATION_TIME")
    schema = serializers.CharField()


class TaskSerializer(serializers.Serializer):
    id = serializers.IntegerField(min_value=0, max_value=2**63 - 1)
    data = serializers.DictField()  # type: ignore[assignment]


class PredictionSerializer(serializers.Serializer):
    project = serializers.CharField(max_length=100)
    label_config = serializers.CharField()
    tasks = serializers.ListField(child=TaskSerializer(), max_length=MAX_TASK_COUNT)


class BackendView(APIView):
    """Label Studio defines the request bodies, so unknown fields are ignored."""

    authentication_classes = [TokenAsPasswordAuthentication]
    permission_classes = [HasRole]
    parser_classes = [JSONParser]
    schema = None

    def get_connection(self, project: object = None) -> Connection:
        """Return the dataset's connection, after checking that `project`, if given, is its own."""
        dataset = get_object_or_404(Dataset, pk=self.kwargs["pk"])
        connection = services.get_connection(dataset, Tool.LABEL_STUDIO)
        project_id = str(project).partition(".")[0]
        if project is not None and project_id != str(connection.project_id):
            raise UserError(
                f"Dataset '{dataset}' is not connected to project {project_id}. "
                "An admin can set the project on the dataset's Tools tab."
            )
        return connection

    def validate_body(self, serializer_class: type[serializers.Serializer]) -> dict[str, Any]:
        serializer = serializer_class(data=self.request.data)
        serializer.is_valid(raise_exception=True)
        return serializer.validated_data


class HealthView(BackendView):
    def get(self, request: Request, pk: int) -> Response:
        self.get_connection()
        return Response({"status": "UP"})


class SetupView(BackendView):
    """The `hostname` and `access_token` in the request are not used: only an admin sets those."""

    def post(self, request: Request, pk: int) -> Response:
        body = self.validate_body(SetupSerializer)
        model = services.find_active_model(self.get_connection(body["project"]).dataset)
        parse_label_config(body["schema"])
        return Response({"model_version": services.get_model_version(model) or "none"})


class PredictView(BackendView):
    def post(self, request: Request, pk: int) -> Response:
        body, user = self.validate_body(PredictionSerializer), cast(User, request.user)
        connection = self.get_connection(body["project"])
        check_queue_capacity()
        job = services.start_prediction(connection, body["tasks"], body["label_config"], user)
        if not wait_for_job(job, PREDICTION_TIMEOUT_SECONDS).ended:
            raise UserError(f"Job {job.pk} is still parsing. Ask again later: parses are cached.")
        if job.status != Job.Status.SUCCEEDED:
            raise UserError(job.error or f"Job {job.pk} was cancelled.")
        results = job.result["results"]
        if not job.result["skipped"]:
            job.delete()  # Label Studio sends a request for each task that a user opens.
        return Response({"results": results})


class WebhookView(BackendView):
    """Label Studio also posts its events here, without credentials. They are only acknowledged."""

    permission_classes = []
    throttle_classes = []

    def post(self, request: Request, pk: int) -> Response:
        body = request.data if request.user.is_authenticated else None
        if not isinstance(body, dict) or body.get("action") != "START_TRAINING":
            return Response({})
        if not HasRole().has_permission(request, self):
            raise exceptions.PermissionDenied
        project = body.get("project")
        connection = self.get_connection(project.get("id", "") if isinstance(project, dict) else "")
        job = services.start_pull(connection, update_model=True, user=cast(User, request.user))
        return Response({"job": job.pk}, status=201)

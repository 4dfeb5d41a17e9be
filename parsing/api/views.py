from functools import partial
from typing import Any, cast

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import FileResponse
from django.urls import reverse
from django_filters import rest_framework as filters
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, viewsets
from rest_framework.decorators import action
from rest_framework.exceptions import NotFound
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer

from datasets.api.validation import validate_request
from datasets.selectors import get_dataset
from ftsite.accounts.files import make_file_response
from ftsite.api.errors import Conflict
from ftsite.api.job_submission import (
    AcceptedJob,
    accept_job,
    document_wait_parameter,
    job_action,
    job_endpoint,
    wait_if_requested,
)
from ftsite.jobs.models import Job
from parsing import inputs, selectors
from parsing.api import requests, serializers
from parsing.models import BatchParse, Evaluation, Parse, TrainedModel
from parsing.parse_options import ParseOptions
from parsing.services import batches, evaluating, model_transfer, parses, training


class ModelResultFilter(filters.FilterSet):
    dataset = filters.CharFilter("model__dataset__name", label="The dataset's name.")
    model = filters.NumberFilter("model_id", max_value=2**53, decimal_places=0)


class ParseFilter(ModelResultFilter):
    origin = filters.ChoiceFilter(choices=Parse.Origin.choices)
    status = filters.ChoiceFilter("job__status", choices=Job.Status.choices, label="Of uploads.")


class ModelFilter(filters.FilterSet):
    dataset = filters.CharFilter("dataset__name", label="The dataset's name.")
    active = filters.BooleanFilter()


class BaseViewSet(viewsets.ReadOnlyModelViewSet):
    lookup_value_regex = "[0-9]{1,18}"

    @property
    def user(self) -> User:
        """The authenticated user. The permission classes reject anonymous requests."""
        return cast(User, self.request.user)

    def make_page_response(self, rows: QuerySet, serializer_class: type[Serializer]) -> Response:
        page = self.paginate_queryset(rows)
        serializer = serializer_class(page, many=True, context=self.get_serializer_context())
        return self.get_paginated_response(serializer.data)


class JobBackedViewSet(BaseViewSet):
    @document_wait_parameter
    def retrieve(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        row = self.get_object()
        if row.job:
            had_ended = row.job.ended
            wait_if_requested(request, row.job)
            row = row if had_ended else self.get_object()
        return Response(self.get_serializer(row).data)


class ParseViewSet(mixins.DestroyModelMixin, JobBackedViewSet):
    """Parses of single photos, newest first."""

    queryset = Parse.objects.select_related("job", "model__dataset").defer("explanation")
    filterset_class = ParseFilter
    parser_classes = [MultiPartParser]

    def get_queryset(self) -> QuerySet[Parse]:
        rows = super().get_queryset()
        return rows.defer("result", "labels") if self.action == "list" else rows

    def get_serializer_class(self) -> type[Serializer]:
        is_list = self.action == "list"
        return serializers.ParseSummarySerializer if is_list else serializers.ParseSerializer

    @job_endpoint(requests.NewParseSerializer, serializers.ParseSerializer)
    def create(self, request: Request) -> AcceptedJob:
        """Parse a photo. With `wait`, the response contains the result."""
        request_data = validate_request(requests.NewParseSerializer, request)
        model, file = request_data.pop("model"), request_data.pop("image")
        options = ParseOptions.from_arguments(model.class_resolution.classes, **request_data)
        parse = parses.start_parse(model, file, file.name, options=options, user=self.user)
        assert parse.job is not None
        return accept_job(parse.job, reverse("parse-detail", args=[parse.pk]))

    def perform_destroy(self, instance: Parse) -> None:
        parses.delete_parse(instance)

    @extend_schema(responses={(200, "image/png"): OpenApiTypes.BINARY})
    @action(detail=True)
    def labels(self, request: Request, pk: str) -> FileResponse:
        """The class id of each pixel."""
        label_map = selectors.load_label_map(self.get_succeeded_parse())
        return make_file_response(label_map, f"parse-{pk}.png")

    @extend_schema(responses={(200, "image/jpeg"): OpenApiTypes.BINARY})
    @action(detail=True)
    def overlay(self, request: Request, pk: str) -> FileResponse:
        """The parse rendered over the photo."""
        overlay = parses.get_overlay(self.get_succeeded_parse())
        return make_file_response(overlay, f"parse-{pk}.overlay.jpg")

    def get_succeeded_parse(self) -> Parse:
        row = self.get_object()
        if row.status != Job.Status.SUCCEEDED:
            raise Conflict(
                f"Parse {row.pk} has no result: status is '{row.status}', expected 'succeeded'."
            )
        return row


class BatchViewSet(mixins.DestroyModelMixin, JobBackedViewSet):
    """Many photos parsed into one download, newest first."""

    queryset = BatchParse.objects.select_related("job", "model__dataset").defer("inputs")
    serializer_class = serializers.BatchSerializer
    filterset_class = ModelResultFilter

    @job_endpoint(requests.NewBatchSerializer, serializers.BatchSerializer)
    def create(self, request: Request) -> AcceptedJob:
        """Parse photos, a zip of photos, or a split of the dataset."""
        request_data = validate_request(requests.NewBatchSerializer, request)
        model, split = request_data.pop("model"), request_data.pop("split")
        if files := request_data.pop("images", None):
            batch_inputs = inputs.collect_from_uploads(files)
        else:
            batch_inputs = inputs.collect_from_dataset(model.dataset, split)
        job = batches.start_batch(model, batch_inputs, user=self.user, **request_data)
        return accept_job(job, reverse("batch-detail", args=[BatchParse.objects.get(job=job).pk]))

    def perform_destroy(self, instance: BatchParse) -> None:
        batches.delete_batch(instance)


class ModelViewSet(mixins.DestroyModelMixin, BaseViewSet):
    """Trained models, newest first."""

    queryset = TrainedModel.objects.select_related("dataset", "owner").prefetch_related(
        "classes", "dataset__classes"
    )
    serializer_class = serializers.ModelSerializer
    filterset_class = ModelFilter

    @job_endpoint(requests.TrainingSerializer)
    def create(self, request: Request) -> AcceptedJob:
        """Train a model. The job's result has its id as `model`."""
        request_data = validate_request(requests.TrainingSerializer, request)
        dataset = get_dataset(request_data.pop("dataset"))
        return self.accept_training(partial(training.start_training, dataset, **request_data))

    def accept_training(self, start_job: partial[Job]) -> AcceptedJob:
        """Accept `start_job(user=)`, or for a duplicate the job that trained the existing model."""
        try:
            return accept_job(start_job(user=self.user))
        except training.DuplicateTraining as error:
            if error.model.job is None:
                raise
            if start_job.keywords["activate"]:
                training.activate_model(error.model)
            return accept_job(error.model.job)

    @job_endpoint(requests.ModelImportSerializer)
    @action(  # type: ignore[type-var]
        ["post"], detail=False, url_path="import", parser_classes=[MultiPartParser]
    )
    def import_file(self, request: Request) -> AcceptedJob:
        """Import a model file. The job's result has the new model's id as `model`."""
        request_data = validate_request(requests.ModelImportSerializer, request)
        file, name = request_data.pop("file"), request_data.pop("name")
        job = model_transfer.start_model_import(file, name, user=self.user, **request_data)
        return accept_job(job)

    @extend_schema(responses={(200, "application/octet-stream"): OpenApiTypes.BINARY})
    @action(detail=True)
    def download(self, request: Request, pk: str) -> FileResponse:
        """The model as one file, for `models/import/` or the `parse` command."""
        model = self.get_object()
        filename = model_transfer.get_export_filename(model)
        return make_file_response(model_transfer.export_model(model), filename)

    @extend_schema(responses=serializers.ComparisonSerializer)
    @action(detail=True, filterset_class=None)
    def comparison(self, request: Request, pk: str) -> Response:
        """This model beside its `baseline`, once the training's `comparison_jobs` have ended."""
        if not (comparison := selectors.find_comparison(self.get_object())):
            raise NotFound(f"Model {pk} and a baseline have not been evaluated on the same photos.")
        context = self.get_serializer_context()
        return Response(serializers.ComparisonSerializer(comparison, context=context).data)

    def perform_destroy(self, instance: TrainedModel) -> None:
        training.delete_model(instance)

    @job_action(requests.UpdateSerializer, url_path="update")
    def start_update(self, request: Request, pk: str) -> AcceptedJob:
        """Train a new model incrementally from this one, on the dataset's current images."""
        model = self.get_object()
        request_data = validate_request(requests.UpdateSerializer, request)
        return self.accept_training(partial(training.start_update, model, **request_data))

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def activate(self, request: Request, pk: str) -> Response:
        """Make this the default model for requests that specify only its dataset."""
        model = self.get_object()
        training.activate_model(model)
        return Response(self.get_serializer(model).data)

    @job_action(request=None)
    def rank(self, request: Request, pk: str) -> AcceptedJob:
        """Parse the dataset's unannotated photos, for `suggestions`."""
        model = self.get_object()
        validate_request(Serializer, request)  # There are no fields, but the body must be valid.
        return accept_job(batches.start_ranking(model, user=self.user))

    @extend_schema(responses=serializers.ParseSummarySerializer(many=True))
    @action(detail=True, filterset_class=None)
    def suggestions(self, request: Request, pk: str) -> Response:
        """The ranked photos in the order to label them: uncertain, and unlike each other."""
        model = self.get_object()
        image_ids: Any = list(selectors.select_suggestions(model.dataset, model))
        page_ids = self.paginate_queryset(image_ids) or []
        rows = selectors.get_uncertain_parses(model).filter(image__in=page_ids)
        page = sorted(rows, key=lambda row: page_ids.index(row.image_id))
        context = self.get_serializer_context()
        serializer = serializers.ParseSummarySerializer(page, many=True, context=context)
        return self.get_paginated_response(serializer.data)


class EvaluationViewSet(mixins.DestroyModelMixin, BaseViewSet):
    """Evaluations of models on test images, newest first."""

    queryset = Evaluation.objects.select_related("model__dataset")
    filterset_class = ModelResultFilter

    def get_queryset(self) -> QuerySet[Evaluation]:
        rows = super().get_queryset()
        return rows if self.action == "retrieve" else rows.defer("tally", "folders")

    def get_serializer_class(self) -> type[Serializer]:
        if self.action == "list":
            return serializers.EvaluationSummarySerializer
        return serializers.EvaluationSerializer

    @job_endpoint(requests.NewEvaluationSerializer)
    def create(self, request: Request) -> AcceptedJob:
        """Evaluate a model. The job's result has the id as `evaluation`, and the measures."""
        request_data = validate_request(requests.NewEvaluationSerializer, request)
        job = evaluating.start_evaluation(
            request_data["model"],
            changes=request_data["changes"],
            by_round=request_data["by_round"],
            user=self.user,
        )
        return accept_job(job)

    def perform_destroy(self, instance: Evaluation) -> None:
        evaluating.delete_evaluation(instance)

    @extend_schema(responses=serializers.EvaluatedImageSerializer(many=True))
    @action(detail=True, filterset_class=None)
    def images(self, request: Request, pk: str) -> Response:
        """The test images, by ascending per-pixel rate."""
        rows = self.get_object().images.select_related("image").defer("tally")
        return self.make_page_response(rows, serializers.EvaluatedImageSerializer)

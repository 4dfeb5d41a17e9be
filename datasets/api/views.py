from pathlib import PurePosixPath
from typing import Any

from django.http import FileResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import exceptions, mixins, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from datasets import selectors, services, versions
from datasets.api import annotations, serializers
from datasets.api.validation import validate_request
from datasets.models import AnnotationVersion, Dataset, Image, ObjectClass, VersionSource
from datasets.scene import Kind
from datasets.storage.photo_files import read_photo
from ftsite.accounts.files import make_file_response
from ftsite.api.errors import Conflict
from ftsite.api.job_submission import AcceptedJob, accept_job, job_action

VERSION_PATH = "versions/(?P<number>[0-9]{1,9})"
VERSION_PARAMETER = OpenApiParameter("number", int, OpenApiParameter.PATH)


class CurationViewSet(viewsets.ReadOnlyModelViewSet):
    def get_detail_response(self) -> Response:
        """Return the requested object, reloaded to reflect a service's changes."""
        return Response(self.get_serializer(self.get_object()).data)


class DatasetViewSet(mixins.DestroyModelMixin, CurationViewSet):
    """Collections of photos and annotations. A dataset is created by an import."""

    queryset = Dataset.objects.all()
    serializer_class = serializers.DatasetSerializer
    filterset_fields = ["name"]

    def partial_update(self, request: Request, pk: str) -> Response:
        """Rename the dataset, or set whether pixels outside every object are background."""
        dataset = self.get_object()
        request_data = validate_request(self.serializer_class, request, partial=True)
        services.update_dataset(
            dataset, name=request_data.get("name"), background=request_data.get("background")
        )
        return self.get_detail_response()

    def destroy(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        """Delete the dataset with its files, models and evaluations. Fails while a job uses it."""
        try:
            services.delete_dataset(self.get_object())
        except services.DatasetInUse as error:
            raise Conflict(str(error)) from error
        return Response(status=204)

    @job_action(request=serializers.ExportRequestSerializer)
    def export(self, request: Request, pk: str) -> AcceptedJob:
        """Export the annotations and photos to a zip file at `/jobs/{id}/download/`."""
        dataset = self.get_object()
        request_data = validate_request(serializers.ExportRequestSerializer, request)
        return accept_job(
            services.start_export(
                dataset, request_data["format"], request.user, request_data.get("masks")
            )
        )


class ClassViewSet(CurationViewSet):
    """Classes, with their counts. `number` is the class's id in label maps and parses."""

    queryset = ObjectClass.objects.all()
    serializer_class = serializers.ClassSerializer
    filterset_fields = ["dataset", "name", "kind", "kind_proposed", "ignored"]

    @extend_schema(
        request=serializers.ClassRequestSerializer, responses={201: serializers.ClassSerializer}
    )
    def create(self, request: Request) -> Response:
        """Add a class to a dataset."""
        request_data = validate_request(serializers.ClassRequestSerializer, request)
        object_class = services.create_class(
            request_data["dataset"], request_data["name"], Kind(request_data["kind"])
        )
        return Response(self.get_serializer(object_class).data, status=201)

    def partial_update(self, request: Request, pk: str) -> Response:
        """Rename the class, set its kind (thing or stuff), or ignore it."""
        object_class = self.get_object()
        request_data = validate_request(self.serializer_class, request, partial=True)
        services.update_class(
            object_class,
            name=request_data.get("name"),
            kind=request_data.get("kind"),
            ignored=request_data.get("ignored"),
        )
        return self.get_detail_response()

    @extend_schema(request=serializers.MergeSerializer)
    @action(["post"], detail=True)
    def merge(self, request: Request, pk: str) -> Response:
        """Merge other classes into this one. The merge also applies to later imports."""
        target = self.get_object()
        request_data = validate_request(serializers.MergeSerializer, request)
        services.merge_classes(request_data["classes"], target)
        return self.get_detail_response()


class ImageViewSet(CurationViewSet):
    """Images, in import order."""

    queryset = Image.objects.select_related("annotation")
    serializer_class = serializers.ImageSerializer
    filterset_fields = ["dataset", "split", "name", "sha256"]

    def handle_exception(self, exc: Exception) -> Response:
        is_stale = isinstance(exc, versions.StaleVersion)
        return super().handle_exception(Conflict(str(exc)) if is_stale else exc)

    def destroy(self, request: Request, pk: str) -> Response:
        """Delete the image. Models and evaluations keep it, and the admin can restore it."""
        services.delete_images(Image.objects.filter(pk=self.get_object().pk))
        return Response(status=204)

    @extend_schema(request=serializers.MoveSerializer)
    @action(["post"], detail=True)
    def move(self, request: Request, pk: str) -> Response:
        """Move an annotated image to another split."""
        image = self.get_object()
        request_data = validate_request(serializers.MoveSerializer, request)
        if not services.move_images(Image.objects.filter(pk=image.pk), request_data["split"]):
            raise Conflict(
                f"Cannot move image {image.pk}: its split is '{image.split}', "
                f"expected one of {', '.join(services.MOVABLE_SPLITS)}."
            )
        return self.get_detail_response()

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def accept(self, request: Request, pk: str) -> Response:
        """Accept a prediction that was imported unchanged as the image's ground truth."""
        versions.accept_predictions(Image.objects.filter(pk=self.get_object().pk), request.user)
        return self.get_detail_response()

    @extend_schema(responses=annotations.SceneSerializer)
    @action(detail=True)
    def annotation(self, request: Request, pk: str) -> Response:
        """Return the image's objects, with the current class names."""
        image = self.get_object()
        if not (scene := selectors.load_editable_scene(image)):
            raise exceptions.NotFound(f"Image {pk} has no annotation.")
        return Response(annotations.format_scene(scene, image.version))

    @extend_schema(
        request=annotations.AnnotationRequestSerializer, responses=annotations.SceneSerializer
    )
    @annotation.mapping.put
    def save_annotation(self, request: Request, pk: str) -> Response:
        """Save a new version. An unknown label creates a class, and a stale `version` gives 409."""
        image = self.get_object()
        request_data = validate_request(annotations.AnnotationRequestSerializer, request)
        version = versions.save_annotation(
            image,
            annotations.parse_scene(request_data, image.width, image.height),
            base_version=request_data["version"],
            source=VersionSource.API,
            user=request.user,
        )
        return _get_scene_response(version)

    @extend_schema(
        operation_id="images_versions_list",
        responses=annotations.VersionSerializer(many=True),
        filters=False,
    )
    @action(detail=True, url_path="versions", pagination_class=None)
    def list_versions(self, request: Request, pk: str) -> Response:
        """Return every version of the image's annotation, newest first."""
        rows = selectors.get_versions(self.get_object())
        return Response(annotations.VersionSerializer(rows, many=True).data)

    @extend_schema(parameters=[VERSION_PARAMETER], responses=annotations.SceneSerializer)
    @action(detail=True, url_path=VERSION_PATH)
    def retrieve_version(self, request: Request, pk: str, number: str) -> Response:
        """Return the objects of one version, with the current class names."""
        return _get_scene_response(get_object_or_404(self.get_object().versions, number=number))

    @extend_schema(parameters=[VERSION_PARAMETER], request=annotations.RestoreRequestSerializer)
    @action(["post"], detail=True, url_path=f"{VERSION_PATH}/restore")
    def restore_version(self, request: Request, pk: str, number: str) -> Response:
        """Make a copy of this version the current one."""
        version = get_object_or_404(self.get_object().versions, number=number)
        base_version = validate_request(annotations.RestoreRequestSerializer, request).get(
            "version"
        )
        versions.restore_version(
            version.image, version.number, user=request.user, base_version=base_version
        )
        return self.get_detail_response()

    @extend_schema(responses={(200, "*/*"): OpenApiTypes.BINARY})
    @action(detail=True)
    def photo(self, request: Request, pk: str) -> FileResponse:
        """Download the original photo file."""
        image = self.get_object()
        return make_file_response(read_photo(image.sha256), PurePosixPath(image.name).name)


def _get_scene_response(version: AnnotationVersion) -> Response:
    if not (scene := selectors.load_editable_scene(version.image, version)):
        raise exceptions.NotFound(f"In version {version.number}, the image has no annotation.")
    return Response(annotations.format_scene(scene, version.number))

"""Serializers of annotations and their versions."""

import math
from typing import Any

import numpy as np
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from datasets.formats.limits import MAX_OBJECTS, MAX_VERTICES
from datasets.masks import rle
from datasets.models import AnnotationVersion
from datasets.scene import Scene, SceneObject

# In pixels. A shape may extend beyond the image, within a range that rasterisation can represent.
MAX_COORDINATE = 1e6


@extend_schema_field(
    serializers.ListField(child=serializers.ListField(child=serializers.FloatField()))
)
class PolygonField(serializers.Field):
    """An (n, 2) array. Validating each coordinate with a field would be 100 times slower."""

    def to_representation(self, value: np.ndarray) -> list:
        return value.tolist()

    def to_internal_value(self, data: Any) -> np.ndarray:
        try:
            points = np.array(data, np.float64)
        except TypeError, ValueError, OverflowError:
            points = np.zeros(0)
        if not (
            points.shape[1:] == (2,)
            and 3 <= len(points) <= MAX_VERTICES
            and (np.abs(points) <= MAX_COORDINATE).all()
        ):
            raise serializers.ValidationError(
                f"Expected 3 to {MAX_VERTICES:,} [x, y] pairs of numbers within "
                f"±{MAX_COORDINATE:,.0f}."
            )
        return points


class SceneObjectSerializer(serializers.Serializer):
    label = serializers.CharField()  # type: ignore[assignment]
    ignore = serializers.BooleanField(
        default=False, help_text="An ignore region, which is excluded from training and evaluation."
    )
    polygons = serializers.ListField(
        child=PolygonField(),
        default=list,
        help_text="Each is a list of [x, y] in pixels, from the image's top-left corner.",
    )
    rle = serializers.CharField(
        allow_blank=True,
        default="",
        help_text="COCO's compressed counts. The mask is the union of this and the polygons.",
    )
    attributes = serializers.DictField(default=dict, help_text="Strings, numbers and booleans.")
    is_box = serializers.BooleanField(default=False, help_text="It was drawn as a rectangle.")

    def validate_attributes(self, attributes: dict[str, Any]) -> dict[str, Any]:
        for name, value in attributes.items():
            is_number = isinstance(value, int) or (
                isinstance(value, float) and math.isfinite(value)
            )
            if (
                not (is_number or isinstance(value, str))
                or not f"{name}{value}".replace("\n", "").isprintable()
            ):
                raise serializers.ValidationError(
                    f"Attribute {name!r}: expected printable text, a finite number or a boolean."
                )
        return attributes


class SceneSerializer(serializers.Serializer):
    width = serializers.IntegerField()
    height = serializers.IntegerField()
    ordered = serializers.BooleanField(help_text="False if the occlusion order was inferred.")
    objects = SceneObjectSerializer(many=True, help_text="Back to front.")
    version = serializers.IntegerField(help_text="Send it back with an edited annotation.")


class AnnotationRequestSerializer(SceneSerializer):
    width = serializers.IntegerField(required=False, help_text="Must be the image's, if given.")
    height = serializers.IntegerField(required=False, help_text="Must be the image's, if given.")
    ordered = serializers.BooleanField(default=True, help_text="False if the order is a guess.")
    objects = SceneObjectSerializer(many=True, max_length=MAX_OBJECTS, help_text="Back to front.")  # type: ignore[call-arg]
    version = serializers.IntegerField(
        min_value=0, help_text="The image's `version` that this edit is based on."
    )


class RestoreRequestSerializer(serializers.Serializer):
    version = serializers.IntegerField(
        min_value=0, required=False, help_text="Refuse unless this is the image's `version`."
    )


class VersionSerializer(serializers.ModelSerializer):
    user = serializers.CharField(source="user.username", allow_null=True, read_only=True)
    object_count = serializers.IntegerField(
        source="annotation.object_count", allow_null=True, read_only=True
    )
    import_id = serializers.IntegerField(
        source="import_record.job_id", allow_null=True, read_only=True
    )

    class Meta:
        model = AnnotationVersion
        fields = read_only_fields = [
            "number",
            "source",
            "description",
            "user",
            "created",
            "is_prediction",
            "object_count",
            "import_id",
        ]


def format_scene(scene: Scene, version: int) -> dict[str, Any]:
    return SceneSerializer(vars(scene) | {"version": version}).data


def parse_scene(request_data: dict[str, Any], width: int, height: int) -> Scene:
    """Return the scene of a validated `AnnotationRequestSerializer`, for an image of this size."""
    scene = Scene(
        request_data.get("width", width),
        request_data.get("height", height),
        [
            SceneObject(**data | {"polygons": tuple(data["polygons"])})
            for data in request_data["objects"]
        ],
        request_data["ordered"],
    )
    for index, scene_object in enumerate(scene.objects):
        if not (scene_object.polygons or scene_object.rle):
            raise serializers.ValidationError(
                {"objects": f"Object {index} has no polygons or rle."}
            )
        if scene_object.rle and not _is_valid_rle(scene_object.rle, width * height):
            raise serializers.ValidationError(
                {"objects": f"The rle of object {index} does not encode {width}×{height} pixels."}
            )
    return scene


def _is_valid_rle(counts: str, pixel_count: int) -> bool:
    try:
        run_lengths = rle.decompress_counts(counts)
    except ValueError, IndexError:
        return False
    return bool(
        ((run_lengths >= 0) & (run_lengths <= pixel_count)).all()
        and run_lengths.sum() == pixel_count
    )

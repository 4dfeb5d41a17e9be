"""Serializers of response bodies."""

from typing import Any

from drf_spectacular.utils import extend_schema_field, inline_serializer
from rest_framework import serializers
from rest_framework.reverse import reverse

from datasets.scene import Kind
from ftsite.jobs.models import Job
from parsing import selectors
from parsing.engine.metrics import MEASURES, Tally
from parsing.models import BatchParse, EvaluatedImage, Evaluation, Parse, TrainedModel


def _make_integer_list_field(length: int, help_text: str) -> serializers.ListField:
    return serializers.ListField(
        child=serializers.IntegerField(), min_length=length, max_length=length, help_text=help_text
    )


def _make_measures_serializer(
    name: str, descriptions: dict[str, str], /, **fields: serializers.Field
) -> Any:
    """Return a serializer class with `fields` plus a nullable float per key of `descriptions`."""
    for key, description in descriptions.items():
        fields[key] = serializers.FloatField(allow_null=True, help_text=description)
    return type(name, (serializers.Serializer,), fields)


class BaseModelSerializer(serializers.ModelSerializer):
    def get_fields(self) -> dict[str, serializers.Field]:
        # The schema marks read-only fields as required, including those that have a default.
        fields = super().get_fields()
        for field in fields.values():
            field.read_only = True
        return fields

    def build_download_url(self, job: Job | None) -> str | None:
        if job is None or "file" not in job.result:
            return None
        return reverse("job-download", [job.pk], request=self.context["request"])


class SegmentationSerializer(serializers.Serializer):
    """The amodal or visible mask as COCO's compressed RLE."""

    size = _make_integer_list_field(2, "Height and width.")
    counts = serializers.CharField()


class InstanceSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    label = serializers.CharField()  # type: ignore[assignment]
    kind = serializers.ChoiceField([kind.value for kind in Kind])
    score = serializers.FloatField(min_value=0, max_value=1)
    depth = serializers.IntegerField(help_text="The depth plane; 0 is the farthest.")
    bbox = _make_integer_list_field(4, "x, y, width and height.")
    segmentation = SegmentationSerializer()
    occludes = serializers.ListField(child=serializers.IntegerField(), help_text="Instance ids.")
    polygons = serializers.ListField(
        child=serializers.ListField(child=serializers.FloatField()),
        required=False,
        help_text="If requested: lists x1, y1, x2, y2, ... Empty if no polygons fit the mask.",
    )


class ResultSerializer(serializers.Serializer):
    """The content of `STEM.json`."""

    width = serializers.IntegerField()
    height = serializers.IntegerField()
    classes = inline_serializer(
        "NamedClass", {"id": serializers.IntegerField(), "name": serializers.CharField()}, many=True
    )
    instances = InstanceSerializer(many=True, help_text="Back to front.")


class ParseSummarySerializer(BaseModelSerializer):
    url = serializers.HyperlinkedIdentityField("parse-detail")
    dataset = serializers.CharField(source="model.dataset.name")
    status = serializers.ChoiceField(Job.Status.choices)
    error = serializers.CharField(source="job.error", default="", help_text="The error message.")

    class Meta:
        model = Parse
        fields = [
            *("id", "url", "status", "error", "name", "dataset", "model", "origin", "image"),
            *("job", "uncertainty", "created"),
        ]


class ParseSerializer(ParseSummarySerializer):
    options = serializers.DictField(help_text="The request's options.")
    result = serializers.SerializerMethodField()
    download = serializers.SerializerMethodField(help_text="The zip, if `format` was requested.")
    labels = serializers.HyperlinkedIdentityField("parse-labels", help_text="`STEM.png`.")
    overlay = serializers.HyperlinkedIdentityField("parse-overlay", help_text="A JPEG.")

    class Meta(ParseSummarySerializer.Meta):
        fields = [
            *ParseSummarySerializer.Meta.fields,
            *("options", "result", "labels", "overlay", "download"),
        ]

    @extend_schema_field(ResultSerializer(allow_null=True))
    def get_result(self, parse: Parse) -> dict[str, Any] | None:
        return selectors.load_result_json(parse)

    @extend_schema_field(serializers.URLField(allow_null=True))
    def get_download(self, parse: Parse) -> str | None:
        return self.build_download_url(parse.job) if parse.upload else None


class ModelClassSerializer(serializers.Serializer):
    id = serializers.IntegerField(read_only=True)
    name = serializers.CharField(read_only=True)
    kind = serializers.ChoiceField([kind.value for kind in Kind], read_only=True)


class ModelSerializer(BaseModelSerializer):
    url = serializers.HyperlinkedIdentityField("model-detail")
    dataset = serializers.CharField(source="dataset.name")
    changes = serializers.DictField(help_text="The settings that differ from the preset.")
    settings = serializers.DictField(help_text="Every setting, by its dotted key.")
    classes = ModelClassSerializer(source="scene_classes", many=True)
    owner = serializers.CharField(source="owner.username", allow_null=True)
    download = serializers.HyperlinkedIdentityField("model-download", help_text="The model file.")

    class Meta:
        model = TrainedModel
        fields = [
            *("id", "url", "dataset", "active", "preset", "changes", "settings", "classes"),
            *("image_count", "previous", "baseline", "imported", "amodal", "format", "size"),
            *("derived_mask_count", "download", "owner", "job", "created"),
        ]


MEASURE_DESCRIPTIONS = {name: measure.meaning for name, measure in MEASURES.items()}
MeasuresSerializer = _make_measures_serializer("MeasuresSerializer", MEASURE_DESCRIPTIONS)
ClassMeasuresSerializer = _make_measures_serializer(
    "ClassMeasuresSerializer",
    {
        "rate": "The percentage of its ground-truth pixels that are labelled correctly.",
        "iou": "The intersection over union of its ground-truth and predicted pixels.",
        **{
            name: MEASURE_DESCRIPTIONS[name]
            for name in MEASURE_DESCRIPTIONS
            if name.startswith(("object_", "pixel_", "pq")) or name in ("mask_ap", "keep_rate")
        },
    },
    id=serializers.IntegerField(),
    name=serializers.CharField(),
    pixels=serializers.IntegerField(help_text="The ground-truth pixel count."),
    objects=serializers.IntegerField(help_text="The ground-truth object count."),
    instances=serializers.IntegerField(help_text="The predicted instance count."),
)


class EvaluationSummarySerializer(BaseModelSerializer):
    url = serializers.HyperlinkedIdentityField("evaluation-detail")
    dataset = serializers.CharField(source="model.dataset.name")
    changes = serializers.DictField(help_text="The settings that differ from the model's.")
    measures = MeasuresSerializer(help_text="In percent.")

    class Meta:
        model = Evaluation
        fields = [
            *("id", "url", "dataset", "model", "changes", "measures", "image_count", "left_out"),
            *("job", "created"),
        ]


class EvaluationSerializer(EvaluationSummarySerializer):
    leading_measures = serializers.ListField(
        source="measure_selection.leading",
        child=serializers.CharField(),
        help_text="The keys of `measures` to judge by, the most important first.",
    )
    secondary_measures = serializers.ListField(
        source="measure_selection.secondary",
        child=serializers.CharField(),
        help_text="The other keys of `measures` that apply to this dataset.",
    )
    warning = serializers.CharField(
        source="size_warning", help_text="Why the test set is too small to judge by, if it is."
    )
    classes = serializers.SerializerMethodField()
    folders = serializers.DictField(child=MeasuresSerializer(), help_text="By source directory.")
    rounds = MeasuresSerializer(many=True, help_text="After each round, if `by_round` was set.")

    class Meta(EvaluationSummarySerializer.Meta):
        fields = [
            *EvaluationSummarySerializer.Meta.fields,
            *("leading_measures", "secondary_measures", "warning", "classes", "folders", "rounds"),
        ]

    @extend_schema_field(ClassMeasuresSerializer(many=True))
    def get_classes(self, evaluation: Evaluation) -> list[dict[str, Any]]:
        names = {scene_class.id: scene_class.name for scene_class in evaluation.scene_classes}
        by_class = Tally.from_json(evaluation.tally or {}).by_class()
        return [
            {"id": class_id, "name": names[class_id], **measures._asdict()}
            for class_id, measures in by_class.items()
        ]


class ComparisonSerializer(serializers.Serializer):
    """Evaluations on the same photos, which neither model was trained on."""

    baseline = EvaluationSerializer()
    evaluation = EvaluationSerializer()


class EvaluatedImageSerializer(BaseModelSerializer):
    name = serializers.CharField(source="image.name")

    class Meta:
        model = EvaluatedImage
        fields = ["image", "name", "parse", "per_pixel", "miou", "missed", "false", "wrong_orders"]


class SkippedPhotoSerializer(serializers.Serializer):
    file = serializers.CharField()
    reason = serializers.CharField()


class BatchSerializer(BaseModelSerializer):
    url = serializers.HyperlinkedIdentityField("batch-detail")
    dataset = serializers.CharField(source="model.dataset.name")
    status = serializers.ChoiceField(Job.Status.choices, source="job.status")
    progress = serializers.FloatField(source="job.progress", help_text="From 0 to 1.")
    error = serializers.CharField(source="job.error", help_text="The error message.")
    parsed = serializers.IntegerField(source="job.result.parsed", allow_null=True)
    skipped = SkippedPhotoSerializer(source="job.result.skipped", many=True, allow_null=True)
    download = serializers.SerializerMethodField(help_text="The zip, once it has succeeded.")

    class Meta:
        model = BatchParse
        fields = [
            *("id", "url", "status", "progress", "error", "dataset", "model", "job", "format"),
            *(
                "min_score",
                "class_ids",
                "masks",
                "sam",
                "polygons",
                "parsed",
                "skipped",
                "download",
            ),
        ]

    @extend_schema_field(serializers.URLField(allow_null=True))
    def get_download(self, batch: BatchParse) -> str | None:
        return self.build_download_url(batch.job)

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from datasets import selectors, services
from datasets.formats.writing import EXPORT_FORMATS, MASK_MODES
from datasets.importing import EMPTY_FRAME_MODES, ORDERS
from datasets.importing.report import ImportReport
from datasets.models import MAX_NAME_LENGTH, Dataset, Image, ObjectClass, Split
from datasets.scene import Kind
from ftsite.api.serializers import JobSerializer
from ftsite.jobs.models import Job


class SplitCountsSerializer(serializers.Serializer):
    def get_fields(self) -> dict[str, serializers.Field]:
        return {split: serializers.IntegerField() for split in Split.values}


class DatasetSerializer(serializers.ModelSerializer):
    url = serializers.HyperlinkedIdentityField("dataset-detail")
    name = serializers.CharField(max_length=MAX_NAME_LENGTH)
    splits = serializers.SerializerMethodField(help_text="The number of images in each split.")
    object_count = serializers.SerializerMethodField()

    class Meta:
        model = Dataset
        read_only_fields = [
            "background_proposed",
            "coverage",
            "generated",
            "restricted",
            "created",
            "changed",
        ]
        fields = ["id", "url", "name", "splits", "object_count", "background", *read_only_fields]

    @extend_schema_field(SplitCountsSerializer)
    def get_splits(self, dataset: Dataset) -> dict[str, int]:
        return selectors.get_split_counts(dataset)

    def get_object_count(self, dataset: Dataset) -> int:
        return selectors.count_objects(dataset)


class ClassSerializer(serializers.ModelSerializer):
    url = serializers.HyperlinkedIdentityField("objectclass-detail")

    class Meta:
        model = ObjectClass
        read_only_fields = [
            "dataset",
            "number",
            "aliases",
            "kind_proposed",
            "image_count",
            "object_count",
        ]
        fields = ["id", "url", "name", "kind", "ignored", *read_only_fields]


class ClassRequestSerializer(serializers.Serializer):
    dataset = serializers.PrimaryKeyRelatedField(
        queryset=Dataset.objects.all(), pk_field=serializers.IntegerField()
    )
    name = serializers.CharField()
    kind = serializers.ChoiceField([kind.value for kind in Kind], default=Kind.THING.value)


class MergeSerializer(serializers.Serializer):
    classes = serializers.PrimaryKeyRelatedField(
        queryset=ObjectClass.objects.all(),
        pk_field=serializers.IntegerField(),
        many=True,
        allow_empty=False,
        help_text="The `id` of each class to merge into this one.",
    )


class ImageSerializer(serializers.ModelSerializer):
    url = serializers.HyperlinkedIdentityField("image-detail")
    photo = serializers.HyperlinkedIdentityField("image-photo")
    object_count = serializers.IntegerField(
        source="annotation.object_count", allow_null=True, read_only=True
    )

    class Meta:
        model = Image
        fields = read_only_fields = [
            "id",
            "url",
            "dataset",
            "name",
            "sha256",
            "width",
            "height",
            "split",
            "version",
            "object_count",
            "photo",
        ]


class MoveSerializer(serializers.Serializer):
    split = serializers.ChoiceField([split.value for split in services.MOVABLE_SPLITS])


class ExportRequestSerializer(serializers.Serializer):
    format = serializers.ChoiceField(list(EXPORT_FORMATS))
    masks = serializers.ChoiceField(
        MASK_MODES, required=False, help_text="By default, as they were annotated."
    )


class ImportRequestSerializer(serializers.Serializer):
    file = serializers.FileField(
        help_text="A zip file of photos and annotations, or one annotation file."
    )
    name = serializers.CharField(
        max_length=MAX_NAME_LENGTH,
        required=False,
        help_text="The dataset to create or add to. Defaults to the name of the zip file.",
    )
    order = serializers.ChoiceField(ORDERS, default="auto")
    dry_run = serializers.BooleanField(default=False)
    empty_frames = serializers.ChoiceField(
        EMPTY_FRAME_MODES, default="auto", help_text="What a frame with no shapes is."
    )
    overwrite = serializers.BooleanField(
        default=False, help_text="Also import superseded or empty annotations and deleted photos."
    )
    accept_predictions = serializers.BooleanField(
        default=False, help_text="Take predictions as ground truth."
    )


class SkippedSerializer(serializers.Serializer):
    file = serializers.CharField(allow_blank=True)
    object = serializers.CharField(allow_blank=True)
    reason = serializers.CharField()


class ReportSerializer(serializers.Serializer):
    dataset = serializers.CharField()
    dataset_id = serializers.IntegerField(allow_null=True)
    dry_run = serializers.BooleanField()
    format = serializers.CharField(allow_null=True)
    images = serializers.IntegerField()
    objects = serializers.IntegerField()
    classes = serializers.ListField(child=serializers.CharField())
    splits = SplitCountsSerializer()
    background = serializers.BooleanField()
    coverage = serializers.FloatField()
    added = serializers.IntegerField()
    replaced = serializers.IntegerField()
    unchanged = serializers.IntegerField()
    ignore_regions = serializers.IntegerField()
    skipped = SkippedSerializer(many=True)
    notes = serializers.ListField(child=serializers.CharField())
    id = serializers.IntegerField(allow_null=True)
    warnings = serializers.ListField(child=serializers.CharField())
    replaced_images = serializers.ListField(child=serializers.CharField())
    empty_frames = serializers.IntegerField()
    negative_examples = serializers.IntegerField()
    superseded = serializers.IntegerField()
    contact_sheet = serializers.CharField(
        allow_null=True, help_text="If set, it is at `/imports/{id}/contact-sheet/`."
    )


class UndoReportSerializer(serializers.Serializer):
    dataset = serializers.CharField()
    reverted = serializers.ListField(child=serializers.CharField())
    removed = serializers.ListField(child=serializers.CharField())
    kept = serializers.ListField(
        child=serializers.CharField(), help_text="The images that were edited after the import."
    )


class ImportSerializer(JobSerializer):
    url = serializers.HyperlinkedIdentityField("import-detail")
    result = serializers.SerializerMethodField()

    @extend_schema_field(ReportSerializer(allow_null=True))
    def get_result(self, job: Job) -> dict[str, Any] | None:
        return ImportReport.from_json(job.result).to_json() if job.result else None

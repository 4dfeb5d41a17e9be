"""The JSON of findings and similar photos, shared by the API and the command."""

from functools import cached_property

from rest_framework import serializers

from datasets.class_mapping import ClassMapping
from datasets.models import Dataset
from parsing.checks import selectors
from parsing.checks.models import Finding
from parsing.review.links import build_review_url


class FindingSerializer(serializers.ModelSerializer):
    dataset = serializers.CharField(source="label_check.dataset.name", read_only=True)
    file = serializers.CharField(source="image.name", read_only=True)
    description = serializers.SerializerMethodField()
    classes = serializers.SerializerMethodField(help_text="The class of each of `object_indices`.")
    predicted_class = serializers.SerializerMethodField()
    is_leak = serializers.BooleanField(
        read_only=True, help_text="A near-duplicate pair of a training and a held-out image."
    )
    review_path = serializers.SerializerMethodField(help_text="Opens the finding in review.")

    class Meta:
        model = Finding
        read_only_fields = ["kind", "score", "image", "other_image", "object_indices", "bbox"]
        fields = [
            *("id", "dataset", "file", "description", *read_only_fields),
            *("classes", "predicted_class", "is_leak", "dismissed", "review_path"),
        ]

    def get_description(self, finding: Finding) -> str:
        return selectors.describe_finding(finding, self._get_class_mapping(finding))

    def get_classes(self, finding: Finding) -> list[str]:
        return list(map(self._get_class_mapping(finding).get_class_name, finding.labels))

    def get_predicted_class(self, finding: Finding) -> str | None:
        return self._get_class_mapping(finding).get_class_name(finding.predicted_label) or None

    def get_review_path(self, finding: Finding) -> str:
        return build_review_url(finding.image_id, finding.front_object_index)

    @cached_property
    def _class_mappings(self) -> dict[Dataset, ClassMapping]:
        return {}

    def _get_class_mapping(self, finding: Finding) -> ClassMapping:
        mappings = self._class_mappings
        if (dataset := finding.label_check.dataset) not in mappings:
            mappings[dataset] = ClassMapping.from_dataset(dataset)
        return mappings[dataset]


class SimilarImageSerializer(serializers.Serializer):
    image = serializers.IntegerField(source="image.pk")
    file = serializers.CharField(source="image.name")
    split = serializers.CharField(source="image.split")
    similarity = serializers.FloatField(help_text="The cosine similarity of the embeddings.")


class SimilarQuerySerializer(serializers.Serializer):
    count = serializers.IntegerField(default=20, min_value=1, max_value=1000)

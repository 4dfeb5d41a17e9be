"""Serializers of request bodies."""

from typing import Any

from drf_spectacular.extensions import OpenApiSerializerFieldExtension
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from datasets.formats.writing import EXPORT_FORMATS, MASK_MODES
from datasets.models import Split
from datasets.photo import FORMAT_NAMES
from datasets.selectors import get_dataset
from parsing import selectors
from parsing.engine.config import PRESETS
from parsing.models import TrainedModel
from parsing.parse_options import SAM_MODES

DATASET_HELP = "A dataset's name or id."
MAX_ID = 2**53


@extend_schema_field({"oneOf": [{"type": "string"}, {"type": "number"}, {"type": "boolean"}]})
class SettingField(serializers.CharField):
    """A setting's value as a string, which the config parses like a `--set` value."""

    def to_internal_value(self, data: Any) -> str:
        return super().to_internal_value(str(data) if isinstance(data, bool) else data)


class DatasetField(serializers.CharField):
    """A dataset's name or id."""


class DatasetFieldSchema(OpenApiSerializerFieldExtension):
    """The API page prefills its forms with the examples, so this one is an existing dataset."""

    target_class = DatasetField

    def map_serializer_field(self, auto_schema: Any, direction: str) -> dict[str, Any]:
        request = auto_schema.view.request
        is_authenticated = request and request.user.is_authenticated
        model = is_authenticated and TrainedModel.objects.filter(active=True).first()
        return {"type": "string", "example": model.dataset.name if model else ""}


@extend_schema_field({"type": "integer", "minimum": 1, "maximum": MAX_ID, "example": ""})
class ModelIdField(serializers.IntegerField):
    """An optional id. Without the empty example, the API page would prefill an arbitrary number."""

    def __init__(self, help_text: str) -> None:
        super().__init__(
            required=False, allow_null=True, min_value=1, max_value=MAX_ID, help_text=help_text
        )

    def validate_empty_values(self, data: Any) -> tuple[bool, Any]:
        return super().validate_empty_values(None if data == "" else data)


class FileListField(serializers.ListField):
    """Uploaded files. A form with no file selected sends an empty string, which is dropped."""

    child = serializers.FileField()

    def to_internal_value(self, data: Any) -> list[Any]:
        files = [item for item in data if item != ""] if isinstance(data, list) else data
        return super().to_internal_value(files)


class ModelSelectionSerializer(serializers.Serializer):
    """Either `dataset` or `model` is required."""

    dataset = DatasetField(required=False, help_text=f"{DATASET_HELP} Its active model is used.")
    model = ModelIdField("A model's id.")

    get_default_model = staticmethod(selectors.get_active_model)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        dataset_name, model_id = attrs.pop("dataset", None), attrs.get("model")
        if dataset_name and model_id:
            attrs["model"] = selectors.get_model_by_id(get_dataset(dataset_name), model_id)
        elif dataset_name:
            attrs["model"] = self.get_default_model(get_dataset(dataset_name))
        elif not model_id:
            raise serializers.ValidationError("Send `dataset` (a name) or `model` (an id).")
        elif model := TrainedModel.objects.select_related("dataset").filter(pk=model_id).first():
            attrs["model"] = model
        else:
            raise serializers.ValidationError({"model": f"There is no model {model_id}."})
        return attrs


class ParseOptionsSerializer(ModelSelectionSerializer):
    """The fields besides `model` and the photos are arguments of `ParseOptions.from_arguments`."""

    format = serializers.ChoiceField(
        list(EXPORT_FORMATS),
        default="",
        allow_blank=True,
        help_text="An annotation tool's format for `download`.",
    )
    min_score = serializers.FloatField(
        default=0, min_value=0, max_value=1, help_text="Drop instances with a lower score."
    )
    classes = serializers.ListField(
        child=serializers.CharField(allow_blank=True),
        default=[],
        help_text="Keep only these classes.",
    )
    masks = serializers.ChoiceField(
        MASK_MODES,
        default="",
        allow_blank=True,
        help_text="Amodal masks include occluded parts. The default follows the annotations.",
    )
    sam = serializers.ChoiceField(
        SAM_MODES,
        default="",
        allow_blank=True,
        help_text="Refine edges with SAM. The default is the model's `instances.sam`.",
    )
    polygons = serializers.BooleanField(default=False, help_text="Add `polygons` to each instance.")


class NewParseSerializer(ParseOptionsSerializer):
    image = serializers.FileField(max_length=255, help_text=f"{FORMAT_NAMES}.")


class NewBatchSerializer(ParseOptionsSerializer):
    images = FileListField(default=[], help_text="Photos, or one zip of them.")
    split = serializers.ChoiceField(
        Split.choices,
        default=Split.UNANNOTATED,
        help_text="The dataset split to parse if no `images` are sent.",
    )


class ModelImportSerializer(serializers.Serializer):
    file = serializers.FileField(help_text="A file from `models/ID/download/`.")
    name = serializers.CharField(help_text="The dataset's name. It is created if absent.")
    activate = serializers.BooleanField(default=False, help_text="Make the model active.")


class NewEvaluationSerializer(ModelSelectionSerializer):
    dataset = DatasetField(required=False, help_text=f"{DATASET_HELP} Its latest model is used.")
    changes = serializers.DictField(
        child=SettingField(), default=dict, help_text="Settings, such as `crf.kind`."
    )
    by_round = serializers.BooleanField(default=False, help_text="Score each round as well.")

    get_default_model = staticmethod(selectors.get_latest_model)


class UpdateSerializer(serializers.Serializer):
    activate = serializers.BooleanField(default=False, help_text="Make the new model active.")
    compare = serializers.BooleanField(
        default=True, help_text="Then queue the evaluations for `models/ID/comparison/`."
    )


class TrainingSerializer(UpdateSerializer):
    dataset = DatasetField(help_text=DATASET_HELP)
    preset = serializers.ChoiceField(list(PRESETS), default="default")
    changes = serializers.DictField(
        child=SettingField(), default=dict, help_text="Settings, such as `learned.effort`."
    )

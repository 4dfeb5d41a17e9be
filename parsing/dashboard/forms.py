"""Forms that start a job."""

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, cast, get_args, get_origin

from django import forms
from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.http import QueryDict
from django.utils.datastructures import MultiValueDict

from datasets.formats.writing import EXPORT_FORMATS
from datasets.models import MAX_NAME_LENGTH, Split
from parsing.engine.config import INFERENCE_SECTIONS, PRESETS, Config
from parsing.models import TrainedModel


class SettingText(NamedTuple):
    label: str
    help_text: str


MAX_UPLOAD_FILES = settings.DATA_UPLOAD_MAX_NUMBER_FILES
FORMAT_LABELS = {
    "labelme-xml": "LabelMe XML",
    "labelme-json": "labelme JSON",
    "cvat": "CVAT",
    "coco": "COCO",
    "label-maps": "Label maps",
    "yolo": "YOLO",
    "label-studio": "Label Studio",
}
EXPORT_FORMAT_CHOICES = [(name, FORMAT_LABELS.get(name, name)) for name in EXPORT_FORMATS]
PARSE_FORMAT_CHOICES = [("", "PNG, JSON and overlay"), *EXPORT_FORMAT_CHOICES]
PRESET_DESCRIPTIONS = {
    "default": "The most accurate. Choose this one if in doubt.",
    "fast": "Trains and parses faster, and is a little less accurate.",
    "paper": "The published method, with no pretrained network. Slower and less accurate.",
}
# The settings that are shown without expanding the form, by config key.
BASIC_SETTINGS = {
    "learned.effort": SettingText(
        "Training time", "1 is the usual length. 2 trains twice as long, and 0.5 half as long."
    ),
    "learned.resolution": SettingText(
        "Detail", "A higher value finds smaller objects and takes longer."
    ),
    "instances.sam": SettingText(
        "Sharper outlines (SAM)",
        "Makes parsing slower. With auto, it is on only if it improved the outlines in training.",
    ),
    "learned.encoder": SettingText(
        "Pretrained network", "The name or directory of a DINOv2 model. A larger one is slower."
    ),
}


class SettingsForm(forms.Form):
    """One field per config key. An empty field keeps its default, which is its placeholder.

    `configs` holds the alternative defaults by name, and `config_name` selects one. A widget's
    `data-defaults` has its default in each config that uses the key, so that `page.js` can switch
    between them without losing input. The values are validated later, by `Config`.
    """

    def __init__(
        self, data: QueryDict | None, configs: Mapping[str, Config], config_name: str
    ) -> None:
        super().__init__(data, label_suffix="")
        defaults_by_key: dict[str, dict[str, str]] = {}
        for name, config in configs.items():
            for key, value in config.flatten().items():
                if key.startswith(self.get_key_prefixes(config)):
                    defaults_by_key.setdefault(key, {})[name] = str(value)
        self.setting_keys = list(defaults_by_key)
        self.used_keys = [key for key in defaults_by_key if config_name in defaults_by_key[key]]
        for key, defaults in defaults_by_key.items():
            self.fields[key] = _build_setting_field(key, defaults.get(config_name, ""))
            self.fields[key].widget.attrs["data-defaults"] = json.dumps(defaults)

    def get_key_prefixes(self, config: Config) -> tuple[str, ...]:
        return INFERENCE_SECTIONS

    @property
    def basic_fields(self) -> list[forms.BoundField]:
        return [self[key] for key in BASIC_SETTINGS if key in self.setting_keys]

    @property
    def advanced_fields(self) -> list[forms.BoundField]:
        return [self[key] for key in self.setting_keys if key not in BASIC_SETTINGS]

    @property
    def has_advanced_values(self) -> bool:
        return any(field.value() for field in self.advanced_fields)

    @property
    def overrides(self) -> dict[str, str]:
        """The entered values by config key, for the keys that the selected config uses."""
        return {key: self.cleaned_data[key] for key in self.used_keys if self.cleaned_data[key]}


class EvaluationForm(SettingsForm):
    by_round = forms.BooleanField(label="Also score the parse after each round", required=False)

    def __init__(self, data: QueryDict | None, config: Config) -> None:
        super().__init__(data, {"model": config}, "model")


class TrainingForm(SettingsForm):
    activate = forms.BooleanField(label="Make it the active model", required=False)

    def __init__(self, data: QueryDict | None, preset: str) -> None:
        super().__init__(data, PRESETS, preset)

    def get_key_prefixes(self, config: Config) -> tuple[str, ...]:
        return f"{config.evidence}.", *INFERENCE_SECTIONS, "seed"


class MultipleFileInput(forms.FileInput):
    allow_multiple_selected = True


class MultipleFileField(forms.FileField):
    widget = MultipleFileInput

    def clean(self, data: Any, initial: Any = None) -> list[UploadedFile]:
        return [forms.FileField.clean(self, file) for file in data or ()]


class BatchParseForm(forms.Form):
    photos = forms.ChoiceField(
        choices=[
            (Split.UNANNOTATED, "The dataset's unannotated photos"),
            *((split, f"The dataset's {split} images") for split in (Split.TEST, Split.VAL)),
        ]
    )
    upload = MultipleFileField(
        label="Or these files instead",
        required=False,
        help_text=f"Up to {MAX_UPLOAD_FILES} photos, or one zip of any number.",
        widget=MultipleFileInput({"data-max-files": MAX_UPLOAD_FILES}),
    )
    format = forms.ChoiceField(choices=PARSE_FORMAT_CHOICES, required=False)
    min_score = forms.FloatField(
        label="Minimum score",
        min_value=0,
        max_value=1,
        initial=0,
        help_text="Objects with a lower score are omitted.",
    )
    masks = forms.ChoiceField(
        choices=[
            ("", "As in the training annotations"),
            ("visible", "Visible parts only"),
            ("amodal", "Whole objects, hidden parts included"),
        ],
        required=False,
    )
    sam = forms.ChoiceField(
        label=BASIC_SETTINGS["instances.sam"].label,
        choices=[("", "As the model was trained"), ("on", "On"), ("off", "Off")],
        required=False,
        help_text="Makes parsing slower.",
    )
    classes = forms.MultipleChoiceField(
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="With none ticked, every class is included.",
    )

    def __init__(
        self, model: TrainedModel, data: QueryDict | None, files: MultiValueDict | None
    ) -> None:
        super().__init__(data, files, label_suffix="")
        names = [scene_class.name for scene_class in model.scene_classes if scene_class.id]
        class_field = cast(forms.MultipleChoiceField, self.fields["classes"])
        class_field.choices = [(name, name) for name in sorted(names, key=str.casefold)]


class ModelImportForm(forms.Form):
    file = forms.FileField(label="Model file")
    dataset_name = forms.CharField(
        label="Dataset",
        max_length=MAX_NAME_LENGTH,
        help_text="The dataset that receives the model. It is created if none has this name.",
    )
    activate = forms.BooleanField(label="Make it the active model", required=False)


def _build_setting_field(key: str, default: str) -> forms.Field:
    section_name, _, field_name = key.rpartition(".")
    section = getattr(Config(), section_name) if section_name else Config()
    field_info = type(section).model_fields[field_name]
    field: forms.Field
    if get_origin(field_info.annotation) is Literal or field_info.annotation is bool:
        values = get_args(field_info.annotation) or (True, False)
        choices = [("", f"default ({default})"), *((value, str(value)) for value in values)]
        field = forms.ChoiceField(choices=choices, required=False)
    else:
        field = forms.CharField(required=False, widget=forms.TextInput({"placeholder": default}))
    field.label, field.help_text = BASIC_SETTINGS.get(key, (key, field_info.description or ""))
    return field

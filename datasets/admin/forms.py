import json
from typing import Any

from django import forms

from datasets.formats.writing import EXPORT_FORMATS
from datasets.models import MAX_NAME_LENGTH, Dataset

MAX_LISTING_BYTES = 64 * 2**20


class ImportForm(forms.Form):
    """For a directory, `import.js` sends the concatenated files as `upload`, with a `listing`."""

    upload = forms.FileField(
        label="Zip",
        help_text="Or one annotation file, for a dataset that has the photos.",
        error_messages={"required": "Choose a zip or a folder."},
        allow_empty_file=True,
    )
    listing = forms.FileField(required=False)
    name = forms.CharField(
        max_length=MAX_NAME_LENGTH,
        required=False,
        help_text="For a new dataset. By default, the name of the zip or folder.",
    )
    dataset = forms.ModelChoiceField(
        Dataset.objects.all(),
        required=False,
        label="Or add to",
        help_text="New photos are added, and a changed annotation becomes a new version.",
    )
    order = forms.ChoiceField(
        label="Which object is in front",
        required=False,
        choices=[
            ("auto", "As stored in the format; otherwise inferred"),
            ("file", "The later one in the file"),
            ("infer", "Always inferred"),
        ],
    )
    empty_frames = forms.ChoiceField(
        label="A frame with no shapes",
        required=False,
        choices=[
            ("auto", "As the format states"),
            ("negative", "Was checked and has no objects"),
            ("unannotated", "Is not annotated yet"),
        ],
    )
    overwrite = forms.BooleanField(
        required=False,
        help_text="Also import superseded or empty annotations, and photos that were deleted.",
    )
    accept_predictions = forms.BooleanField(
        required=False, help_text="Take unedited predictions as ground truth."
    )
    dry_run = forms.BooleanField(
        required=False, help_text="Show what would be imported, then confirm it."
    )

    use_required_attribute = False

    def clean_listing(self) -> list[tuple[str, int]]:
        if not (file := self.cleaned_data["listing"]):
            return []
        if file.size > MAX_LISTING_BYTES:
            raise forms.ValidationError("The folder has too many files. Upload it as a zip.")
        try:
            listing = [(str(path), int(size)) for path, size in json.load(file)]
        except ValueError, TypeError:
            listing = []
        if not listing or not all(path and size >= 0 for path, size in listing):
            raise forms.ValidationError("The folder's file list is invalid. Select it again.")
        return listing

    def clean(self) -> dict[str, Any]:
        form_data = self.cleaned_data
        if form_data.get("name") and form_data.get("dataset"):
            self.add_error("name", "Enter a new name or select a dataset to add to, not both.")
        elif form_data.get("name") and Dataset.objects.filter(name=form_data["name"]).exists():
            self.add_error("name", "That name is in use. To add to that dataset, select it below.")
        return form_data


class ExportForm(forms.Form):
    format = forms.ChoiceField(choices=[(name, name) for name in EXPORT_FORMATS])
    masks = forms.ChoiceField(
        required=False,
        choices=[("amodal", "As annotated, with hidden parts"), ("visible", "Visible parts only")],
    )

"""Conversion between shapes that have names and the SDK's shapes, which have ids."""

from collections.abc import Iterable
from typing import Any

from cvat_sdk import models

from datasets.formats.tools.cvat_shapes import SCORE_ATTRIBUTE, CvatShape

# `prediction` holds a digest, which identifies an unedited pre-label in a file export.
ATTRIBUTE_NAMES = ("prediction", SCORE_ATTRIBUTE)


class LabelIndex:
    """The ids and names of `labels`, the SDK's models, and of their attributes."""

    def __init__(self, labels: Iterable[Any]) -> None:
        self._label_by_name = {label.name: label for label in labels}
        self._label_by_id = {label.id: label for label in self._label_by_name.values()}

    def create_shape_request(self, shape: CvatShape, frame: int = 0) -> Any:
        fields = dict(shape)
        label, values = self._label_by_name[fields.pop("label")], fields.pop("attributes")
        fields["points"] = list(map(float, fields["points"]))
        attributes = [
            models.AttributeValRequest(spec_id=attribute.id, value=values[attribute.name])
            for attribute in label.attributes
            if attribute.name in values
        ]
        return models.LabeledShapeRequest(
            label_id=label.id, frame=frame, attributes=attributes, **fields
        )

    def resolve_names(self, shape: dict[str, Any]) -> CvatShape:
        """Return `shape`, the JSON of the REST API, with the names of its label and attributes."""
        label = self._label_by_id[shape["label_id"]]
        names = {attribute.id: attribute.name for attribute in label.attributes}
        attributes = {
            names[attribute["spec_id"]]: attribute["value"]
            for attribute in shape.get("attributes", [])
            if attribute["spec_id"] in names
        }
        return shape | {"label": label.name, "attributes": attributes}

"""A function for `cvat-cli task auto-annotate`, which calls the REST API. Needs no Django."""

import os
import tempfile
from pathlib import Path
from typing import Any

from cvat_sdk import auto_annotation
from PIL import Image, ImageOps

from ftsite.errors import UserError
from parsing.client import Client
from parsing.integrations import DEFAULT_MIN_SCORE
from parsing.integrations.cvat.shapes import ATTRIBUTE_NAMES, LabelIndex


def create(url: str, dataset: str) -> DetectionFunction:
    """The factory that `cvat-cli` calls. The API token is the environment variable FT_TOKEN."""
    if not os.environ.get("FT_TOKEN"):
        raise UserError("FT_TOKEN is not set: expected an editor's API token.")
    return DetectionFunction(Client(url, os.environ["FT_TOKEN"]), dataset)


class DetectionFunction:
    """Detects with the model that is active in `dataset` when the function is created."""

    def __init__(self, client: Client, dataset: str) -> None:
        models = client.iterate_rows("models/", dataset=dataset)
        if not (model := next((model for model in models if model["active"]), None)):
            raise UserError(f"Dataset '{dataset}' does not exist or has no model.")
        self._client, self._dataset, self._model_id = client, dataset, model["id"]
        attributes = [
            auto_annotation.text_attribute_spec(name, index)
            for index, name in enumerate(ATTRIBUTE_NAMES)
        ]
        labels = [
            auto_annotation.label_spec(row["name"], row["id"], attributes=attributes)
            for row in model["classes"]
            if row["id"]
        ]
        self.spec = auto_annotation.DetectionFunctionSpec(labels=labels)
        self._label_index = LabelIndex(labels)

    def detect(self, context: Any, image: Image.Image) -> list[Any]:
        threshold = context.conf_threshold
        parse_id = self._parse_frame(image, DEFAULT_MIN_SCORE if threshold is None else threshold)
        body = {"parse": parse_id, "name": context.frame_name}
        body["allow_masks"] = not context.conv_mask_to_poly
        try:
            shapes = self._client.send_request("POST", "cvat-frames/", json=body).json()["shapes"]
        finally:
            self._client.send_request("DELETE", f"parses/{parse_id}/")
        for shape in shapes:
            del shape["source"]  # The SDK sets it, and refuses a shape that has one.
        return [self._label_index.create_shape_request(shape) for shape in shapes]

    def _parse_frame(self, image: Image.Image, min_score: float) -> int:
        """Upload `image` and return the id of its finished parse."""
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "frame.png")
            ImageOps.exif_transpose(image).convert("RGB").save(path, compress_level=1)
            return self._client.parse_photo(
                self._dataset, path, model=self._model_id, min_score=min_score
            )["id"]

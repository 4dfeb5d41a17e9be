"""The service's side of auto-annotation: the shapes of one frame, recorded as a prediction."""

from datasets.formats.outbound.polygonization import polygonize_scene
from datasets.formats.prediction_digest import compute_scene_digest
from datasets.formats.tools.cvat_shapes import CvatShape, convert_scene_to_shapes
from datasets.predictions import record_frame_prediction
from parsing.models import Parse
from parsing.selectors import load_parse_result


def export_frame_shapes(parse: Parse, frame_name: str, *, allow_masks: bool) -> list[CvatShape]:
    """Return the shapes of `parse`, and record them as the pre-labels of CVAT's `frame_name`."""
    scene = polygonize_scene(load_parse_result(parse).to_scene())
    record_frame_prediction(frame_name, scene, parse.model.dataset_id)
    return convert_scene_to_shapes(scene, compute_scene_digest(scene), allow_masks=allow_masks)

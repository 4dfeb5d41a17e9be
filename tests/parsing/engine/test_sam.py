import numpy as np
import pytest

from datasets.masks.mask import Box
from ftsite.errors import UserError
from parsing.engine import sam

SHAPE = (120, 200)
RED_BOX, BLUE_BOX = (20, 30, 70, 100), (120, 10, 180, 60)


def compute_iou(logits, box):
    expected = np.zeros(SHAPE, bool)
    expected[box[1] : box[3], box[0] : box[2]] = True
    actual = sam.crop_logits(logits, Box(0, 0, *SHAPE), SHAPE) > 0
    return (actual & expected).sum() / (actual | expected).sum()


def test_mixed_prompts_select_their_rectangles_from_a_stored_embedding():
    pixels = np.full((*SHAPE, 3), 220, np.uint8)
    pixels[30:100, 20:70], pixels[10:60, 120:180] = (200, 30, 30), (30, 30, 200)
    model = sam.load_sam()
    embedding = sam.Embedding.from_arrays(model.embed_image(pixels).to_arrays())
    prompts = [
        sam.Prompt([(45, 60)]),
        sam.Prompt(box=BLUE_BOX),
        sam.Prompt([(150, 30)]),
        sam.Prompt([(45, 60)], [(150, 30)], RED_BOX),
    ]

    predictions = model.decode_prompts(embedding, prompts)

    assert predictions.logits.shape == (4, 3, 256, 256)
    best = predictions.logits[range(4), predictions.predicted_ious.argmax(1)]
    for logits, box in zip(best, [RED_BOX, BLUE_BOX, BLUE_BOX, RED_BOX], strict=True):
        assert compute_iou(logits, box) > 0.9

    refinement = sam.Prompt([(45, 60)], mask_logits=best[0].astype(np.float32))
    refined = model.decode_prompts(embedding, [refinement], multimask=False)
    assert compute_iou(refined.logits[0, 0], RED_BOX) > 0.9


def test_directory_without_weights_raises_user_error(tmp_path):
    with pytest.raises(UserError, match="FT_SAM_DIRECTORY"):
        sam.Sam(str(tmp_path))

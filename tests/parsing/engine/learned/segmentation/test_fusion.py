import numpy as np
import pytest
import torch
from torch.nn import functional

from parsing.engine.learned.segmentation.fusion import (
    ClassSupport,
    FusionWeights,
    ScoreTerms,
    ValidationSample,
    select_fusion_weights,
)


def test_fuse_terms_suppresses_absent_class_and_bounds_logit_adjustment():
    support = ClassSupport(np.array([10**9, 10**5, 1, 0]), np.array([9, 9, 1, 0]))
    [logits] = FusionWeights(logit_adjustment=0.3).fuse_terms(
        ScoreTerms(*torch.zeros(3, 1, 4)), support
    )
    assert logits[3] < logits[0] < logits[1] == logits[2]


def test_fuse_terms_lets_prototypes_override_head_only_for_rare_classes():
    def predict_label(head_label, prototype_label):
        one_hot = torch.eye(3)[:, None]
        terms = ScoreTerms(one_hot[head_label], one_hot[head_label], 12 * one_hot[prototype_label])
        return (
            FusionWeights()
            .fuse_terms(terms, ClassSupport(np.full(3, 1000), np.array([100, 100, 5])))
            .argmax()
        )

    assert predict_label(head_label=0, prototype_label=1) == 0
    assert predict_label(head_label=0, prototype_label=2) == 2
    assert predict_label(head_label=2, prototype_label=1) == 1


@pytest.mark.parametrize(("image_count", "expects_high_weight"), [(1, False), (20, True)])
def test_select_fusion_weights_discounts_class_with_few_validation_images(
    image_count, expects_high_weight
):
    # Only the prototype term predicts class 1, and it misclassifies 3% of class 0.
    labels = torch.zeros(100, 100).long()
    labels[:image_count, : 20 // image_count] = 1
    head, prototype = torch.eye(2)[0 * labels], 12 * torch.eye(2)[labels]
    prototype[:, -3:] = torch.tensor([0, 12])
    samples = [
        ValidationSample(ScoreTerms(h, h, p), y)
        for h, p, y in zip(head, prototype, labels, strict=True)
    ]
    weights = select_fusion_weights(samples, ClassSupport(*np.full((2, 2), 10**6)))
    assert (weights.prototype > 0.1) == expects_high_weight


def test_select_fusion_weights_favours_term_that_is_correct_on_validation_set():
    labels = torch.arange(60) % 2
    correct, incorrect = functional.one_hot(labels).float(), functional.one_hot(1 - labels).float()

    def select_weights(*terms):
        return select_fusion_weights(
            [ValidationSample(ScoreTerms(*terms), labels)] * 50,
            ClassSupport(*np.full((2, 2), 10**6)),
        )

    assert select_weights(correct, 6 * incorrect, 0 * correct).region < 0.15
    assert select_weights(incorrect, 2 * correct, 0 * correct).region > 0.35
    assert select_weights(incorrect, incorrect, 9 * correct).prototype > 0.1

import numpy as np
import pytest
import torch

from ftsite.errors import UserError
from parsing.engine.config import PRESETS
from parsing.engine.learned import serialization
from parsing.engine.learned.networks.dense_head import DenseHead
from parsing.engine.learned.segmentation.fusion import FusionWeights
from parsing.engine.learned.source import LearnedSource

CHANNEL_COUNT, CLASS_COUNT = 12, 7
NETWORKS = [
    (serialization.DENSE_HEAD, (CHANNEL_COUNT, CLASS_COUNT)),
    (serialization.MASK_HEAD, (CLASS_COUNT,)),
    (serialization.QUALITY_HEAD, (CLASS_COUNT,)),
    (serialization.ORDER_HEAD, (CLASS_COUNT,)),
]


@pytest.mark.parametrize(("network_format", "dimensions"), NETWORKS)
def test_load_network_restores_exported_parameters(network_format, dimensions):
    expected = network_format.network_type(*dimensions)
    actual = network_format.load_network(network_format.export_network(expected), *dimensions)
    torch.testing.assert_close(actual.cpu().state_dict(), expected.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(("is_dilated", "expected"), [(True, [1, 2, 3]), (False, [1, 1, 1])])
def test_load_dense_head_restores_dilations(is_dilated, expected):
    head = DenseHead(CHANNEL_COUNT, CLASS_COUNT, is_dilated=is_dilated)
    loaded = serialization.load_dense_head(serialization.export_dense_head(head), CLASS_COUNT)
    assert [block.conv.dilation for block in loaded.blocks[:-1]] == expected


def test_load_network_rejects_unknown_key():
    head_format = serialization.ORDER_HEAD
    weights = head_format.export_network(head_format.network_type(CLASS_COUNT))
    with pytest.raises(RuntimeError, match=r"order\.extra"):
        head_format.load_network(weights | {"order.extra": np.zeros(1)}, CLASS_COUNT)


def test_per_class_keys_lists_every_parameter_indexed_by_label():
    expected = {
        key
        for network_format, dimensions in NETWORKS
        for key, values in network_format.export_network(
            network_format.network_type(*dimensions)
        ).items()
        if CLASS_COUNT in values.shape
    }
    assert expected == serialization.PER_CLASS_KEYS


def test_fusion_weights_are_stored_in_fixed_order():
    expected = FusionWeights(region=1, prototype=2, logit_adjustment=3, rare_class_prototype=4)
    weights = serialization.export_fusion_weights(expected)
    assert weights["mix"].tolist() == [1, 2, 3, 4]
    assert serialization.load_fusion_weights(weights) == expected


def test_learned_source_rejects_unknown_prefix():
    weights = {"mask_head.entry.weight": np.zeros(1), "head.mean": np.zeros(1)}
    with pytest.raises(UserError, match=r"unknown prefixes \['mask_head'\]"):
        LearnedSource(weights, (), np.zeros(0, np.int64), PRESETS["default"].learned)

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.nn import functional

from datasets.generated.street import generate
from ftsite.errors import UserError
from parsing.engine.learned.config import LearnedConfig
from parsing.engine.learned.networks.encoder import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Encoder,
    EncoderSpec,
    compute_attention_per_head,
)

TINY_DIMENSIONS = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}


def save_network(directory, architecture="Dinov2", seed=0, patch_size=14):
    torch.manual_seed(seed)
    config_type = getattr(transformers, f"{architecture}Config")
    config = config_type(image_size=56, patch_size=patch_size, **TINY_DIMENSIONS)
    network = getattr(transformers, f"{architecture}Model")(config).eval()
    network.save_pretrained(directory)
    return network


def create_spec(directory, expected_sha256=None):
    return EncoderSpec.from_config(LearnedConfig(encoder=str(directory)), expected_sha256)


def dequantize_features(features):
    return torch.from_numpy(features.codes * features.scale + features.offset)


def test_compute_attention_per_head_matches_torch_attention():
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 1, 4, 11, 8)
    expected = functional.scaled_dot_product_attention(query, key, value, scale=0.3).transpose(1, 2)
    actual, _ = compute_attention_per_head(None, query, key, value, None, scaling=0.3)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("architecture", ["Dinov2", "Dinov2WithRegisters"])
def test_encoder_returns_patch_tokens_of_library_forward_pass(tmp_path, architecture):
    network, (pixels, _) = save_network(tmp_path, architecture), generate(0, (42, 70))
    batch = torch.from_numpy((pixels - IMAGENET_MEAN) / IMAGENET_STD).permute(2, 0, 1)[None]
    expected = network(batch).last_hidden_state[0, -15:].view(3, 5, 16)
    actual = dequantize_features(Encoder(create_spec(tmp_path))(pixels, (3, 5)))[..., -16:]
    torch.testing.assert_close(actual, expected, atol=0.1, rtol=0)


def test_encoder_rejects_other_architecture(tmp_path):
    save_network(tmp_path, "ViT")
    with pytest.raises(UserError, match="model_type 'vit'"):
        Encoder(create_spec(tmp_path))


def test_encoder_rejects_checkpoint_with_missing_weights(tmp_path):
    save_network(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    del weights["layernorm.weight"]
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(UserError, match=r"'layernorm\.weight', are missing"):
        Encoder(create_spec(tmp_path))


def test_encoder_spec_detects_other_weights_under_same_name(tmp_path):
    save_network(tmp_path)
    original_spec = create_spec(tmp_path)
    save_network(tmp_path, seed=1)
    assert create_spec(tmp_path).identity != original_spec.identity
    with pytest.raises(UserError, match="have changed since this model was trained"):
        create_spec(tmp_path, original_spec.checkpoint.sha256)


def test_config_resolves_relative_encoder_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "encoder").mkdir()
    assert LearnedConfig(encoder="encoder").encoder == str(tmp_path.resolve() / "encoder")


def test_int8_features_can_be_mixed_with_float_features():
    pixels, _ = generate(0, (112, 168))
    actual, expected = (
        dequantize_features(
            Encoder(EncoderSpec.from_config(LearnedConfig(int8=int8)))(pixels, (8, 12))
        )
        for int8 in (True, False)
    )
    assert np.mean(torch.cosine_similarity(actual, expected, dim=-1).numpy()) > 0.98

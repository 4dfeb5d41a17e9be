import pytest
import torch

from ftsite.errors import UserError
from parsing.engine.device import select_device


def test_select_device_follows_environment_variable(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("FT_DEVICE", "cpu")
    assert select_device().type == "cpu"


def test_select_device_rejects_unknown_device(monkeypatch):
    monkeypatch.setenv("FT_DEVICE", "gpu")
    with pytest.raises(UserError, match="FT_DEVICE is 'gpu'"):
        select_device()


def test_select_device_falls_back_to_cpu_if_gpu_has_no_kernels(monkeypatch, caplog):
    def raise_cuda_error(*_, **__):
        raise RuntimeError("no kernel image is available for execution on the device")

    monkeypatch.delenv("FT_DEVICE", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raise_cuda_error)
    assert select_device().type == "cpu"
    assert "no kernel image" in caplog.text

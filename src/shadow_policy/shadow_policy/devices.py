"""Where a network runs."""

import re

import torch

from shadow_core.errors import ConfigError, unknown


def choose_device(name: str, index: int = 0) -> torch.device:
    """`auto` is CUDA where there is one. `index` picks the GPU where `name` does not."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d{1,2})?", name):
        raise ConfigError(unknown("device", name, ("auto", "cpu", "cuda", "cuda:N")))
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    device = torch.device("cuda", int(name.partition(":")[2] or index))
    if device.index >= (count := torch.cuda.device_count()):
        raise ConfigError(f"There is no {device}: torch {torch.__version__} sees {count} GPUs. Use the device cpu.")
    return device
